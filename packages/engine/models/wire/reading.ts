import { callsOf, textOf } from "../../../core/schema/messages.ts";
import { quoteLongIntegers } from "../../../core/values/whole.ts";
import type { ModelReply } from "../../host/model.ts";
import { bytesOf } from "../../net/body.ts";
import { Unreadable } from "./failures.ts";
import { MAX_REPLY_BYTES, replyTooLarge } from "./reply-size.ts";
/* What the readers of every API's replies share. */

/** A reply, or one event of it. Half an emoji stays, since the next event may have the other half. */
export function parseReply(text: string): unknown {
  try {
    return JSON.parse(quoteLongIntegers(text));
  } catch {
    throw new Unreadable("it is not JSON", text);
  }
}

/** JSON is UTF-8, whatever its header says. */
export async function textIn(body: AsyncIterable<Uint8Array>): Promise<string> {
  const bytes = await bytesOf(body, MAX_REPLY_BYTES);
  if (!bytes) throw replyTooLarge();
  return new TextDecoder().decode(bytes);
}

const FINISHES: [RegExp, ModelReply["finishReason"]][] = [
  [/^(stop|stop_sequence|end_turn|eos|eos_token|completed?)$/i, "stop"],
  [/^(tool_calls?|tool_use|function_call)$/i, "tool-calls"],
  [/^(length|model_length|max_(output_)?tokens|model_context_window_exceeded)$/i, "length"],
  [/^refusal$/i, "refusal"],
  [/^(content_filter|guardrail|safety|recitation|prohibited|blocklist|spii|sensitive|error_toxic)/i, "content-filter"],
];

/** A reason that is not known is no success. */
export function finishOf(reason: unknown, shown: unknown): ModelReply["finishReason"] {
  const known = FINISHES.find(([pattern]) => pattern.test(String(reason)))?.[1];
  if (known) return known;
  throw new Unreadable(reason ? `it ended with the reason "${reason}"` : "it ended with no finish reason", shown);
}

/** Throws for a reply that claims to be whole, and lacks what it speaks of. */
export function checkWhole({ content, finishReason }: ModelReply): void {
  if (callsOf(content).length || textOf(content).trim()) return;
  const thought = content.map((part) => (part.type === "reasoning" && part.text) || "").join("");
  if (finishReason === "tool-calls") throw new Unreadable("it speaks of tool calls and has none", thought);
  if (finishReason === "stop" && thought.trim()) throw new Unreadable("it has thinking and no answer", thought);
}
