import { type Message, type Part, textOf } from "../../../core/schema/messages.ts";
import { isObject, type Json, type JsonObject } from "../../../core/values/json.ts";
import type { ModelRequest } from "../../host/model.ts";
import type { Target } from "../wire/endpoint.ts";
import { fileName, mediaUrl, opaqueOf, readable, resultText } from "../wire/parts.ts";
import { allowsStrict } from "../wire/strict.ts";

export function responsesBody({ endpoint, model, parameters }: Target, request: ModelRequest): JsonObject {
  const { reasoning_effort: effort, reasoning_summary: summary, verbosity, ...rest } = parameters;
  const { tools, outputSchema: schema } = request;
  const input = request.messages.flatMap((message) => itemsOf(message, endpoint.provider));
  const format = schema && { type: "json_schema", name: "output", schema, strict: allowsStrict(schema) };
  const body: JsonObject = {
    ...rest,
    model,
    input,
    store: false,
    reasoning: extend(rest.reasoning, { effort, summary }),
    text: extend(rest.text, { verbosity, format }),
  };
  // llama.cpp ignores `text.format`, and obeys the parameter of Chat Completions.
  if (schema && request.isRepair && !endpoint.isOwn)
    body.response_format = { type: "json_schema", json_schema: { name: "output", schema } };
  if (tools?.length) {
    // Left unset, `strict` is tried, and optional arguments become required.
    body.tools = tools.map(({ name, description, inputSchema }) => ({
      type: "function",
      name,
      description,
      parameters: inputSchema,
      strict: allowsStrict(inputSchema),
    }));
    if (request.forbidCalls) body.tool_choice = "none";
  }
  if (request.onDelta) body.stream = true;
  return body;
}

function extend(base: Json | undefined, fields: JsonObject): Json | undefined {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return given.length ? { ...(isObject(base) && base), ...Object.fromEntries(given) } : base;
}

function itemsOf({ role, content }: Message, provider: string): JsonObject[] {
  if (role === "system") return [{ role, content: textOf(content) }];
  const results = content.flatMap((part) =>
    part.type === "tool-result"
      ? { type: "function_call_output", call_id: part.result.callId, output: resultText(part.result) }
      : [],
  );
  if (role === "assistant") return [...assistantItems(content, provider), ...results];
  const parts = content.flatMap(userPart);
  return parts.length ? [...results, { role: "user", content: parts }] : results;
}

function userPart(part: Part): JsonObject[] {
  const text = readable(part);
  if (text !== undefined) return [{ type: "input_text", text }];
  if (part.type === "image") return [{ type: "input_image", image_url: mediaUrl(part), detail: "auto" }];
  if (part.type !== "file") return [];
  if (part.url && !part.url.startsWith("data:")) return [{ type: "input_file", file_url: part.url }];
  return [{ type: "input_file", filename: fileName(part), file_data: mediaUrl(part) }];
}

/**
 * Nothing is stored at the host, so reasoning goes back only with its encrypted content and the item that followed it.
 * The API ties an item's id to the reasoning before it, so ids go back only when that reasoning does.
 */
function assistantItems(content: Part[], provider: string): JsonObject[] {
  const isCommentary = (part: Part): boolean => opaqueOf(part, provider).phase === "commentary";
  const thoughts = content.filter((part) => part.type === "reasoning" && !isCommentary(part));
  const isReplayable =
    thoughts.length > 0 &&
    thoughts.every((part) => opaqueOf(part, provider).encrypted_content) &&
    content.at(-1) !== thoughts.at(-1);
  return content.flatMap((part): JsonObject[] => {
    const { id, ...opaque } = opaqueOf(part, provider);
    const native = isReplayable ? { ...opaque, id } : opaque;
    if (thoughts.includes(part)) return isReplayable ? [{ summary: [], ...native, type: "reasoning" }] : [];
    if (part.type === "tool-call") {
      const { id: call_id, name, input } = part.call;
      return [{ ...native, type: "function_call", call_id, name, arguments: JSON.stringify(input) }];
    }
    const text = part.type === "reasoning" ? part.text : readable(part);
    if (!text) return [];
    if (!isReplayable || !id) return [{ type: "message", role: "assistant", content: text, phase: opaque.phase }];
    return [
      { ...native, type: "message", role: "assistant", content: [{ type: "output_text", text, annotations: [] }] },
    ];
  });
}
