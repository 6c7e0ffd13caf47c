import { randomUUID } from "node:crypto";
import type { Message, Part as MessagePart } from "../../../core/schema/messages.ts";
import type { Content, LlmResponse, Part } from "../../../core/sessions/event-schema.ts";
import { responseOf } from "../../../core/sessions/events.ts";
import { isObject, type Json, type JsonObject, parseAnswer } from "../../../core/values/json.ts";
import type { Usage } from "../../../core/values/usage.ts";

function toPart(part: MessagePart): Part | undefined {
  switch (part.type) {
    case "text":
      return { text: part.text };
    case "json":
      return { text: JSON.stringify(part.value) };
    case "reasoning":
      return { text: part.text ?? "", thought: true };
    case "tool-call":
      return { functionCall: { id: part.call.id, name: part.call.name, args: part.call.input } };
    case "tool-result":
      return {
        functionResponse: { id: part.result.callId, name: part.result.name, response: responseOf(part.result) },
      };
    default: {
      const displayName = part.type === "file" ? part.name : undefined;
      return part.data === undefined
        ? { fileData: { fileUri: part.url ?? "", mimeType: part.mediaType, displayName } }
        : { inlineData: { data: part.data, mimeType: part.mediaType ?? "application/octet-stream", displayName } };
    }
  }
}

/** Providers want some opaque fields of a part back on later calls. They travel in `thoughtSignature`. */
function signatureOf(part: MessagePart): Part {
  const opaque = { providerOptions: part.providerOptions, encrypted: "encrypted" in part ? part.encrypted : undefined };
  if (!opaque.providerOptions && !opaque.encrypted) return {};
  return { thoughtSignature: SIGNED + JSON.stringify(opaque) };
}

const SIGNED = "stepwell:";

export const toContent = ({ role, content }: Message): Content => ({
  role: role === "assistant" ? "model" : "user",
  parts: content.map((part) => ({ ...toPart(part), ...signatureOf(part) })),
});

function fromPart({
  text,
  thought,
  inlineData,
  fileData,
  functionCall,
  functionResponse,
}: Part): MessagePart | undefined {
  if (functionCall) {
    const { id = `call_${randomUUID().slice(0, 23)}`, name = "", args = {} } = functionCall;
    return { type: "tool-call", call: { id, name, input: args as JsonObject } };
  }
  if (functionResponse) {
    const { id = "", name = "", response = {} } = functionResponse;
    return { type: "tool-result", result: { callId: id, name, output: response as Json } };
  }
  const media = inlineData ?? fileData;
  if (media) {
    const source = {
      mediaType: media.mimeType,
      ...(inlineData ? { data: inlineData.data } : { url: fileData?.fileUri }),
    };
    return media.mimeType?.startsWith("image/")
      ? { type: "image", ...source }
      : { type: "file", name: media.displayName, ...source };
  }
  if (thought) return { type: "reasoning", text };
  return text ? { type: "text", text } : undefined;
}

export const fromParts = (parts: Part[] = []): MessagePart[] =>
  parts.flatMap((part) => {
    const converted = fromPart(part);
    const opaque = part.thoughtSignature?.startsWith(SIGNED)
      ? parseAnswer(part.thoughtSignature.slice(SIGNED.length))
      : {};
    return converted ? [{ ...(isObject(opaque) && opaque), ...converted }] : [];
  });

/** Function responses become a message of their own, ahead of whatever else the content holds. */
export function toMessages({ role, parts }: Content): Message[] {
  const all = fromParts(parts);
  const messages: Message[] = [
    { role: "tool", content: all.filter((part) => part.type === "tool-result") },
    { role: role === "model" ? "assistant" : "user", content: all.filter((part) => part.type !== "tool-result") },
  ];
  return messages.filter((message) => message.content.length);
}

export const usageMetadataOf = (usage: Usage): LlmResponse["usageMetadata"] => ({
  promptTokenCount: usage.inputTokens,
  candidatesTokenCount: usage.outputTokens - (usage.reasoningTokens ?? 0),
  thoughtsTokenCount: usage.reasoningTokens,
  cachedContentTokenCount: usage.cachedInputTokens,
  totalTokenCount: usage.totalTokens,
});
