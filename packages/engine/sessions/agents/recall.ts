import type { Content, Event, FunctionCall, FunctionResponse, Part } from "../../../core/sessions/event-schema.ts";
import {
  getFunctionResponses,
  partsOf,
  REQUEST_CONFIRMATION,
  REQUEST_CREDENTIAL,
  stringifyContent,
} from "../../../core/sessions/events.ts";
import { isRequestId } from "../../../core/turns/questions.ts";

const NO_RESULT = { error: "This call has no result: it is waiting for the user, or its turn was interrupted." };

/** These calls are between the runner and the user. No model of the turn's made them, so none is shown them. */
function isForUser({ functionCall, functionResponse }: Part): boolean {
  const { id, name = "" } = functionCall ?? functionResponse ?? {};
  return isRequestId(id) || [REQUEST_CONFIRMATION, REQUEST_CREDENTIAL].includes(name);
}

const isOnBranch = (event: Event, branch: string | undefined): boolean =>
  !branch || !event.branch || `${branch}.`.startsWith(`${event.branch}.`);

function contentOf(event: Event): Part[] {
  const spoken = (event.inputTranscription ?? event.outputTranscription)?.text;
  const parts = partsOf(event).filter((part) => !isForUser(part));
  return parts.length || !spoken ? parts : [{ text: spoken }];
}

function reported(author: string, { text, thought, functionCall, functionResponse, ...media }: Part): Part[] {
  if (thought) return [];
  if (functionCall)
    return [{ text: `[${author} called ${functionCall.name} with ${JSON.stringify(functionCall.args)}]` }];
  if (functionResponse) {
    return [{ text: `[${functionResponse.name} gave ${author} ${JSON.stringify(functionResponse.response)}]` }];
  }
  return text === undefined ? [media] : [{ text: `[${author} said] ${text}` }];
}

/** Providers reuse call ids, so a response belongs to the nearest earlier call with its id. The agent's last one wins. */
function pairResponses(events: Event[]): Map<FunctionCall, FunctionResponse> {
  const open = new Map<string, FunctionCall>();
  const pairs = new Map<FunctionCall, FunctionResponse>();
  for (const event of events) {
    const keyOf = ({ id, name }: FunctionCall): string => JSON.stringify([event.invocationId, event.author, id, name]);
    const looseKeyOf = ({ id, name }: FunctionCall): string => JSON.stringify([id, name]);
    for (const { functionCall } of partsOf(event)) {
      if (functionCall) open.set(keyOf(functionCall), functionCall).set(looseKeyOf(functionCall), functionCall);
    }
    for (const functionResponse of getFunctionResponses(event)) {
      const call = open.get(keyOf(functionResponse)) ?? open.get(looseKeyOf(functionResponse));
      if (call && !(event.author === "user" && pairs.has(call))) pairs.set(call, functionResponse);
    }
  }
  return pairs;
}

/**
 * A session's history as one agent's model gets it. Whatever happened to earlier turns, each of the agent's calls is
 * followed at once by exactly one response. What other agents did is reported to it as text.
 */
export function recall(events: Event[], agent: string, branch?: string): Content[] {
  const visible = events.filter((event) => isOnBranch(event, branch));
  const responses = pairResponses(visible);
  const paired = new Set(responses.values());
  let calls = 0;
  return visible.flatMap((event): Content[] => {
    const { author = "user" } = event;
    const all = contentOf(event);
    if (author !== agent && author !== "user") {
      const parts = all.flatMap((part) => reported(author, part));
      return parts.length ? [{ role: "user", parts }] : [];
    }
    const answers: Part[] = [];
    const parts = all.flatMap((part): Part[] => {
      const call = part.functionCall;
      // What the client reports later of a long-running call is news, and not that call's response.
      if (author === "user" && part.functionResponse && !paired.has(part.functionResponse))
        return reported(agent, part);
      if (part.functionResponse || (author === "user" && (call || part.thought))) return [];
      if (!call) return [part];
      const id = call.id ?? `call_${++calls}`;
      const response = responses.get(call)?.response ?? NO_RESULT;
      answers.push({ functionResponse: { id, name: call.name, response } });
      return [{ ...part, functionCall: { ...call, id } }];
    });
    const contents = [
      { role: author === "user" ? "user" : "model", parts },
      { role: "user", parts: answers },
    ];
    return contents.filter((content) => content.parts.length);
  });
}

/**
 * For a manifest, whose conversation is text: what an earlier turn's tools did is put in front of that turn's answer,
 * or stands for the answer if there is none.
 */
export function withCallsTold(events: Event[], current: string): Event[] {
  const responses = pairResponses(events);
  const told = new Map<string, { lines: string[]; last: Event }>();
  for (const event of events) {
    if (event.invocationId === current) continue;
    const lines = partsOf(event).flatMap((part) => {
      const call = isForUser(part) ? undefined : part.functionCall;
      const response = call && (responses.get(call)?.response ?? NO_RESULT);
      return call
        ? `[I called ${call.name} with ${JSON.stringify(call.args)}, which gave ${JSON.stringify(response)}]`
        : [];
    });
    const turn = told.get(event.invocationId);
    const isAnswer = event.author !== "user" && partsOf(event).some(({ text }) => text);
    if (lines.length || (turn && isAnswer))
      told.set(event.invocationId, { lines: [...(turn?.lines ?? []), ...lines], last: event });
  }
  return events.map((event) => {
    const turn = told.get(event.invocationId);
    if (turn?.last !== event) return event;
    const text = [...turn.lines, stringifyContent(event)].join("\n").trim();
    return { ...event, content: { role: "model", parts: [{ text }] } };
  });
}
