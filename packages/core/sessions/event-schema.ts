import * as z from "zod";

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

export type Fields = z.infer<typeof values>;
export type Part = z.infer<typeof part>;
export type Content = z.infer<typeof content>;
export type FunctionCall = z.infer<typeof functionCall>;
export type FunctionResponse = z.infer<typeof functionResponse>;
export type ToolConfirmation = z.infer<typeof toolConfirmation>;
export type EventActions = z.infer<typeof actions>;
export type LlmResponse = z.infer<typeof llmResponse>;
export type Event = z.infer<typeof sessionEvent>;
export type EventDraft = z.infer<typeof eventDraft>;
