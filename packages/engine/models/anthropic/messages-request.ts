import type { Part } from "../../../core/schema/messages.ts";
import type { JsonObject } from "../../../core/values/json.ts";
import { isObject } from "../../../core/values/json.ts";
import type { ModelRequest } from "../../host/model.ts";
import type { Target } from "../wire/endpoint.ts";
import { opaqueOf, readable, resultText } from "../wire/parts.ts";
import { allowsStrict } from "../wire/strict.ts";
import { inlineData, plainId, systemOf, turnsOf, willGoOn } from "../wire/turns.ts";

/** The API demands a cap. Every model that it serves takes this one. */
const DEFAULT_MAX_TOKENS = 32_000;

const CACHED = { cache_control: { type: "ephemeral" } };

function blocksOf(part: Part, provider: string): JsonObject[] {
  const text = readable(part);
  if (text !== undefined) return [{ type: "text", text }];
  switch (part.type) {
    case "reasoning": {
      const { signature, redacted } = opaqueOf(part, provider);
      if (redacted) return [{ type: "redacted_thinking", data: redacted }];
      return signature ? [{ type: "thinking", thinking: part.text ?? "", signature }] : [];
    }
    case "tool-call":
      return [{ type: "tool_use", id: plainId(part.call.id), name: part.call.name, input: part.call.input }];
    case "tool-result": {
      const { result } = part;
      const content = resultText(result) || undefined;
      return [{ type: "tool_result", tool_use_id: plainId(result.callId), content, is_error: result.error && true }];
    }
    case "image":
    case "file": {
      const inline = inlineData(part);
      const source = inline
        ? { type: "base64", media_type: inline.mediaType, data: inline.data }
        : { type: "url", url: part.url };
      return [{ type: part.type === "image" ? "image" : "document", source }];
    }
    default:
      return [];
  }
}

/** Of what OpenAI's strict mode takes, this API does not take bounds, or a schema that refers to itself. */
const takesSchema = (schema: JsonObject): boolean =>
  allowsStrict(schema) && !/"(\w*(m|M)(in|ax)imum|multipleOf|m(in|ax)Items|\$ref)":/.test(JSON.stringify(schema));

export function messagesBody({ endpoint, model, parameters }: Target, request: ModelRequest): JsonObject {
  const { stop, user, reasoning_effort: asked, parallel_tool_calls, prompt_caching, ...rest } = parameters;
  const { tools, forbidCalls, outputSchema: schema, maxOutputTokens: cap = DEFAULT_MAX_TOKENS } = request;
  const system = systemOf(request.messages);
  const messages = turnsOf(request.messages, (part) => blocksOf(part, endpoint.provider));
  const last = messages.findLast(({ role }) => role === "user")?.content.at(-1);
  if (prompt_caching && last && willGoOn(request)) Object.assign(last, CACHED);

  const effort = asked === "none" ? undefined : asked === "minimal" ? "low" : asked;
  const format = schema && takesSchema(schema) ? { type: "json_schema", schema } : undefined;
  const budget = isObject(rest.thinking) ? Number(rest.thinking.budget_tokens) : 0;
  const body: JsonObject = {
    ...(effort && { thinking: { type: "adaptive", display: "summarized" } }),
    ...(user && { metadata: { user_id: user } }),
    ...rest,
    model,
    messages,
    // The cap counts the thinking too, and must be above its budget.
    max_tokens: budget >= cap ? cap + budget : cap,
    system: system ? [{ type: "text", text: system, ...(prompt_caching && CACHED) }] : undefined,
    stop_sequences: stop === undefined ? undefined : [stop].flat(),
    stream: request.onDelta && true,
  };
  if (effort || format)
    body.output_config = { ...(isObject(rest.output_config) && rest.output_config), ...(effort && { effort }), format };
  if (tools?.length) {
    body.tools = tools.map(({ name, description, inputSchema }) => ({ name, description, input_schema: inputSchema }));
    if (forbidCalls) body.tool_choice = { type: "none" };
    else if (parallel_tool_calls === false) body.tool_choice = { type: "auto", disable_parallel_tool_use: true };
  }
  return body;
}
