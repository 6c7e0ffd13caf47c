import type { Outcome, Reply } from "../../../core/record/inputs.ts";
import { callsOf, textOf } from "../../../core/schema/messages.ts";
import { failure } from "../../../core/values/errors.ts";
import type { ModelOutcome } from "../../host/model.ts";
import type { Tool } from "../../host/tool.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { callModel } from "../../tasks/model.ts";
import { type Callable, type Catalog, offerOf } from "../../tools/catalog.ts";
import { builtInTools } from "../agents/built-in-tools.ts";
import { isNode } from "../agents/compile.ts";
import type { Context } from "../agents/context.ts";
import { firstAnswer } from "../agents/plugin.ts";
import { openingOf, plainConversation } from "../agents/prompt.ts";
import { withCallsTold } from "../agents/recall.ts";
import { withoutRefused } from "../agents/refused.ts";
import { type EventDraft, hasActions } from "../store/event.ts";
import { eventId } from "../turns/memo.ts";
import { draftNotice, openScene, routeFor, type Scene } from "../turns/scene.ts";
import { liveFieldsOf } from "./live-events.ts";
import { callWithHooks, type Hooked, responseOf } from "./model-hooks.ts";

const DEFAULT_MAX_LLM_CALLS = 500;
const MAX_FUTILE_ROUNDS = 5;

function overLimit({ turn, memo }: Scene): ModelOutcome | undefined {
  const { maxLlmCalls = DEFAULT_MAX_LLM_CALLS } = turn.runConfig;
  if (maxLlmCalls > 0 && memo.modelCalls >= maxLlmCalls) {
    const message = `The turn has made its ${maxLlmCalls} model calls. Raise runConfig.maxLlmCalls.`;
    return { ok: false, error: failure("LLM_CALL_LIMIT_EXCEEDED", message) };
  }
  if (memo.futileRounds < MAX_FUTILE_ROUNDS) return undefined;
  const message = `No tool call of the model's last ${MAX_FUTILE_ROUNDS} replies could be run. Their responses say why.`;
  return { ok: false, error: failure("TOOL_CALLS_REJECTED", message) };
}

/** In a conversation, the function that says whether a call needs approval also gets the context. */
export function callableIn(context: Context, tool: Tool): Callable {
  const needs = tool.requiresApproval as boolean | undefined | ((input: unknown, context: Context) => boolean);
  const bound =
    typeof needs === "function" ? { ...tool, requiresApproval: (input: unknown) => needs(input, context) } : tool;
  return { tool: bound, offer: offerOf(tool) };
}

async function selectTools({ plugins, context }: Scene, found: Catalog, builtIn: Tool[]): Promise<Catalog> {
  const all = [...found.values(), ...builtIn.map((tool) => ({ tool, offer: offerOf(tool) }))];
  const tools = Object.fromEntries(all.map((one) => [one.offer.name, "tool" in one ? one.tool : one.offer]));
  const chosen = (await firstAnswer(plugins, "beforeToolSelection", { callbackContext: context, tools })) ?? tools;
  const kept = all.filter(({ offer }) => Object.hasOwn(chosen, offer.name));
  return new Map(kept.map((one) => [one.offer.name, "tool" in one ? callableIn(context, one.tool) : one]));
}

/** Undefined for a reply that the user is not to see: one that is asked for again, or a manifest's inner step. */
function draftOf({ placed, context }: Scene, reply: Reply, hooked: Hooked, catalog: Catalog): EventDraft | undefined {
  const calls = callsOf(reply.content);
  const usable = reply.problem === undefined && reply.finishReason === "stop";
  if (!calls.length && !(placed && usable)) return undefined;
  const draft: EventDraft = {
    ...hooked.response,
    ...responseOf({ ...reply, usage: hooked.free ? undefined : reply.usage }),
    ...liveFieldsOf(reply.content),
    partial: undefined,
  };
  const slow = calls.filter(({ name }) => (catalog.get(name) as { tool?: Tool } | undefined)?.tool?.isLongRunning);
  if (slow.length) draft.longRunningToolIds = slow.map(({ id }) => id);
  if (calls.length || placed?.agent.type !== "llm") return draft;
  const output = reply.parsed ?? textOf(reply.content);
  if (placed.agent.outputKey) context.state.set(placed.agent.outputKey, output);
  return isNode(placed) ? { ...draft, output } : draft;
}

/** The engine's own model task, with the session's history ahead of the step's transcript and hooks around the call. */
export async function callModelInTurn(assignment: Assignment<"model">): Promise<Outcome> {
  const { engine, run, plan, task } = assignment;
  const scene = await openScene(assignment);
  const { placed, context } = scene;
  const events = withoutRefused(context.invocationContext.session.events, run.runId);
  // From this step's first event on, its transcript has everything.
  const own = events.findIndex(({ id }) => id.startsWith(eventId(run, task.owner.frame, "")));
  const earlier = own < 0 ? events : events.slice(0, own);
  const messages = placed
    ? await openingOf(engine.host, placed, earlier, context)
    : plainConversation(plan.program.manifest, withCallsTold(events, run.runId));

  let catalog: Catalog = new Map();
  let hooked: Hooked | undefined;
  const outcome = await callModel(
    { ...assignment, plan: { ...plan, settings: { ...plan.settings, messages } } },
    {
      async catalog(found) {
        catalog = await selectTools(scene, found, builtInTools(placed, engine.host.module.tools));
        return catalog;
      },
      async call(model, request) {
        hooked = await callWithHooks(scene, model, request, () => overLimit(scene));
        return hooked.outcome;
      },
    },
  );
  if (outcome.type !== "reply" || !hooked) return outcome;
  const { reply } = outcome;
  const { free } = hooked;
  const draft = draftOf(scene, reply, hooked, catalog);
  const actions = hasActions(context.actions) ? context.actions : undefined;
  const notices = [...(reply.notices ?? []), draftNotice({ ...draft, actions }, { modelCall: !free })];
  return { ...outcome, reply: { ...reply, notices, free, sets: routeFor(scene, context.actions) } };
}
