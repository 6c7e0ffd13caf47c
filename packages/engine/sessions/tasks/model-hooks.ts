import { callsOf, say, textOf } from "../../../core/schema/messages.ts";
import type { LlmResponse } from "../../../core/sessions/event-schema.ts";
import { partsOf } from "../../../core/sessions/events.ts";
import { failure, failureOf, StepwellError } from "../../../core/values/errors.ts";
import type { Delta, Model, ModelOutcome, ModelReply, ModelRequest } from "../../host/model.ts";
import { stackOf } from "../../net/stack.ts";
import { fromParts, toContent, toMessages, usageMetadataOf } from "../agents/contents.ts";
import { firstAnswer, implementsHook, type LlmRequest } from "../agents/plugin.ts";
import { checkDraft, createEvent } from "../store/drafts.ts";
import type { ActiveAgent } from "./active-agent.ts";

/** `response` is set when a hook gave or changed the reply, and `free` when no model did any work. */
export type Hooked = { outcome: ModelOutcome; response?: LlmResponse; free?: boolean };

const NO_USAGE = { usage: { inputTokens: 0, outputTokens: 0, totalTokens: 0 } };

const FINISH_REASONS = { stop: "STOP", "tool-calls": "STOP", length: "MAX_TOKENS" };

export const responseOf = ({
  content,
  finishReason,
  usage,
}: Pick<ModelReply, "content" | "usage"> & { finishReason: string }): LlmResponse => ({
  content: toContent({ role: "assistant", content }),
  finishReason: FINISH_REASONS[finishReason as keyof typeof FINISH_REASONS] ?? "SAFETY",
  usageMetadata: usage && usageMetadataOf(usage),
});

function outcomeOf(given: LlmResponse, { usage, omitted, unconstrained }: Partial<ModelReply>): ModelOutcome {
  const response = checkDraft(given);
  if (response.errorCode)
    return { ok: false, error: failure(response.errorCode, response.errorMessage ?? "A hook ended the call.") };
  const content = fromParts(response.content?.parts);
  const finishReason = callsOf(content).length ? "tool-calls" : "stop";
  return { ok: true, reply: { content, finishReason, usage, omitted, unconstrained } };
}

function llmRequestOf({ model }: Model, { messages, tools = [], maxOutputTokens }: ModelRequest): LlmRequest {
  const system = messages.filter(({ role }) => role === "system").map(({ content }) => textOf(content));
  return structuredClone({
    model,
    contents: messages.filter(({ role }) => role !== "system").map(toContent),
    config: { systemInstruction: system.join("\n\n") || undefined, maxOutputTokens },
    toolsDict: Object.fromEntries(tools.map(({ name, description }) => [name, { name, description }])),
  });
}

/** Hooks change a request in place. */
function requestAfter(edited: LlmRequest, model: Model, request: ModelRequest): ModelRequest {
  const { systemInstruction, maxOutputTokens, ...rest } = edited.config;
  const [other] = edited.model === model.model ? Object.keys(rest) : ["model"];
  if (other)
    throw new StepwellError(
      "invalid",
      "OPTION_UNSUPPORTED",
      `A hook cannot change the request's "${other}". Set it on the agent.`,
    );
  const tools = request.tools?.filter(({ name }) => Object.hasOwn(edited.toolsDict, name));
  const messages = [
    ...(systemInstruction ? [say("system", systemInstruction)] : []),
    ...edited.contents.flatMap(toMessages),
  ];
  return { ...request, messages, maxOutputTokens, tools: tools?.length ? tools : undefined };
}

async function afterModel({ plugins, context, own }: ActiveAgent, llmResponse: LlmResponse): Promise<LlmResponse> {
  const answer = await firstAnswer(plugins, "afterModelCallback", { callbackContext: context, llmResponse });
  return answer ?? (await own<LlmResponse>("afterModelCallback", { context, response: llmResponse })) ?? llmResponse;
}

/** A hook that hides something in a reply must get to hide it in the partial events too. */
async function screenDelta(active: ActiveAgent, { kind, text }: Delta, pass: (delta: Delta) => void): Promise<void> {
  const { invocationContext, invocationId, agentName: author } = active.context;
  const parts = [kind === "reasoning" ? { text, thought: true } : { text }];
  const response = await afterModel(active, { content: { role: "model", parts }, partial: true });
  const event = createEvent({ ...response, partial: true, invocationId, author });
  for (const part of partsOf(
    (await firstAnswer(active.plugins, "onEventCallback", { invocationContext, event })) ?? event,
  )) {
    if (part.text) pass({ kind: part.thought ? "reasoning" : "text", text: part.text });
  }
}

async function callScreened(active: ActiveAgent, model: Model, request: ModelRequest): Promise<ModelOutcome> {
  const { onDelta: pass } = request;
  let screening = Promise.resolve();
  const onDelta = (delta: Delta): void => {
    screening = screening.then(() => pass && screenDelta(active, delta, pass));
    // It is awaited below, once the call is over.
    screening.catch(() => {});
  };
  const outcome = await model.call({ ...request, onDelta: pass && onDelta });
  await screening;
  return outcome;
}

async function callHooked(
  active: ActiveAgent,
  model: Model,
  request: ModelRequest,
  limit: () => ModelOutcome | undefined,
): Promise<Hooked> {
  const { plugins, context, own } = active;
  const llmRequest = llmRequestOf(model, request);
  const unedited = JSON.stringify(llmRequest);
  const params = { callbackContext: context, llmRequest };
  const early =
    (await firstAnswer(plugins, "beforeModelCallback", params)) ??
    (await own<LlmResponse>("beforeModelCallback", { context, request: llmRequest }));
  if (early) return { outcome: outcomeOf(early, NO_USAGE), response: early, free: true };

  const sent = JSON.stringify(llmRequest) === unedited ? request : requestAfter(llmRequest, model, request);
  const refused = limit();
  if (refused) return { outcome: refused };
  const outcome = await callScreened(active, model, sent);
  if (!outcome.ok) {
    const error = Object.assign(new Error(outcome.error.message), { code: outcome.error.code });
    const fallback = request.signal.aborted
      ? undefined
      : await firstAnswer(plugins, "onModelErrorCallback", { ...params, error });
    return fallback ? { outcome: outcomeOf(fallback, NO_USAGE), response: fallback, free: true } : { outcome };
  }
  const response = await afterModel(active, structuredClone(responseOf(outcome.reply)));
  const same = JSON.stringify(response) === JSON.stringify(responseOf(outcome.reply));
  return same ? { outcome } : { outcome: outcomeOf(response, outcome.reply), response };
}

const MODEL_HOOKS = ["beforeModelCallback", "afterModelCallback", "onModelErrorCallback", "onEventCallback"] as const;

/** Never throws. `limit` may refuse the call, once no hook has answered in the model's place. */
export async function callWithHooks(
  active: ActiveAgent,
  model: Model,
  request: ModelRequest,
  limit: () => ModelOutcome | undefined,
): Promise<Hooked> {
  const own: readonly string[] = active.placed?.agent.functions ?? [];
  if (!MODEL_HOOKS.some((hook) => own.includes(hook) || implementsHook(active.plugins, hook))) {
    return { outcome: limit() ?? (await model.call(request)) };
  }
  return callHooked(active, model, request, limit).catch((error: unknown) => ({
    outcome: { ok: false, error: failureOf(error), stack: stackOf(error) },
  }));
}
