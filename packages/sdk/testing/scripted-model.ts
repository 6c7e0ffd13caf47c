import { type Message, type Part, type ToolResult, textOf } from "../../core/schema/messages.ts";
import { failure } from "../../core/values/errors.ts";
import type { Json, JsonObject } from "../../core/values/json.ts";
import type { ModelOutcome, ModelProvider, ModelReply, ToolOffer } from "../../engine/host/model.ts";
import { wordsOf } from "../../engine/models/echo.ts";
import { SCRIPTED } from "../engines/assertions.ts";

/** A request as the scripted model received it. */
export interface ScriptedCall {
  model: string;
  options: JsonObject;
  messages: Message[];
  tools: ToolOffer[];
  outputSchema?: JsonObject;
  /** The text of the last user message. */
  prompt: string;
  /** The tool results that follow that message. */
  toolResults: ToolResult[];
}

export interface ScriptedAnswer {
  text?: string;
  /** Sent as JSON text, for a step with an `outputSchema`. */
  json?: Json;
  toolCalls?: { name: string; input?: JsonObject }[];
  finishReason?: ModelReply["finishReason"];
  /** 10 in and 5 out by default. */
  usage?: { inputTokens: number; outputTokens: number };
}

export interface ScriptedError {
  error: { message: string; code?: string; retryable?: boolean };
  retryAfterMs?: number;
}

type Fixed = string | ScriptedAnswer | ScriptedError;
export type ScriptedReply = Fixed | ((call: ScriptedCall, signal: AbortSignal) => Fixed | Promise<Fixed>);

export type ScriptedModel = ModelProvider & {
  readonly calls: ScriptedCall[];
  /** The replies that have not been asked for yet. */
  remaining(): number;
};

/**
 * A model provider for offline tests. It gives each reply of a list once, in order. A single function answers every
 * call, which suits parallel steps, whose order varies. An assertion that fails in a reply is thrown by the engine's next call.
 */
export function scriptedModel(replies: ScriptedReply[] | Exclude<ScriptedReply, Fixed>): ScriptedModel {
  const calls: ScriptedCall[] = [];
  const provider: ModelProvider = async ({ model, options, messages, tools = [], outputSchema, onDelta, signal }) => {
    const at = messages.findLastIndex(({ role }) => role === "user");
    const toolResults = messages
      .slice(at + 1)
      .flatMap(({ content }) => content.flatMap((part) => (part.type === "tool-result" ? part.result : [])));
    const prompt = textOf(messages[at]?.content ?? []);
    const call = { model, options, messages, tools, outputSchema, prompt, toolResults };
    const serial = calls.push(call);
    const entry = Array.isArray(replies) ? replies[serial - 1] : replies;
    if (entry === undefined) {
      const message = `The scripted model has no reply for call ${serial}: its script holds ${replies.length}. Add one for the prompt ${JSON.stringify(prompt.slice(0, 200))}.`;
      return { ok: false, error: failure("SCRIPT_EXHAUSTED", message) };
    }
    const outcome = outcomeOf(typeof entry === "function" ? await entry(call, signal) : entry, serial);
    if (outcome.ok && onDelta)
      for (const text of wordsOf(textOf(outcome.reply.content))) onDelta({ kind: "text", text });
    return outcome;
  };
  const remaining = (): number => (Array.isArray(replies) ? Math.max(0, replies.length - calls.length) : 0);
  return Object.assign(provider, { calls, remaining, [SCRIPTED]: true });
}

function outcomeOf(reply: Fixed, serial: number): ModelOutcome {
  if (typeof reply === "string") return outcomeOf({ text: reply }, serial);
  if ("error" in reply) {
    const { code = "MODEL_FAILED", message, retryable = false } = reply.error;
    return { ok: false, error: { code, message, retryable }, retryAfterMs: reply.retryAfterMs };
  }
  const { json, toolCalls = [], usage = { inputTokens: 10, outputTokens: 5 } } = reply;
  const text = json === undefined ? reply.text : JSON.stringify(json);
  const content: Part[] = toolCalls.map(({ name, input = {} }, index) => ({
    type: "tool-call",
    call: { id: `call_${serial}_${index}`, name, input },
  }));
  if (text) content.unshift({ type: "text", text });
  const finishReason = reply.finishReason ?? (toolCalls.length ? "tool-calls" : "stop");
  const totalTokens = usage.inputTokens + usage.outputTokens;
  return { ok: true, reply: { content, finishReason, usage: { ...usage, totalTokens } } };
}
