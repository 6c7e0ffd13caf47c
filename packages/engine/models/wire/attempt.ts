import { randomUUID } from "node:crypto";
import { callsOf, type Part, textOf } from "../../../core/schema/messages.ts";
import { suggest } from "../../../core/schema/parse.ts";
import { type Failure, failure, messageOf } from "../../../core/values/errors.ts";
import type { Model, ModelOutcome, ModelReply, ModelRequest } from "../../host/model.ts";
import { stackOf } from "../../net/stack.ts";

const FINISH_REASONS = ["stop", "tool-calls", "length", "refusal", "content-filter"];

/** Holds any provider, a user's own included, to what `Model.call` promises. */
export async function attempt(
  model: Model,
  invoke: (request: ModelRequest) => Promise<ModelOutcome>,
  request: ModelRequest,
): Promise<ModelOutcome> {
  const { signal, onDelta } = request;
  const lacking = missingCapability(model, request);
  if (lacking) return { ok: false, error: lacking };
  if (signal.aborted) return stopped(model, signal);

  const streams = model.capabilities.streaming !== false;
  let onAbort = (): void => {};
  try {
    const outcome = await new Promise<ModelOutcome>((resolve, reject) => {
      // The abort settles this first, so whatever a provider makes of a broken-off reply is never seen.
      onAbort = () => resolve(stopped(model, signal));
      signal.addEventListener("abort", onAbort);
      Promise.resolve(invoke(streams ? request : { ...request, onDelta: undefined })).then(resolve, reject);
    });
    if (!outcome.ok) return outcome;
    const { finishReason } = outcome.reply;
    if (!FINISH_REASONS.includes(finishReason))
      throw new Error(`its finishReason is ${JSON.stringify(finishReason)}. ${suggest("", FINISH_REASONS)}`);
    const text = streams ? "" : textOf(outcome.reply.content);
    if (text) onDelta?.({ kind: "text", text });
    return { ok: true, reply: settleCalls(outcome.reply, request) };
  } catch (error) {
    return {
      ok: false,
      error: failure("MODEL_FAILED", `The provider "${model.provider}" failed: ${messageOf(error)}`),
      stack: stackOf(error),
    };
  } finally {
    signal.removeEventListener("abort", onAbort);
  }
}

function stopped({ provider, model }: Model, signal: AbortSignal): ModelOutcome {
  const [code, message] =
    signal.reason?.name === "TimeoutError"
      ? ["MODEL_TIMEOUT", `${provider}/${model} did not finish in time. Raise limits.providerTimeoutMs.`]
      : ["MODEL_ABORTED", `The call to ${provider}/${model} was stopped before it finished.`];
  return { ok: false, error: { code, message, retryable: true } };
}

function missingCapability({ provider, model, capabilities }: Model, request: ModelRequest): Failure | undefined {
  const lacks = (what: string, field: string): Failure =>
    failure(
      "MODEL_UNSUPPORTED",
      `${provider}/${model} takes no ${what}, says capabilities.${field} in its profile. Choose another model.`,
    );
  if (capabilities.tools === false && request.tools?.length) return lacks("tools", "tools");
  const hasImage = (): boolean => request.messages.some(({ content }) => content.some(({ type }) => type === "image"));
  return capabilities.imageInput === false && hasImage() ? lacks("images", "imageInput") : undefined;
}

export const newCallId = (): string => `call_${randomUUID().replaceAll("-", "").slice(0, 24)}`;

/** Hosts send empty and repeated call ids, and finish reasons that disagree with the calls. The calls decide. */
function settleCalls(reply: ModelReply, request: ModelRequest): ModelReply {
  const { content, finishReason, malformed: _, ...rest } = reply;
  const others = content.filter(({ type }) => type !== "tool-call");
  const isWhole = finishReason === "stop" || finishReason === "tool-calls";
  if (!isWhole || others.length === content.length)
    return { content: others, finishReason: isWhole ? "stop" : finishReason, ...rest };

  const used = new Set(request.messages.flatMap((message) => callsOf(message.content).map(({ id }) => id)));
  const malformed: [string, string][] = [];
  const renamed = content.map((part): Part => {
    if (part.type !== "tool-call") return part;
    const id = part.call.id && !used.has(part.call.id) ? part.call.id : newCallId();
    used.add(id);
    const problem = reply.malformed?.[part.call.id];
    if (typeof problem === "string") malformed.push([id, problem]);
    return { ...part, call: { ...part.call, id } };
  });
  return {
    content: renamed,
    finishReason: "tool-calls",
    ...(malformed.length > 0 && { malformed: Object.fromEntries(malformed) }),
    ...rest,
  };
}
