import type { ContentBlock, ConverseCommandInput, DocumentFormat, ImageFormat } from "@aws-sdk/client-bedrock-runtime";
import type { Part } from "../../../core/schema/messages.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import { isObject } from "../../../core/values/json.ts";
import type { ModelRequest } from "../../host/model.ts";
import type { Target } from "../wire/endpoint.ts";
import type { Media } from "../wire/parts.ts";
import { camelCase, opaqueOf, readable, resultText } from "../wire/parts.ts";
import { inlineData, plainId, systemOf, turnsOf, willGoOn } from "../wire/turns.ts";

const CACHE_POINT = { cachePoint: { type: "default" as const } };

function mediaBlock(part: Media, serial: number): ContentBlock {
  const inline = inlineData(part);
  if (!inline)
    throw new StepwellError("invalid", "MODEL_UNSUPPORTED", "Bedrock fetches no URL. Give the media as data.");
  const source = { bytes: Buffer.from(inline.data, "base64") };
  const kind = inline.mediaType.split("/")[1];
  if (part.type === "image") return { image: { format: kind as ImageFormat, source } };
  const format = (/\.(\w+)$/.exec(part.name ?? "")?.[1]?.toLowerCase() ?? kind) as DocumentFormat;
  // A document's name takes few characters, and must differ from the others'.
  return { document: { format, name: `Document ${serial}`, source } };
}

function blocksOf(part: Part, provider: string, hasTools: boolean, serial: number): ContentBlock[] {
  const text = readable(part);
  if (text !== undefined) return [{ text }];
  switch (part.type) {
    case "reasoning": {
      const { signature, redacted } = opaqueOf(part, provider);
      if (redacted) return [{ reasoningContent: { redactedContent: Buffer.from(String(redacted), "base64") } }];
      return signature
        ? [{ reasoningContent: { reasoningText: { text: part.text ?? "", signature: String(signature) } } }]
        : [];
    }
    // A request that offers no tools may not hold calls, so then they are told as text.
    case "tool-call": {
      const { id, name, input } = part.call;
      if (!hasTools) return [{ text: `[I called ${name} with ${JSON.stringify(input)}]` }];
      return [{ toolUse: { toolUseId: plainId(id), name, input: input as Record<string, null> } }];
    }
    case "tool-result": {
      const said = resultText(part.result).trim() || '""';
      if (!hasTools) return [{ text: `[${part.result.name} gave ${said}]` }];
      return [{ toolResult: { toolUseId: plainId(part.result.callId), content: [{ text: said }] } }];
    }
    case "image":
    case "file":
      return [mediaBlock(part, serial)];
    default:
      return [];
  }
}

/** The request's own fields that a profile may set. Any other option is the model's, and goes to it as it is. */
const OWN_FIELDS = ["guardrail_config", "performance_config", "service_tier", "request_metadata"];

export function converseInput({ endpoint, model, parameters }: Target, request: ModelRequest): ConverseCommandInput {
  const { temperature, top_p: topP, stop, reasoning_effort: effort, prompt_caching, ...rest } = parameters;
  const { additional_model_request_fields: additional, ...others } = rest;
  const tools = request.forbidCalls ? [] : (request.tools ?? []);
  const system = systemOf(request.messages);
  let serial = 0;
  const messages = turnsOf(request.messages, (part) => blocksOf(part, endpoint.provider, tools.length > 0, ++serial));
  const caches = prompt_caching && /claude|nova/.test(model);
  // Nova takes no cache point after a tool's result.
  if (caches && model.includes("claude") && willGoOn(request))
    messages.findLast(({ role }) => role === "user")?.content.push(CACHE_POINT);

  const entries = Object.entries(others);
  const own = entries.flatMap(([name, value]) => (OWN_FIELDS.includes(name) ? [[camelCase(name), value]] : []));
  const models = {
    ...Object.fromEntries(entries.filter(([name]) => !OWN_FIELDS.includes(name))),
    ...(isObject(additional) && additional),
  };
  const offers = tools.map(({ name, description, inputSchema: json }) => ({
    toolSpec: { name, description: description || undefined, inputSchema: { json } },
  }));
  return {
    ...Object.fromEntries(own),
    modelId: model,
    messages,
    system: system ? [{ text: system }, ...(caches ? [CACHE_POINT] : [])] : undefined,
    inferenceConfig: { maxTokens: request.maxOutputTokens, temperature, topP, stopSequences: stop && [stop].flat() },
    toolConfig: offers.length ? { tools: offers } : undefined,
    outputConfig: effort && { effort },
    additionalModelRequestFields: Object.keys(models).length ? models : undefined,
  };
}
