import { typeProblem } from "../../../core/schema/bind.ts";
import { conversationView } from "../../../core/schema/conversation.ts";
import type { Plan } from "../../../core/schema/program.ts";
import { type Json, type JsonObject, own } from "../../../core/values/json.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { type AgentSpec, keepsConversation, placeAll } from "../agents/agent.ts";
import { ROUTES } from "../agents/compile.ts";
import type { InvocationContext } from "../agents/context.ts";
import { firstAnswer, implementsHook } from "../agents/plugin.ts";
import { plainConversation } from "../agents/prompt.ts";
import { withoutRefused } from "../agents/refused.ts";
import { saveArtifact } from "../store/artifacts.ts";
import {
  type Content,
  checkDraft,
  createEvent,
  type Event,
  getFunctionCalls,
  getFunctionResponses,
  type Part,
  stringifyContent,
} from "../store/event.ts";
import { eventId } from "../turns/memo.ts";
import { turnOf } from "../turns/scene.ts";
import type { Recorder } from "./recorder.ts";

/** The agent whose call the message answers, or else the last to speak that keeps the conversation, or the root. */
export function agentInCharge(root: AgentSpec, events: Event[]): string {
  const keepers = placeAll(root)
    .filter(keepsConversation)
    .map(({ agent }) => agent.name);
  const answered = getFunctionResponses(events.at(-1) ?? {}).map(({ id }) => id);
  const caller = events.findLast((event) => getFunctionCalls(event).some(({ id }) => answered.includes(id)));
  const last = events.findLast(({ author = "", errorCode }) => !errorCode && keepers.includes(author));
  return caller?.author ?? last?.author ?? root.name;
}

async function messageEvent({ run, plan, engine }: Assignment<"session">, recorder: Recorder): Promise<Event> {
  const { key, home, message, stateDelta = {}, customMetadata, runConfig, spoken } = turnOf(plan);
  const { plugins } = recorder;
  const userMessage = structuredClone(message);
  const params = implementsHook(plugins, "onUserMessageCallback") && {
    invocationContext: await recorder.invocation(),
    userMessage,
  };
  const { content } = checkDraft({
    content: (params && (await firstAnswer(plugins, "onUserMessageCallback", params))) || userMessage,
  });
  const parts: Part[] = [];
  const artifactDelta: Record<string, number> = {};
  for (const [at, artifact] of (content?.parts ?? []).entries()) {
    const filename = `artifact_${run.runId}_${at}`;
    const saves = runConfig.saveInputBlobsAsArtifacts && artifact.inlineData;
    if (saves)
      artifactDelta[filename] = await saveArtifact(recorder.store, { ...key, filename, artifact }, { session: home });
    parts.push(saves ? { text: `[The user's file is saved as the artifact ${filename}]` } : artifact);
  }
  return createEvent({
    id: eventId(run, "message"),
    invocationId: run.runId,
    author: "user",
    timestamp: engine.clock.now(),
    content: { role: "user", parts },
    inputTranscription: spoken ? { text: stringifyContent({ content }), finished: true } : undefined,
    actions: { stateDelta, artifactDelta },
    customMetadata,
  });
}

/** A manifest's variables take the values that the session's state has under the same keys. */
function variablesFor({ program }: Plan, { session, userContent, invocationId }: InvocationContext): JsonObject {
  const given = { ...session.state, goal: stringifyContent({ content: userContent }) };
  const declared = (program.manifest.variables ?? []).flatMap((variable) => {
    const value = own<unknown>(given, variable.key) as Json | undefined;
    return value === undefined || typeProblem(variable, value) ? [] : [[variable.key.toLowerCase(), value]];
  });
  const readsMessages = program.nodes.some(({ reads }) => reads.has("messages"));
  const messages = readsMessages && {
    messages: conversationView(
      { messages: plainConversation(program.manifest, withoutRefused(session.events, invocationId)), dropped: [] },
      undefined,
    ),
  };
  return { ...Object.fromEntries(declared), ...messages };
}

/** Stores the user's message. Gives the variables that the run begins with, or a plugin's answer in its place. */
export async function startTurn(
  assignment: Assignment<"session">,
  recorder: Recorder,
): Promise<{ sets?: JsonObject; answer?: Json }> {
  const { run, plan, engine } = assignment;
  const { agent, stateDelta = {} } = turnOf(plan);
  const stored = await recorder.find(eventId(run, "message"));
  await recorder.record([
    stored ? createEvent({ ...stored, actions: { stateDelta } }) : await messageEvent(assignment, recorder),
  ]);

  const invocationContext = await recorder.invocation();
  const early: Content | undefined = await firstAnswer(recorder.plugins, "beforeRunCallback", { invocationContext });
  if (early) {
    const { content } = checkDraft({ content: { role: "model", ...early } });
    const event = { id: eventId(run, "early"), invocationId: run.runId, timestamp: engine.clock.now() };
    await recorder.record([createEvent({ ...event, author: "model", content })], { hooks: false });
    recorder.memo.answeredEarly = true;
    return { answer: stringifyContent({ content }) };
  }
  if (!agent) return { sets: variablesFor(plan, invocationContext) };
  const { userContent: content, session } = invocationContext;
  const input = stringifyContent({ content }) || (content as JsonObject);
  return { sets: { input, route: ROUTES.to(agentInCharge(agent, session.events)) } };
}
