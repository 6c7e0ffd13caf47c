import type {
  ConversationItem,
  RealtimeResponse,
  RealtimeResponseCreateParams,
  RealtimeServerEvent,
} from "openai/resources/realtime/realtime";
import { type Part, textOf } from "../../../core/schema/messages.ts";
import { isObject, type JsonObject, parseAnswer } from "../../../core/values/json.ts";
import type { ModelReply, ModelRequest } from "../../host/model.ts";
import { HostError } from "../wire/failures.ts";
import type { Realtime } from "./realtime.ts";

/** The id of the events whose failure does not spoil a response, such as a cancel that came too late. */
export const HARMLESS = "harmless";

function paramsOf({ messages, tools = [], forbidCalls, maxOutputTokens }: ModelRequest): RealtimeResponseCreateParams {
  const system = messages.filter(({ role }) => role === "system").map(({ content }) => textOf(content));
  return {
    instructions: system.join("\n\n"),
    tools: tools.map(({ name, description, inputSchema }) => ({
      type: "function",
      name,
      description,
      parameters: inputSchema,
    })),
    tool_choice: forbidCalls ? "none" : "auto",
    max_output_tokens: maxOutputTokens,
  };
}

function partOf(item: ConversationItem): Part | undefined {
  if (item.type === "message" && item.role === "assistant")
    return { type: "text", text: item.content.map(({ text, transcript }) => text ?? transcript ?? "").join("") };
  if (item.type !== "function_call") return undefined;
  const input = parseAnswer(item.arguments);
  return { type: "tool-call", call: { id: item.call_id ?? "", name: item.name, input: isObject(input) ? input : {} } };
}

/** A response that was cut off is an answer as far as it got, and none of its calls runs. */
function replyOf({ status, status_details: details, output = [], usage }: RealtimeResponse): ModelReply {
  if (status === "failed") throw new HostError(details?.error ?? "The response failed");
  const parts = output.flatMap((item) => partOf(item) ?? []);
  const text = textOf(parts);
  const isSpoken = output.some(
    (item) => item.type === "message" && item.content.some(({ type }) => type === "output_audio"),
  );
  const live: JsonObject = { ...(isSpoken && { spoken: true }), ...(status === "cancelled" && { interrupted: true }) };
  const calls = status === "completed" ? parts.filter(({ type }) => type === "tool-call") : [];
  const malformed = output.flatMap((item) =>
    item.type === "function_call" && !isObject(parseAnswer(item.arguments))
      ? [[item.call_id, "they are not a JSON object"]]
      : [],
  );
  const cut = details?.reason === "content_filter" ? "content-filter" : "length";
  return {
    content: [...(text || !calls.length ? [{ type: "text" as const, text, metadata: { live } }] : []), ...calls],
    malformed: Object.fromEntries(malformed),
    finishReason: status === "incomplete" ? cut : "stop",
    usage: usage && {
      inputTokens: usage.input_tokens ?? 0,
      outputTokens: usage.output_tokens ?? 0,
      totalTokens: usage.total_tokens ?? 0,
      cachedInputTokens: usage.input_token_details?.cached_tokens,
    },
  };
}

/** Has the provider make one response. Any failure closes the connection, whose conversation is then in doubt. */
export async function respond(realtime: Realtime, request: ModelRequest): Promise<ModelReply> {
  const { messages, signal, onDelta } = request;
  const forget: (() => unknown)[] = [];
  try {
    signal.throwIfAborted();
    const response = await new Promise<RealtimeResponse>((resolve, reject) => {
      const hear = (event: RealtimeServerEvent): void => {
        if (event.type === "response.output_text.delta" || event.type === "response.output_audio_transcript.delta")
          onDelta?.({ kind: "text", text: event.delta });
        else if (event.type === "response.done") resolve(event.response);
        else if (event.type === "error" && event.error.event_id !== HARMLESS) reject(new HostError(event.error));
      };
      const lose = (): void => reject(new Error("the connection closed"));
      if (!realtime.isOpen) return lose();
      realtime.on("event", hear).on("close", lose);
      signal.addEventListener("abort", lose);
      forget.push(
        () => realtime.off("event", hear).off("close", lose),
        () => signal.removeEventListener("abort", lose),
      );
      realtime.mirror.match(messages);
      void realtime.send({ type: "response.create", response: paramsOf(request) });
    });
    for (const item of response.output ?? []) {
      const part = partOf(item);
      if (item.id) realtime.mirror.note(item.id, part && { role: "assistant", content: [part] });
    }
    return replyOf(response);
  } catch (error) {
    await realtime.close();
    throw error;
  } finally {
    for (const step of forget) step();
  }
}
