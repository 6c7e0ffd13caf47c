import type { Outcome, Reply } from "../../../core/record/inputs.ts";
import type { TurnState } from "../../../core/record/turn.ts";
import type { Message } from "../../../core/schema/messages.ts";
import { callsOf, say, textOf } from "../../../core/schema/messages.ts";
import type { Plan } from "../../../core/schema/program.ts";
import { isNode } from "../../../core/sessions/agent-tree.ts";
import type { Event, EventDraft } from "../../../core/sessions/event-schema.ts";
import { hasActions } from "../../../core/sessions/events.ts";
import { agentAt, agentToolOf } from "../../../core/sessions/turn.ts";
import { eventId } from "../../../core/turns/values.ts";
import { failure, StepwellError } from "../../../core/values/errors.ts";
import { sizeOf } from "../../context/size.ts";
import type { ModelOutcome } from "../../host/model.ts";
import type { Tool } from "../../host/tool.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { callModel } from "../../tasks/model.ts";
import { type Callable, type Catalog, offerOf } from "../../tools/catalog.ts";
import { toolOfAgent } from "../agents/built-in-tools.ts";
import type { Context } from "../agents/context.ts";
import { firstAnswer } from "../agents/plugin.ts";
import { plainConversation, recalledBy, seesHistory, systemPromptOf } from "../agents/prompt.ts";
import { withCallsTold } from "../agents/recall.ts";
import { withoutRefused } from "../agents/refused.ts";
import { checkDraft } from "../store/drafts.ts";
import type { IsEnough } from "../store/history.ts";
import { type ActiveAgent, activeAgentOf, extraToolsOf, routeFor } from "./active-agent.ts";
import { holdsTurn, windowBytes } from "./invocation.ts";
import { liveFieldsOf } from "./live-events.ts";
import { callWithHooks, type Hooked, responseOf } from "./model-hooks.ts";

const DEFAULT_MAX_LLM_CALLS = 500;
const MAX_FUTILE_ROUNDS = 5;

function overLimit({ turn }: ActiveAgent, { modelCalls, futileRounds }: TurnState): ModelOutcome | undefined {
  const { maxLlmCalls = DEFAULT_MAX_LLM_CALLS } = turn.runConfig;
  if (maxLlmCalls > 0 && modelCalls >= maxLlmCalls) {
    const message = `The turn has made its ${maxLlmCalls} model calls. Raise runConfig.maxLlmCalls.`;
    return { ok: false, error: failure("LLM_CALL_LIMIT_EXCEEDED", message) };
  }
  if (futileRounds < MAX_FUTILE_ROUNDS) return undefined;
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

function asAgentTool(plan: Plan, callable: Callable): Callable {
  const called = "agent" in callable && agentToolOf(plan, callable.agent);
  return called ? { ...callable, offer: offerOf(toolOfAgent(called)) } : callable;
}

async function selectTools(
  { engine, plan }: Assignment<"model">,
  active: ActiveAgent,
  found: Catalog,
): Promise<Catalog> {
  const { plugins, context } = active;
  const extra = await extraToolsOf(active, engine.host.module.tools);
  const all = [
    ...[...found.values()].map((one) => asAgentTool(plan, one)),
    ...extra.map((tool) => ({ tool, offer: offerOf(tool) })),
  ];
  const twice = all.find(({ offer }, at) => all.findIndex((other) => other.offer.name === offer.name) < at);
  if (twice) {
    const message = `"${context.agentName}" has two tools named "${twice.offer.name}". Rename one, or filter it out of its toolset.`;
    throw new StepwellError("invalid", "NAME_TAKEN", message);
  }
  const tools = Object.fromEntries(all.map((one) => [one.offer.name, "tool" in one ? one.tool : one.offer]));
  const chosen = (await firstAnswer(plugins, "beforeToolSelection", { callbackContext: context, tools })) ?? tools;
  const kept = all.filter(({ offer }) => Object.hasOwn(chosen, offer.name));
  return new Map(kept.map((one) => [one.offer.name, "tool" in one ? callableIn(context, one.tool) : one]));
}

/** Undefined for a reply that the user is not to see: one that is asked for again, or a manifest's inner step. */
function draftOf(
  { placed, context }: ActiveAgent,
  reply: Reply,
  hooked: Hooked,
  catalog: Catalog,
): EventDraft | undefined {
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

/** What the model is sent of a history. */
function messagesFrom({ run, plan, task }: Assignment<"model">, history: Event[]): Message[] {
  const placed = agentAt(plan, task.owner.step);
  const events = withoutRefused(history, run.runId);
  if (!placed) return plainConversation(plan.program.manifest, withCallsTold(events, run.runId));
  // From this step's first event on, its transcript has everything.
  const own = events.findIndex(({ id }) => id.startsWith(eventId(run, task.owner.frame, "")));
  return recalledBy(placed, own < 0 ? events : events.slice(0, own), run.runId);
}

/** With more than its window, the oldest turn is pruned from the request, and so would all before it be. */
function fillsRequest(assignment: Assignment<"model">): IsEnough {
  const { run, plan, task } = assignment;
  const [window, placed] = [windowBytes(assignment), agentAt(plan, task.owner.step)];
  const { maxMessages = Number.POSITIVE_INFINITY } = plan.program.manifest.messages ?? {};
  return (events) => {
    if (!Number.isFinite(Math.min(window, maxMessages)) || !holdsTurn(run, events)) return false;
    const messages = messagesFrom(assignment, events);
    return (placed && !seesHistory(placed)) || messages.length >= maxMessages || sizeOf(messages) > window;
  };
}

/** The engine's own model task, with the session's history ahead of the step's transcript and hooks around the call. */
export async function callModelInTurn(assignment: Assignment<"model">): Promise<Outcome> {
  const { engine, run, plan } = assignment;
  const active = await activeAgentOf(assignment, fillsRequest(assignment));
  const { placed, context } = active;
  const recalled = messagesFrom(assignment, context.invocationContext.session.events);
  const system = placed && (await systemPromptOf(engine.host, placed, context));
  const messages = [...(system ? [say("system", system)] : []), ...recalled];

  let catalog: Catalog = new Map();
  let hooked: Hooked | undefined;
  const outcome = await callModel(
    { ...assignment, plan: { ...plan, settings: { ...plan.settings, messages } } },
    {
      async catalog(found) {
        catalog = await selectTools(assignment, active, found);
        return catalog;
      },
      async call(model, request) {
        hooked = await callWithHooks(active, model, request, () => overLimit(active, run.turn as TurnState));
        return hooked.outcome;
      },
    },
  );
  if (outcome.type !== "reply" || !hooked) return outcome;
  const { reply } = outcome;
  const { free } = hooked;
  const draft = draftOf(active, reply, hooked, catalog);
  const actions = hasActions(context.actions) ? context.actions : undefined;
  const drafts = draft || actions ? [checkDraft({ ...draft, actions })] : [];
  return { ...outcome, reply: { ...reply, drafts, free, sets: routeFor(active, context.actions) } };
}
