import type { Response, ResponseOutputItem, ResponseStreamEvent } from "openai/resources/responses/responses";
import { byteLength } from "../../../core/values/json.ts";
import type { Delta, ModelReply, ModelRequest } from "../../host/model.ts";
import { HostError, Unreadable } from "../wire/failures.ts";
import { addCall, usageOf, withOpaque } from "../wire/parts.ts";
import { finishOf } from "../wire/reading.ts";
import { replyCounter } from "../wire/reply-size.ts";

export async function readResponse(
  answer: unknown,
  provider: string,
  onDelta: ModelRequest["onDelta"],
): Promise<ModelReply> {
  const response = onDelta ? await follow(answer as AsyncIterable<ResponseStreamEvent>, onDelta) : (answer as Response);
  const { error, status, output, usage, incomplete_details } = response ?? {};
  if (error) throw new HostError(error);
  if (!Array.isArray(output) || !["completed", "incomplete"].includes(status ?? "completed"))
    throw new Unreadable(status ? `its status is ${status}` : "it is not a Responses API answer", response);
  const cache: { cached_tokens?: number; cache_write_tokens?: number } | undefined = usage?.input_tokens_details;
  const reply: ModelReply = {
    content: [],
    finishReason: status === "incomplete" ? finishOf(incomplete_details?.reason ?? "length", output) : "stop",
    ...usageOf({
      input: usage?.input_tokens,
      output: usage?.output_tokens,
      total: usage?.total_tokens,
      reasoning: usage?.output_tokens_details?.reasoning_tokens,
      cached: cache?.cached_tokens,
      cacheWrite: cache?.cache_write_tokens,
    }),
  };
  for (const item of output) addItem(reply, item, provider);
  if (output.length && !reply.content.length) throw new Unreadable("it holds nothing that is known", output);
  return reply;
}

async function follow(events: AsyncIterable<ResponseStreamEvent>, onDelta: (delta: Delta) => void): Promise<Response> {
  // An item is whole, its encrypted reasoning included, only in its `done` event.
  const done: ResponseOutputItem[] = [];
  let final: Response | undefined;
  const commentary = new Set<number>();
  // Each text comes twice: in pieces, and then whole.
  const [countPieces, countItems] = [replyCounter(), replyCounter()];
  for await (const event of events) {
    if ("delta" in event) countPieces(byteLength(event.delta));
    switch (event.type) {
      case "response.output_item.added":
        if (event.item.type === "message" && event.item.phase === "commentary") commentary.add(event.output_index);
        break;
      case "response.output_text.delta":
      case "response.refusal.delta":
        onDelta({ kind: commentary.has(event.output_index) ? "reasoning" : "text", text: event.delta });
        break;
      case "response.reasoning_summary_text.delta":
      case "response.reasoning_text.delta":
        onDelta({ kind: "reasoning", text: event.delta });
        break;
      case "response.output_item.done":
        countItems(byteLength(event.item));
        done.push(event.item);
        break;
      case "response.completed":
      case "response.incomplete":
      case "response.failed":
        final = event.response;
        break;
      case "error":
        throw new HostError(event);
    }
  }
  // A host can close a stream early, and with no error.
  if (!final) throw new Error("it ended before its last event");
  return done.length >= (final.output?.length ?? 0) ? { ...final, output: done } : final;
}

/** Text and arguments are kept once, in the part. What is left of the item is the opaque copy. */
function addItem(reply: ModelReply, item: ResponseOutputItem, provider: string): void {
  if (item.type === "reasoning") {
    const { type: _, ...opaque } = item;
    const text = [...(item.summary ?? []), ...(item.content ?? [])].map((part) => part.text).join("\n\n");
    reply.content.push(withOpaque({ type: "reasoning", text }, provider, opaque));
  } else if (item.type === "message") {
    const { id, status, phase, content } = item;
    if (content.some(({ type }) => type === "refusal")) reply.finishReason = "refusal";
    const text = content.map((part) => (part.type === "refusal" ? part.refusal : part.text)).join("");
    const type = phase === "commentary" ? "reasoning" : "text";
    reply.content.push(withOpaque({ type, text }, provider, { id, status, phase }));
  } else if (item.type === "function_call") {
    const { type: _, call_id: id, name, arguments: written, ...opaque } = item;
    addCall(reply, { id, name, arguments: written }, provider, opaque);
  }
}
