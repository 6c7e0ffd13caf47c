import type { Run } from "../../../core/record/run.ts";
import type { Content, Event, FunctionResponse } from "../../../core/sessions/event-schema.ts";
import {
  getFunctionCalls,
  getFunctionResponses,
  REQUEST_CONFIRMATION,
  REQUEST_CREDENTIAL,
} from "../../../core/sessions/events.ts";
import { askedAs, isRequestId, type Pending, pendingOf } from "../../../core/turns/questions.ts";
import { eventId } from "../../../core/turns/values.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import { isObject, type Json, type JsonObject, parseAnswer } from "../../../core/values/json.ts";
import type { Engine } from "../../host/engine.ts";
import { type Answer, decideApproval } from "../../runs/decide.ts";
import { loadRun } from "../../runs/records.ts";
import { LogReader } from "../../store/log.ts";
import { credentialIn } from "../agents/context.ts";
import { appendEvent } from "../store/append.ts";
import { saveCredential } from "../store/credentials.ts";
import { readRecent } from "../store/history.ts";
import type { Store } from "../store/keys.ts";
import type { Head } from "../store/session-head.ts";
import type { TurnRequest } from "./turn-request.ts";

/** An approval that a response decides. `pending` is missing once it has been decided. */
type Target = { run: Run; approvalId: string; pending?: Pending; name?: string; response: JsonObject };

const refuse = (code: string, message: string): StepwellError => new StepwellError("invalid", code, message);

const askingIn = (events: Event[], { id }: FunctionResponse): Event | undefined =>
  events.findLast((event) => getFunctionCalls(event).some((call) => call.id === id));

/** The call is looked up in this session's own history, so a message cannot decide another session's approval. */
async function targetOf(
  engine: Engine,
  { tenant }: Store,
  asking: Event | undefined,
  { id, response }: FunctionResponse,
): Promise<Target | undefined> {
  const name = getFunctionCalls(asking ?? {}).find((call) => call.id === id)?.name;
  if (!asking || id === undefined) {
    throw refuse(
      "FUNCTION_CALL_NOT_FOUND",
      `No call in this session has the id "${id}". Give the response the id of its call.`,
    );
  }
  const isRequest = isRequestId(id);
  const run = await loadRun(engine.table, { tenant, runId: asking.invocationId });
  if ((!run || run.deleted) && isRequest)
    throw new StepwellError("conflict", "APPROVAL_CLOSED", "The turn that asked this is gone. Send a new message.");
  if (!run) return undefined;
  const open = await new LogReader(engine, run).read((values) => pendingOf(values, run));
  const pending = open.find((one) => askedAs(run, one) === id);
  const approvalId = pending?.id ?? (isRequest ? id.split("@")[0] : undefined);
  return approvalId ? { run, approvalId, pending, name, response: (response ?? {}) as JsonObject } : undefined;
}

function confirmationIn(response: JsonObject): Answer {
  // ADK's web client sends the confirmation as JSON text.
  const given = typeof response.response === "string" ? parseAnswer(response.response) : response;
  if (!isObject(given) || typeof given.confirmed !== "boolean") {
    throw refuse("CONFIRMATION_INVALID", "Answer a confirmation with { confirmed: true } or { confirmed: false }.");
  }
  return { approved: given.confirmed, response: given.payload === undefined ? undefined : { payload: given.payload } };
}

/** A credential goes to the credential store, and only its name into the run. */
async function answerFor(store: Store, head: Head, { name, pending, response }: Target): Promise<Answer> {
  if (name === REQUEST_CONFIRMATION) return confirmationIn(response);
  if (name !== REQUEST_CREDENTIAL) return { approved: true, response: response as Json };
  if (response.confirmed === false) return { approved: false };
  const credentialKey = pending?.details?.authConfig?.credentialKey;
  if (credentialKey) await saveCredential(store, { ...head, credentialKey }, credentialIn(response));
  return { approved: true, response: { credentialKey } };
}

/** What a message's function responses refer to. `calls` are the events that made the calls, by id. */
export type Answered = { calls: string[]; targets: Target[] };

export async function findAnswered(engine: Engine, store: Store, head: Head, content: Content): Promise<Answered> {
  const responses = getFunctionResponses({ content });
  const events = await readRecent(store, head, (some) => responses.every((response) => askingIn(some, response)));
  const asking = responses.map((response) => askingIn(events, response));
  const found = await Promise.all(responses.map((response, at) => targetOf(engine, store, asking[at], response)));
  return { calls: asking.map((event) => event?.id ?? ""), targets: found.filter((target) => target !== undefined) };
}

/** Refuses a message that answers a turn's questions, and cannot be taken whole. Gives the turn's run. */
export function checkAnswers({ targets }: Answered, { newMessage: content, stateDelta }: TurnRequest): Run {
  const run = targets[0]?.run as Run;
  if (targets.length !== content.parts?.length || targets.some((target) => target.run.runId !== run.runId)) {
    throw refuse(
      "MESSAGE_MIXED",
      "A message that answers a turn's requests can hold nothing else. Send the rest as another message.",
    );
  }
  if (Object.keys(stateDelta ?? {}).some((key) => key.startsWith("temp:"))) {
    throw refuse(
      "MESSAGE_MIXED",
      "An answer goes on with the turn that asked, and cannot set its temp: state. Send it as the confirmation's payload.",
    );
  }
  for (const { name, response } of targets) {
    if (name === REQUEST_CONFIRMATION) confirmationIn(response);
    if (name === REQUEST_CREDENTIAL && response.confirmed !== false) credentialIn(response);
  }
  return run;
}

/** Decides the approvals that a message answers, so that their turn goes on. Doing so twice changes nothing. */
export async function decideAnswered(
  engine: Engine,
  store: Store,
  head: Head,
  { targets }: Answered,
  { stateDelta, customMetadata }: TurnRequest,
  keyId: string,
): Promise<void> {
  const answers = await Promise.all(targets.map((target) => answerFor(store, head, target)));
  const [first] = targets;
  if (first?.pending && (stateDelta || customMetadata)) {
    const { run, approvalId } = first;
    const about = { id: eventId(run, "state", approvalId), invocationId: run.runId, author: "user", customMetadata };
    await appendEvent(store, head, { ...about, actions: { stateDelta: stateDelta ?? {} } });
  }
  for (const [at, { run, approvalId }] of targets.entries()) {
    await decideApproval(engine, run, approvalId, { ...(answers[at] as Answer), decidedBy: head.userId, keyId });
  }
}
