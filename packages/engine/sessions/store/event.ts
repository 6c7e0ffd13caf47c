import { randomUUID } from "node:crypto";
import * as z from "zod";
import { parseDocument } from "../../../core/schema/parse.ts";
import { messageOf, StepwellError } from "../../../core/values/errors.ts";
import { exactJson } from "../../../core/values/json.ts";

export const values = z.record(z.string(), z.unknown());
const base64 = z.base64({ error: "Give the bytes as base64" });

const functionCall = z.object({ id: z.string().optional(), name: z.string().optional(), args: values.optional() });
const functionResponse = z.object({
  id: z.string().optional(),
  name: z.string().optional(),
  response: values.optional(),
});

export const part = z.strictObject({
  text: z.string().optional(),
  thought: z.boolean().optional(),
  thoughtSignature: z.string().optional(),
  inlineData: z.object({ data: base64, mimeType: z.string(), displayName: z.string().optional() }).optional(),
  fileData: z
    .object({ fileUri: z.string(), mimeType: z.string().optional(), displayName: z.string().optional() })
    .optional(),
  functionCall: functionCall.optional(),
  functionResponse: functionResponse.optional(),
});

export const content = z.strictObject({ role: z.string().optional(), parts: z.array(part).optional() });

const toolConfirmation = z.object({ hint: z.string(), confirmed: z.boolean(), payload: z.unknown().optional() });

const actions = z.strictObject({
  stateDelta: values,
  artifactDelta: z.record(z.string(), z.int()),
  requestedAuthConfigs: values,
  requestedToolConfirmations: z.record(z.string(), toolConfirmation),
  transferToAgent: z.string().optional(),
  escalate: z.boolean().optional(),
  skipSummarization: z.boolean().optional(),
  agentState: values.optional(),
  endOfAgent: z.boolean().optional(),
});

const transcription = z.object({ text: z.string().optional(), finished: z.boolean().optional() });
const routeKey = z.union([z.string(), z.number(), z.boolean()]);

const llmResponse = z.strictObject({
  content: content.optional(),
  partial: z.boolean().optional(),
  turnComplete: z.boolean().optional(),
  interrupted: z.boolean().optional(),
  errorCode: z.string().optional(),
  errorMessage: z.string().optional(),
  finishReason: z.string().optional(),
  usageMetadata: z
    .object({
      promptTokenCount: z.number().optional(),
      candidatesTokenCount: z.number().optional(),
      thoughtsTokenCount: z.number().optional(),
      cachedContentTokenCount: z.number().optional(),
      totalTokenCount: z.number().optional(),
    })
    .optional(),
  customMetadata: values.optional(),
  groundingMetadata: values.optional(),
  citationMetadata: values.optional(),
  inputTranscription: transcription.optional(),
  outputTranscription: transcription.optional(),
  liveSessionResumptionUpdate: z
    .object({ newHandle: z.string().optional(), resumable: z.boolean().optional() })
    .optional(),
});

export const sessionEvent = llmResponse
  .extend({
    id: z.string().min(1),
    invocationId: z.string().describe("The id of the run that produced the event"),
    author: z.string().optional(),
    timestamp: z.number().min(0).max(8.64e15).describe("Epoch ms"),
    actions,
    branch: z.string().optional(),
    longRunningToolIds: z.array(z.string()).optional(),
    output: z.unknown().optional(),
    route: z.union([routeKey, z.array(routeKey)]).optional(),
    nodeInfo: z.object({ path: z.string().optional() }).optional(),
  })
  .meta({ id: "SessionEvent" });

/** An event as a caller may write it: `createEvent` fills in the rest. */
export const eventDraft = sessionEvent.partial().extend({ actions: actions.partial().optional() });

export type Values = z.infer<typeof values>;
export type Part = z.infer<typeof part>;
export type Content = z.infer<typeof content>;
export type FunctionCall = z.infer<typeof functionCall>;
export type FunctionResponse = z.infer<typeof functionResponse>;
export type ToolConfirmation = z.infer<typeof toolConfirmation>;
export type EventActions = z.infer<typeof actions>;
export type LlmResponse = z.infer<typeof llmResponse>;
export type Event = z.infer<typeof sessionEvent>;
export type EventDraft = z.infer<typeof eventDraft>;

export const createEventActions = (given: Partial<EventActions> = {}): EventActions => ({
  stateDelta: {},
  artifactDelta: {},
  requestedAuthConfigs: {},
  requestedToolConfirmations: {},
  ...given,
});

export const createEvent = (draft: EventDraft = {}): Event => ({
  ...draft,
  id: draft.id ?? randomUUID(),
  invocationId: draft.invocationId ?? "",
  timestamp: draft.timestamp ?? Date.now(),
  actions: createEventActions(draft.actions),
});

/** What the user's code gave as an event, as the JSON that will be stored. */
export function checkDraft(given: unknown): EventDraft {
  try {
    return parseDocument(eventDraft, JSON.parse(exactJson(given)), "EVENT_INVALID", {
      maxNodes: Number.POSITIVE_INFINITY,
    });
  } catch (error) {
    throw new StepwellError("invalid", "EVENT_INVALID", `An event or its state cannot be stored: ${messageOf(error)}`);
  }
}

export const hasActions = (given: EventActions): boolean =>
  Object.values(given).some((value) => (typeof value === "object" ? Object.keys(value).length : value));

export const mergeActions = (first: EventActions | undefined, second: Partial<EventActions> = {}): EventActions =>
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
