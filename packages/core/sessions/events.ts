import type { ToolResult } from "../schema/messages.ts";
import { isObject } from "../values/json.ts";
import type { Event, EventActions, FunctionCall, FunctionResponse, LlmResponse, Part } from "./event-schema.ts";
import { inScopes } from "./state.ts";
export const createEventActions = (given: Partial<EventActions> = {}): EventActions => ({
  stateDelta: {},
  artifactDelta: {},
  requestedAuthConfigs: {},
  requestedToolConfirmations: {},
  ...given,
});

export const hasActions = (given: EventActions): boolean =>
  Object.values(given).some((value) => (typeof value === "object" ? Object.keys(value).length : value));

export const mergeActions = (
  first: Partial<EventActions> | undefined,
  second: Partial<EventActions> = {},
): EventActions =>
  createEventActions({
    ...first,
    ...second,
    stateDelta: { ...first?.stateDelta, ...second.stateDelta },
    artifactDelta: { ...first?.artifactDelta, ...second.artifactDelta },
  });

export const partsOf = (event: LlmResponse): Part[] => event.content?.parts ?? [];

export const getFunctionCalls = (event: LlmResponse): FunctionCall[] =>
  partsOf(event).flatMap((each) => each.functionCall ?? []);

export const getFunctionResponses = (event: LlmResponse): FunctionResponse[] =>
  partsOf(event).flatMap((each) => each.functionResponse ?? []);

/** The event's text, without the model's thoughts. */
export const stringifyContent = (event: LlmResponse): string =>
  partsOf(event)
    .map((each) => (each.thought ? "" : (each.text ?? "")))
    .join("");

/** True for an event that an agent ends on: its answer, or a request that the user must answer. */
export function isFinalResponse(event: Event): boolean {
  const { skipSummarization, requestedAuthConfigs } = event.actions;
  if (skipSummarization || event.longRunningToolIds?.length || Object.keys(requestedAuthConfigs).length) return true;
  return !event.partial && !getFunctionCalls(event).length && !getFunctionResponses(event).length;
}

/** A function's response is always an object. */
export function asResponse(output: unknown): Record<string, unknown> {
  if (Array.isArray(output)) return { results: output };
  return isObject(output) ? output : { result: output ?? null };
}

export const responseOf = ({ output, error }: ToolResult): Record<string, unknown> =>
  error ? { error: error.message } : asResponse(output);

export const REQUEST_CONFIRMATION = "adk_request_confirmation";

export const REQUEST_CREDENTIAL = "adk_request_credential";

/** `temp:` keys never reach a session. */
export const asStored = (event: Event): Event => ({
  ...event,
  actions: { ...event.actions, stateDelta: inScopes(event.actions.stateDelta, "app", "user", "session") },
});

/** An event that stands in for another keeps the `temp:` changes of that one. */
export const withTempOf = (original: Event, event: Event): Event => ({
  ...event,
  actions: mergeActions({ stateDelta: inScopes(original.actions.stateDelta, "temp") }, event.actions),
});
