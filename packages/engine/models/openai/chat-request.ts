import { type Message, type Part, textOf } from "../../../core/schema/messages.ts";
import type { JsonObject } from "../../../core/values/json.ts";
import type { ModelRequest } from "../../host/model.ts";
import type { Endpoint, Target } from "../wire/endpoint.ts";
import { fileName, mediaUrl, opaqueOf, readable, resultText } from "../wire/parts.ts";
import { allowsStrict } from "../wire/strict.ts";

export function chatBody({ endpoint, model, parameters }: Target, request: ModelRequest): JsonObject {
  const { omit } = endpoint.quirks;
  const { reasoning_summary: _, parallel_tool_calls, ...rest } = parameters;
  const { tools, forbidCalls, outputSchema: schema } = request;
  const messages = request.messages.flatMap((message) => chatMessages(message, endpoint));
  const body: JsonObject = { ...rest, model, messages };
  // Where tool_choice means nothing, only withholding the tools stops calls.
  if (tools?.length && !(forbidCalls && omit.includes("tool_choice"))) {
    body.tools = tools.map(({ name, description, inputSchema }) => ({
      type: "function",
      function: { name, description, parameters: inputSchema },
    }));
    body.parallel_tool_calls = parallel_tool_calls;
    if (forbidCalls) body.tool_choice = "none";
  }
  if (schema)
    body.response_format = {
      type: "json_schema",
      json_schema: { name: "output", schema, strict: allowsStrict(schema) },
    };
  if (request.onDelta) {
    body.stream = true;
    if (endpoint.includeUsage && !omit.includes("stream_options")) body.stream_options = { include_usage: true };
  }
  return body;
}

function chatMessages({ role, content }: Message, endpoint: Endpoint): JsonObject[] {
  if (role === "system") return [{ role, content: textOf(content) }];
  const results = content.flatMap((part) =>
    part.type === "tool-result"
      ? { role: "tool", tool_call_id: part.result.callId, content: resultText(part.result) }
      : [],
  );
  if (role === "assistant") return [assistantMessage(content, endpoint), ...results];
  const parts = content.flatMap(userPart);
  if (!parts.length) return results;
  // Plain text is the one form of content that every host takes.
  const isText = content.every(({ type }) => type === "text" || type === "json");
  return [...results, { role: "user", content: isText ? textOf(content) : parts }];
}

function userPart(part: Part): JsonObject[] {
  const text = readable(part);
  if (text !== undefined) return [{ type: "text", text }];
  if (part.type === "image") return [{ type: "image_url", image_url: { url: mediaUrl(part) } }];
  if (part.type !== "file") return [];
  return [{ type: "file", file: { filename: fileName(part), file_data: mediaUrl(part) } }];
}

/** What Gemini documents for a call that another model has made. */
const UNSIGNED = { google: { thought_signature: "skip_thought_signature_validator" } };

function assistantMessage(content: Part[], { provider, quirks }: Endpoint): JsonObject {
  let thought = "";
  const message: JsonObject = { role: "assistant" };
  const calls: JsonObject[] = [];
  for (const part of content) {
    if (part.type === "reasoning") {
      // By name, since a manifest can write these too. Groq refuses its own `reasoning` field when it comes back.
      const { textField, reasoning_details, thinking_blocks, extra_content, tags } = opaqueOf(part, provider);
      if (Array.isArray(tags)) thought = `${tags[0]}${part.text}${tags[1]}`;
      else Object.assign(message, { reasoning_details, thinking_blocks, extra_content });
      if (textField === "reasoning_content") message.reasoning_content = part.text;
    } else if (part.type === "tool-call") {
      const { id, name, input } = part.call;
      const called = { name, arguments: JSON.stringify(input) };
      calls.push({ ...opaqueOf(part, provider), id, type: "function", function: called });
    }
  }
  const text = textOf(content);
  if (!calls[0]) return { ...message, content: text };
  if (quirks.signsCalls) calls[0].extra_content ??= UNSIGNED;
  // A model that thinks in tags needs that thinking to go on from its calls.
  return { ...message, content: thought + text || null, tool_calls: calls };
}
