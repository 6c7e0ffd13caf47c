import type { Outcome } from "../../../core/record/inputs.ts";
import { nodeAt } from "../../../core/schema/program.ts";
import type { FunctionStep, ToolStep } from "../../../core/schema/turn-steps.ts";
import { failure, messageOf } from "../../../core/values/errors.ts";
import { asText, isObject, type Json, parseAnswer } from "../../../core/values/json.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { notDeployed } from "../../tools/catalog.ts";
import { vetCalls } from "../../tools/vet.ts";
import { findFunction } from "../agents/check-agent.ts";
import { isAgent, isNode } from "../agents/compile.ts";
import { firstAnswer } from "../agents/plugin.ts";
import {
  type Content,
  checkDraft,
  createEventActions,
  type EventDraft,
  hasActions,
  mergeActions,
  stringifyContent,
} from "../store/event.ts";
import { draftNotice, openScene, routeFor, type Scene } from "../turns/scene.ts";
import { callableIn } from "./model-task.ts";
import { withoutCredentials } from "./tool-task.ts";

type Given = { input?: Json; output?: Json };
type Result = Extract<Outcome, { type: "result" }>;

/** What the code changed through its context goes with its last event. */
function resultOf(scene: Scene, drafts: EventDraft[], output: unknown): Result {
  const { actions, route: chosen } = scene.context;
  const last = drafts.at(-1);
  const route = drafts.findLast((draft) => draft.route !== undefined)?.route ?? chosen;
  const closing = { ...last, route, actions: mergeActions(actions, last?.actions) };
  const all = last || hasActions(actions) || route !== undefined ? [...drafts.slice(0, -1), closing] : [];
  const taken = all.reduce((sum, draft) => mergeActions(sum, draft.actions), createEventActions());
  return {
    type: "result",
    output: checkDraft({ output }).output as Json | undefined,
    notices: all.map((draft) => draftNotice(draft)),
    sets: routeFor(scene, taken, [route ?? []].flat()),
  };
}

function draftOf(item: unknown): EventDraft {
  if (isObject(item) && isObject(item.actions) && "invocationId" in item) return item as EventDraft;
  if (isObject(item) && Array.isArray(item.parts)) return { content: item as Content };
  return { content: { role: "model", parts: [{ text: asText(item as Json) }] }, output: item };
}

const isGenerator = (value: unknown): value is AsyncIterable<unknown> =>
  isObject(value) && "next" in value && (Symbol.asyncIterator in value || Symbol.iterator in value);

async function runNode(
  { engine, run, task, signal }: Assignment<"function">,
  scene: Scene,
  step: FunctionStep,
  { input }: Given,
): Promise<Outcome> {
  const code = scene.placed && findFunction(engine.host, scene.placed.agent, "run");
  const context = Object.assign(scene.context, {
    signal,
    idempotencyKey: `${run.runId}:${run.uid}:${task.owner.frame}`,
  });
  const drafts: EventDraft[] = [];
  try {
    const returned = await code?.(context, input);
    for await (const item of isGenerator(returned) ? returned : [returned]) {
      if (item !== undefined && item !== null) drafts.push(draftOf(item));
    }
  } catch (error) {
    return {
      type: "failed",
      error: { ...failure("NODE_FAILED", `The node "${step.id}" threw: ${messageOf(error)}`), retryable: true },
    };
  }
  const whole = drafts.filter(({ partial }) => !partial);
  return resultOf(scene, whole, whole.findLast(({ output }) => output !== undefined)?.output);
}

/** Before an agent or node, an answer stands in for it. After one, an answer adds an event or replaces the output. */
async function runHooks(scene: Scene, duty: "before" | "after", { input, output: given }: Given): Promise<Outcome> {
  const { plugins, context, placed, own } = scene;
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
    scene,
    answered ? [{ content: content && { role: "model", ...content }, output }] : [],
    output ?? standIn,
  );
  return { ...result, free: true, sets: { ...result.sets, ...(duty === "before" && answered && { skipped: true }) } };
}

async function proposeCall(
  assignment: Assignment<"function">,
  { context }: Scene,
  step: ToolStep,
  { input }: Given,
): Promise<Outcome> {
  const tool = assignment.engine.host.module.tools?.find(({ name }) => name === step.tool);
  if (!tool) throw notDeployed(step.tool);
  const args = typeof input === "string" ? parseAnswer(input.trim() || "{}") : (input ?? {});
  const call = { id: `call_${assignment.task.id}`, name: tool.name, input: isObject(args) ? args : {} };
  const { proposals } = await vetCalls(
    assignment,
    { type: "prompt", id: step.id },
    new Map([[tool.name, callableIn(context, tool)]]),
    [],
    {
      content: [{ type: "tool-call", call }],
      malformed: isObject(args) ? undefined : { [call.id]: "the node's input is not an object" },
      finishReason: "tool-calls",
    },
  );
  return { type: "result", output: proposals?.[0], free: true };
}

export async function callFunction(assignment: Assignment<"function">): Promise<Outcome> {
  const { plan, log, task } = assignment;
  const { step } = nodeAt<FunctionStep | ToolStep>(plan.program, task.owner.step);
  const scene = await openScene(assignment);
  const given = structuredClone(
    await log.read((values) => values.get({ fields: values.get(task.job.bindings) }) as Given),
  );
  if (step.type === "tool") return proposeCall(assignment, scene, step, given);
  const outcome = await (step.duty === "run"
    ? runNode(assignment, scene, step, given)
    : runHooks(scene, step.duty, given));
  return withoutCredentials(outcome, scene.context);
}
