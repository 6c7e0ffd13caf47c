import type { Message, Part } from "../../core/schema/messages.ts";
import type { Failure } from "../../core/values/errors.ts";
import type { JsonObject } from "../../core/values/json.ts";
import type { Usage } from "../../core/values/usage.ts";
import type { ModelPrice, ModelProfile } from "./config.ts";

export interface ToolOffer {
  name: string;
  description: string;
  inputSchema: JsonObject;
}

export interface Delta {
  kind: "text" | "reasoning";
  text: string;
}

export interface ModelRequest {
  messages: Message[];
  tools?: ToolOffer[];
  /** The tools stay listed, since the history mentions them, but the model must answer in text. */
  forbidCalls?: boolean;
  outputSchema?: JsonObject;
  /** An earlier answer could not be used. */
  isRepair?: boolean;
  maxOutputTokens?: number;
  /** Streaming is on when this is given. */
  onDelta?: (delta: Delta) => void;
  /** Carries both cancellation and the call's deadline. */
  signal: AbortSignal;
}

export interface ModelReply {
  /** Reasoning, text and tool-call parts, in order. Call ids are unique and never empty. */
  content: Part[];
  /** By call id, why that call's arguments are not a JSON object. Its `input` is then `{}`. */
  malformed?: Record<string, string>;
  /** A reply that stopped at "length" holds no tool calls. */
  finishReason: "stop" | "tool-calls" | "length" | "refusal" | "content-filter";
  /** Missing when the host reported none. */
  usage?: Usage;
  /** Options that the host was not sent, because it refuses them. */
  omitted?: string[];
  /** The host could have been held to the schema, but not while it had tools. With `forbidCalls` it will be. */
  unconstrained?: boolean;
}

/** The code MODEL_CONTEXT_OVERFLOW says that a shorter request could succeed. */
export type ModelOutcome =
  { ok: true; reply: ModelReply } | { ok: false; error: Failure; retryAfterMs?: number; stack?: string };

export type ModelProvider = (request: ModelRequest & { model: string; options: JsonObject }) => Promise<ModelOutcome>;

export interface Model {
  provider: string;
  model: string;
  capabilities: NonNullable<ModelProfile["capabilities"]>;
  price?: ModelPrice;
  /** Makes one attempt, and never throws. */
  call(request: ModelRequest): Promise<ModelOutcome>;
}
