import type { TurnStart } from "../../../core/record/inputs.ts";
import type { TurnState } from "../../../core/record/turn.ts";
import { typeProblem } from "../../../core/schema/bind.ts";
import { conversationView } from "../../../core/schema/conversation.ts";
import type { Message } from "../../../core/schema/messages.ts";
import type { AgentSpec } from "../../../core/sessions/agent-schema.ts";
import { keepsConversation, placeAll } from "../../../core/sessions/agent-tree.ts";
import type { Content, Event, Part } from "../../../core/sessions/event-schema.ts";
import { getFunctionCalls, getFunctionResponses, stringifyContent } from "../../../core/sessions/events.ts";
import { deltaOf } from "../../../core/sessions/state.ts";
import { turnOf } from "../../../core/sessions/turn.ts";
import { inputOf, messageEvent, readTurn, turnEvent } from "../../../core/turns/values.ts";
import type { Json, JsonObject } from "../../../core/values/json.ts";
import { own } from "../../../core/values/json.ts";
import { ROUTES } from "../agents/compile.ts";
import { plainConversation } from "../agents/prompt.ts";
import { withoutRefused } from "../agents/refused.ts";
import { saveArtifact } from "../store/artifacts.ts";
import { checkDraft } from "../store/drafts.ts";
import type { IsEnough } from "../store/history.ts";
import { storeOf } from "../store/keys.ts";
import type { HookCalls } from "./hook-calls.ts";
import { sessionSeenBy } from "./invocation.ts";

/** The agent whose call the message answers, or else the last to speak that keeps the conversation. */
function agentInCharge(root: AgentSpec, events: Event[], content: Content): string | undefined {
  const keepers = placeAll(root)
    .filter(keepsConversation)
    .map(({ agent }) => agent.name);
  const answered = getFunctionResponses({ content }).map(({ id }) => id);
  const isCaller = (event: Event): boolean => getFunctionCalls(event).some(({ id }) => answered.includes(id));
  const isKeeper = ({ author = "", errorCode }: Event): boolean => !errorCode && keepers.includes(author);
  return answered.length || keepers.length > 1
    ? events.findLast(answered.length ? isCaller : isKeeper)?.author
    : root.name;
}

async function messageFor(calls: HookCalls): Promise<Event> {
  const { engine, run, plan } = calls.assignment;
  const { key, home, message, runConfig } = turnOf(plan);
  const userMessage = structuredClone(message);
  const { content } = checkDraft({
    content: (await calls.ask("onUserMessageCallback", { userMessage })) ?? userMessage,
  });
  const store = storeOf(engine, run.tenant);
  const parts: Part[] = [];
  const artifactDelta: Record<string, number> = {};
  for (const [at, artifact] of (content?.parts ?? []).entries()) {
    const filename = `artifact_${run.runId}_${at}`;
    const saves = runConfig.saveInputBlobsAsArtifacts && artifact.inlineData;
    if (saves) artifactDelta[filename] = await saveArtifact(store, { ...key, filename, artifact }, { session: home });
    parts.push(saves ? { text: `[The user's file is saved as the artifact ${filename}]` } : artifact);
  }
  return messageEvent({ run, plan, now: engine.clock.now() }, { parts }, artifactDelta);
}

/** A manifest's variables take the values that the session's state has under the same keys. */
async function variablesFor({ assignment, events: added }: HookCalls, content: Content): Promise<JsonObject> {
  const { manifest, nodes } = assignment.plan.program;
  const conversation = (events: Event[]): Message[] =>
    plainConversation(manifest, withoutRefused([...events, ...added], assignment.run.runId));
  const readsMessages = nodes.some(({ reads }) => reads.has("messages"));
  const isEnough: IsEnough = (some) => !readsMessages || conversation(some).length === manifest.messages?.maxMessages;
  const { state, events } = await sessionSeenBy(assignment, isEnough);
  const given = { ...state, ...deltaOf(added), goal: stringifyContent({ content }) };
  const declared = (manifest.variables ?? []).flatMap((variable) => {
    const value = own<unknown>(given, variable.key) as Json | undefined;
    return value === undefined || typeProblem(variable, value) ? [] : [[variable.key.toLowerCase(), value]];
  });
  const messages = readsMessages && {
    messages: conversationView({ messages: conversation(events), dropped: [] }, undefined),
  };
  return { ...Object.fromEntries(declared), ...messages };
}

/** Fills in `start` as it goes, so that the user's message is kept even if a later hook throws. */
export async function startTurn(calls: HookCalls, start: TurnStart): Promise<void> {
  const { engine, run, plan, log } = calls.assignment;
  const turn = run.turn as TurnState;
  if (turn.stage === "new") {
    calls.events.push(await messageFor(calls));
    start.message = calls.events[0]?.content;
  }
  const message = start.message ?? (await log.read((values) => readTurn(values, turn, "message")));

  const early = await calls.ask("beforeRunCallback", {});
  const { agent } = turnOf(plan);
  if (early) {
    const { content } = checkDraft({ content: { role: "model", ...early } });
    calls.events.push(turnEvent({ run, plan, now: engine.clock.now() }, ["early"], { author: "model", content }));
    start.answer = stringifyContent({ content });
  } else if (agent) {
    const { events } = await sessionSeenBy(
      calls.assignment,
      (some) => agentInCharge(agent, some, message) !== undefined,
    );
    start.sets = { input: inputOf(message), route: ROUTES.to(agentInCharge(agent, events, message) ?? agent.name) };
  } else {
    start.sets = await variablesFor(calls, message);
  }
}
