import type { Outcome } from "../../../core/record/inputs.ts";
import type { ToolStep } from "../../../core/schema/manifest.ts";
import { nodeAt } from "../../../core/schema/program.ts";
import type { FunctionStep } from "../../../core/schema/turn-steps.ts";
import { isAgent, isNode } from "../../../core/sessions/agent-tree.ts";
import type { Content, EventDraft } from "../../../core/sessions/event-schema.ts";
import { createEventActions, hasActions, mergeActions, stringifyContent } from "../../../core/sessions/events.ts";
import { turnOf } from "../../../core/sessions/turn.ts";
import { asText, isObject, type Json, parseAnswer } from "../../../core/values/json.ts";
import type { Assignment } from "../../runs/assignment.ts";
import type { Invoke } from "../../tasks/function.ts";
import { callFunction, givenTo } from "../../tasks/function.ts";
import { notDeployed } from "../../tools/catalog.ts";
import { vetCall } from "../../tools/vet.ts";
import { firstAnswer } from "../agents/plugin.ts";
import { checkDraft } from "../store/drafts.ts";
import { type ActiveAgent, activeAgentOf, routeFor } from "./active-agent.ts";
import { callableIn } from "./model-task.ts";
import { withoutCredentials } from "./tool-task.ts";

type Given = { input?: Json; output?: Json };
type Result = Extract<Outcome, { type: "result" }>;

/** What the code changed through its context goes with its last event. */
function resultOf(active: ActiveAgent, drafts: EventDraft[], output: unknown): Result {
  const { actions, route: chosen } = active.context;
  const last = drafts.at(-1);
  const route = drafts.findLast((draft) => draft.route !== undefined)?.route ?? chosen;
  const closing = { ...last, route, actions: mergeActions(actions, last?.actions) };
  const all = last || hasActions(actions) || route !== undefined ? [...drafts.slice(0, -1), closing] : [];
  const taken = all.reduce((sum, draft) => mergeActions(sum, draft.actions), createEventActions());
  return {
    type: "result",
    output: checkDraft({ output }).output as Json | undefined,
    drafts: all.map(checkDraft),
    sets: routeFor(active, taken, [route ?? []].flat()),
  };
}

function draftOf(item: unknown): EventDraft {
  if (isObject(item) && isObject(item.actions) && "invocationId" in item) return item as EventDraft;
  if (isObject(item) && Array.isArray(item.parts)) return { content: item as Content };
  return { content: { role: "model", parts: [{ text: asText(item as Json) }] }, output: item };
}

const isGenerator = (value: unknown): value is AsyncIterable<unknown> =>
  isObject(value) && "next" in value && (Symbol.asyncIterator in value || Symbol.iterator in value);

async function runNode(active: ActiveAgent, ...[code, given, input]: Parameters<Invoke>): Promise<Outcome> {
  const returned = await code(Object.assign(active.context, given), input);
  const drafts: EventDraft[] = [];
  for await (const item of isGenerator(returned) ? returned : [returned]) {
    if (item !== undefined && item !== null) drafts.push(draftOf(item));
  }
  const whole = drafts.filter(({ partial }) => !partial);
  return resultOf(active, whole, whole.findLast(({ output }) => output !== undefined)?.output);
}

/** Before an agent or node, an answer stands in for it. After one, an answer adds an event or replaces the output. */
async function runHooks(
  active: ActiveAgent,
  duty: "before" | "after",
  { input, output: given }: Given,
): Promise<Outcome> {
  const { plugins, context, placed, own } = active;
  const { agent } = context.invocationContext;
  const hook = `${duty}AgentCallback` as const;
  const node = { node: agent, nodeContext: context, input, output: given };
  const output = placed && isNode(placed) ? await firstAnswer(plugins, `${duty}NodeCallback`, node) : undefined;
  const asksAgent = placed && isAgent(placed.agent) && (duty === "after" || output === undefined);
  const content = asksAgent
    ? ((await firstAnswer(plugins, hook, { agent, callbackContext: context })) ?? (await own<Content>(hook, context)))
    : undefined;
  const answered = output !== undefined || content !== undefined;
  const standIn = duty === "before" && content ? stringifyContent({ content }) : undefined;
  const result = resultOf(
    active,
    answered ? [{ content: content && { role: "model", ...content }, output }] : [],
    output ?? standIn,
  );
  return { ...result, free: true, sets: { ...result.sets, ...(duty === "before" && answered && { skipped: true }) } };
}

async function proposeCall(
  assignment: Assignment<"function">,
  { context }: ActiveAgent,
  step: ToolStep,
  { input }: Given,
): Promise<Outcome> {
  const tool = assignment.engine.host.module.tools?.find(({ name }) => name === step.tool);
  if (!tool) throw notDeployed(step.tool);
  const args = typeof input === "string" ? parseAnswer(input.trim() || "{}") : (input ?? {});
  const call = { id: `call_${assignment.task.id}`, name: tool.name, input: args };
  const catalog = new Map([[tool.name, callableIn(context, tool)]]);
  return { type: "result", output: await vetCall(assignment, step, call, catalog), free: true };
}

/** The engine's own function task, with the session in its context, or else the hooks around an agent. */
export async function callFunctionInTurn(assignment: Assignment<"function">): Promise<Outcome> {
  const { plan, task } = assignment;
  const { step } = nodeAt<FunctionStep | ToolStep>(plan.program, task.owner.step);
  // Only a manifest's turn has no agent, and its only functions are its tool steps.
  if (!turnOf(plan).agent) return callFunction(assignment);
  const active = await activeAgentOf(assignment);
  if (step.type === "tool") return proposeCall(assignment, active, step, await givenTo(assignment));
  const outcome = await (step.duty === "run"
    ? callFunction(assignment, (...call) => runNode(active, ...call))
    : runHooks(active, step.duty, await givenTo(assignment)));
  return withoutCredentials(outcome, active.context);
}
