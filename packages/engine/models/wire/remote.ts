import { say } from "../../../core/schema/messages.ts";
import { failure } from "../../../core/values/errors.ts";
import type { JsonObject } from "../../../core/values/json.ts";
import type { ModelProfile } from "../../host/config.ts";
import type { ModelOutcome, ModelRequest } from "../../host/model.ts";
import { readChat } from "./chat-reply.ts";
import { chatBody } from "./chat-request.ts";
import type { Endpoint } from "./endpoint.ts";
import { classify } from "./failures.ts";
import { post } from "./post.ts";
import { readResponse } from "./responses-reply.ts";
import { responsesBody } from "./responses-request.ts";

export interface Target {
  endpoint: Endpoint;
  model: string;
  parameters: JsonObject;
  capabilities: ModelProfile["capabilities"];
}

const APIS = {
  responses: { path: "/responses", write: responsesBody, read: readResponse },
  chat: { path: "/chat/completions", write: chatBody, read: readChat },
};

export async function callRemote(target: Target, request: ModelRequest): Promise<ModelOutcome> {
  const { endpoint } = target;
  const { provider, quirks } = endpoint;
  if (quirks.maxTools !== undefined && (request.tools?.length ?? 0) > quirks.maxTools) {
    const message = `The provider "${provider}" takes at most ${quirks.maxTools} tools. List fewer in the step's tools.`;
    return { ok: false, error: failure("MODEL_UNSUPPORTED", message) };
  }
  const { path, write, read } = APIS[quirks.api];
  const { onDelta, signal } = request;
  try {
    const { max_output_tokens: usualCap, ...parameters } = target.parameters;
    const cap = outputCap(request.maxOutputTokens ?? (usualCap as number | undefined), target);
    const body = write({ ...target, parameters }, placeSchema(target, request));
    if (cap !== undefined) body[quirks.outputCap] = cap;
    const answer = await post(endpoint, path, body, signal);
    return { ok: true, reply: await read(answer, provider, onDelta) };
  } catch (error) {
    return classify(error, target);
  }
}

const outputCap = (wanted: number | undefined, { capabilities }: Target): number | undefined =>
  wanted === undefined ? capabilities?.maxOutputTokens : Math.min(wanted, capabilities?.maxOutputTokens ?? wanted);

function placeSchema({ endpoint, capabilities }: Target, request: ModelRequest): ModelRequest {
  const { outputSchema, messages } = request;
  if (!outputSchema) return request;
  // The parameter takes only a schema whose root is an object.
  const fits = outputSchema.type === "object" && capabilities?.structuredOutput !== false;
  const place = fits ? endpoint.quirks.schema : "prompt";
  if (place === "parameter") return request;
  const rule = `Your final answer must be JSON, with no other text, that fits this JSON Schema:\n${JSON.stringify(outputSchema)}`;
  // Some chat templates allow one system message only.
  const [first, ...rest] = messages;
  const instructed =
    first?.role === "system"
      ? [{ ...first, content: [...first.content, { type: "text" as const, text: `\n\n${rule}` }] }, ...rest]
      : [say("system", rule), ...messages];
  return { ...request, messages: instructed, outputSchema: place === "both" ? outputSchema : undefined };
}
