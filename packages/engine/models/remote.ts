import { say } from "../../core/schema/messages.ts";
import { failure } from "../../core/values/errors.ts";
import type { JsonObject } from "../../core/values/json.ts";
import { schemaText, wellFormed } from "../../core/values/whole.ts";
import type { ModelOutcome, ModelReply, ModelRequest } from "../host/model.ts";
import { speakChat, speakResponses } from "./openai/speak.ts";
import type { Speak, Target } from "./wire/endpoint.ts";
import { classify } from "./wire/failures.ts";
import { mendSchema } from "./wire/mend-schema.ts";
import { isToolImages } from "./wire/parts.ts";
import type { Quirks } from "./wire/quirks.ts";
import { checkWhole } from "./wire/reading.ts";
import { Refusals } from "./wire/refusals.ts";
import { streamThinkingApart, withThinkingApart } from "./wire/thinking.ts";

/** An SDK is loaded when its API is first called. */
const APIS: Record<Quirks["api"], Speak> = {
  chat: speakChat,
  responses: speakResponses,
  messages: async (...given) => (await import("./anthropic/messages.ts")).speakMessages(...given),
  converse: async (...given) => (await import("./bedrock/converse.ts")).speakConverse(...given),
};

/** The request with its output schema where this host can take it: in the parameter, in the prompt or in both. */
function placeSchema({ endpoint, capabilities }: Target, request: ModelRequest, isRefused: boolean): Shaped {
  const { outputSchema: given, messages, tools, forbidCalls } = request;
  if (!given) return request;
  const outputSchema = JSON.parse(schemaText(given)) as JsonObject;
  const { schema: usual, schemaWithTools } = endpoint.quirks;
  // The parameter takes only a schema whose root is an object.
  const fits =
    usual !== "prompt" && outputSchema.type === "object" && capabilities?.structuredOutput !== false && !isRefused;
  const clashes = fits && Boolean(tools?.length) && !(schemaWithTools && endpoint.isOwn);
  const unconstrained = clashes && !forbidCalls;
  const placed = {
    ...request,
    tools: clashes && forbidCalls && endpoint.quirks.api !== "messages" ? undefined : tools,
    outputSchema: fits && !unconstrained ? outputSchema : undefined,
    unconstrained,
  };
  if (placed.outputSchema && usual === "parameter") return placed;
  const rule = `Your final answer must be JSON, with no other text, that fits this JSON Schema:\n${JSON.stringify(outputSchema)}`;
  // Some chat templates allow one system message only.
  const [first, ...rest] = messages;
  const instructed =
    first?.role === "system"
      ? [{ ...first, content: [...first.content, { type: "text" as const, text: `\n\n${rule}` }] }, ...rest]
      : [say("system", rule), ...messages];
  return { ...placed, messages: instructed };
}

type Shaped = ModelRequest & Pick<ModelReply, "unconstrained">;

/** One try, without what the host has `refused`. */
async function send(target: Target, request: ModelRequest, refused: Set<string>): Promise<ModelReply> {
  const { endpoint, model } = target;
  const { quirks } = endpoint;
  const parameters = Object.fromEntries(Object.entries(target.parameters).filter(([name]) => !refused.has(name)));
  const renamed = refused.has("max_tokens") && {
    ...endpoint,
    quirks: { ...quirks, outputCap: "max_completion_tokens" as const },
  };
  const messages = refused.has("tool_images") ? request.messages.filter((one) => !isToolImages(one)) : request.messages;
  const stream = request.onDelta && streamThinkingApart(model, request.onDelta);
  const isRepair = request.isRepair && !refused.has("chat_format");
  const shaped = placeSchema(
    target,
    { ...request, messages, isRepair, onDelta: stream?.add },
    refused.has("response_format"),
  );

  const reply = await APIS[quirks.api]({ ...target, endpoint: renamed || endpoint, parameters }, shaped);
  stream?.end();
  reply.content = withThinkingApart(reply.content, target);
  checkWhole(reply);
  const omitted = [...(target.omitted ?? []), ...refused].filter(
    (name) => !/^(max_tokens|prompt_caching|chat_format)$/.test(name),
  );
  return { ...reply, ...(omitted.length > 0 && { omitted }), ...(shaped.unconstrained && { unconstrained: true }) };
}

export async function callRemote(given: Target, asked: ModelRequest): Promise<ModelOutcome> {
  const { provider, quirks, isOwn } = given.endpoint;
  if (quirks.maxTools !== undefined && (asked.tools?.length ?? 0) > quirks.maxTools) {
    const message = `The provider "${provider}" takes at most ${quirks.maxTools} tools. List fewer in the step's tools.`;
    return { ok: false, error: failure("MODEL_UNSUPPORTED", message) };
  }
  const { max_output_tokens: usualCap, prompt_caching: caches = true, ...parameters } = given.parameters;
  // Other hosts cache without being asked.
  if (caches && (quirks.api === "messages" || quirks.api === "converse")) parameters.prompt_caching = true;
  const target = { ...given, parameters };
  const most = given.capabilities?.maxOutputTokens;
  const wanted = asked.maxOutputTokens ?? (usualCap as number | undefined) ?? most;
  const request: ModelRequest = {
    ...asked,
    messages: wellFormed(asked.messages),
    tools: wellFormed(asked.tools?.map((tool) => ({ ...tool, inputSchema: mendSchema(tool.inputSchema) }))),
    maxOutputTokens: wanted && Math.min(wanted, most ?? wanted),
  };
  const refusals = new Refusals(target, {
    ...parameters,
    chat_format:
      (quirks.api === "responses" && !isOwn && request.isRepair && request.outputSchema && true) || undefined,
    response_format: request.outputSchema,
    max_tokens: (quirks.api === "chat" && quirks.outputCap === "max_tokens" && wanted !== undefined) || undefined,
    tool_images: request.messages.some(isToolImages) || undefined,
  });
  for (;;) {
    try {
      const reply = await send(target, request, refusals.names);
      refusals.remember();
      return { ok: true, reply };
    } catch (error) {
      if (!refusals.add(error)) return classify(error, target);
    }
  }
}
