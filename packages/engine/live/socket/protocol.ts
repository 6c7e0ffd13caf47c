import * as z from "zod";
import { name, unsupported } from "../../../core/schema/fields.ts";
import { agentSpec } from "../../../core/sessions/agent-schema.ts";
import { content, type Event } from "../../../core/sessions/event-schema.ts";
import { type ErrorKind, StepwellError } from "../../../core/values/errors.ts";
import { speech } from "../../models/realtime/speech.ts";
import { sessionKey } from "../../sessions/store/keys.ts";
import { runConfig, turnRequest } from "../../sessions/turns/turn-request.ts";

const { maxLlmCalls, budget, timeoutMs, policy, callback } = runConfig.shape;

export const liveConfig = z.strictObject({
  ...{ maxLlmCalls, budget, timeoutMs, policy, callback },
  ...speech.shape,
  streamingMode: z.literal("bidi").optional(),
  saveInputBlobsAsArtifacts: unsupported("saveInputBlobsAsArtifacts in live mode, which stores no media"),
  contextWindowCompression: unsupported("contextWindowCompression"),
  proactivity: unsupported("proactivity"),
  enableAffectiveDialog: unsupported("enableAffectiveDialog"),
});

/** A connection's first message. */
export const opening = z.strictObject({
  setup: z.strictObject({
    ...sessionKey.shape,
    agent: agentSpec,
    plugins: turnRequest.shape.plugins,
    runConfig: liveConfig.optional(),
    handle: name.optional(),
  }),
});

const blob = z.strictObject({ mimeType: name, data: z.base64({ error: "Give the bytes as base64" }) });

/** Every later one. A `content` that is sent again under the same `id` is answered once. */
export const liveRequest = z.strictObject({
  id: name.optional(),
  activityStart: z.strictObject({}).optional(),
  blob: blob.optional(),
  activityEnd: z.strictObject({}).optional(),
  content: content.optional(),
  cancel: z.literal(true).optional(),
  close: z.literal(true).optional(),
});

export type LiveConfig = z.infer<typeof liveConfig>;
export type Setup = z.infer<typeof opening>["setup"];
export type LiveBlob = z.infer<typeof blob>;
export type LiveRequest = z.infer<typeof liveRequest>;

export type ServerMessage =
  /** `handle` resumes from just after this event. */
  | { event: Event; handle: string }
  /** The request with this id need not be sent again. */
  | { taken: string }
  /** One of these two is the last message, unless the connection drops. */
  | { closed: true }
  | { error: { kind: ErrorKind; code: string; message: string } };

export const refusal = ({ kind, code, message }: StepwellError): ServerMessage => ({ error: { kind, code, message } });

/** A setup is kept in one item while one function hands over to the next. */
const MAX_SETUP_BYTES = 200_000;

export function checkSetupSize(setup: Setup): void {
  if (Buffer.byteLength(JSON.stringify(setup)) <= MAX_SETUP_BYTES) return;
  const message = `The agent's description is over ${MAX_SETUP_BYTES} bytes. Make long instructions functions of the module.`;
  throw new StepwellError("too_large", "LIVE_SETUP_TOO_LARGE", message);
}
