import * as z from "zod";
import { name, unsupported } from "../../../core/schema/fields.ts";
import { runRequest } from "../../../core/schema/request.ts";
import { agentSpec } from "../../../core/sessions/agent-schema.ts";
import { content, values } from "../../../core/sessions/event-schema.ts";

const LIVE_ONLY = [
  "responseModalities",
  "speechConfig",
  "inputAudioTranscription",
  "outputAudioTranscription",
  "realtimeInputConfig",
] as const;

const run = runRequest.shape;

/** One of ADK's switches that is always off here. */
const off = (what: string, fix = "Remove the field"): z.ZodOptional<z.ZodLiteral<false>> =>
  z.literal(false, { error: `Stepwell does not support ${what}. ${fix}` }).optional();

export const runConfig = z.strictObject({
  maxLlmCalls: z.int().optional().describe("500 by default; 0 or less for no limit"),
  streamingMode: z.enum(["none", "sse"], { error: 'Use "none" or "sse". For both directions, use runLive' }).optional(),
  saveInputBlobsAsArtifacts: z.boolean().optional(),
  budget: run.budget,
  timeoutMs: run.timeoutMs,
  policy: run.policy,
  callback: run.callback,
  pauseOnToolCalls: off("pauseOnToolCalls", "Use requireConfirmation or a long-running tool"),
  plainTextToolConfirmation: off("plainTextToolConfirmation", "Send a functionResponse"),
  allowRemoteToolConfirmation: off("allowRemoteToolConfirmation"),
  supportCfc: off("supportCfc"),
  ...Object.fromEntries(LIVE_ONLY.map((key) => [key, unsupported(`${key} outside runLive`)])),
});

export const turnRequest = z.strictObject({
  agent: z.union([agentSpec, z.strictObject({ ref: name })]).optional(),
  manifest: run.manifest,
  plugins: z.array(name).max(64).optional().describe("Plugins of the module, in the order in which they are asked"),
  newMessage: content,
  stateDelta: values.optional(),
  runConfig: runConfig.optional(),
  customMetadata: values.optional(),
});

export type RunConfig = z.infer<typeof runConfig>;
export type TurnRequest = z.infer<typeof turnRequest>;
