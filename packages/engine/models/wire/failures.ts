import { APIConnectionError, APIError } from "openai/core/error";
import { failureOf, messageOf, StepwellError } from "../../../core/values/errors.ts";
import type { ModelOutcome } from "../../host/model.ts";
import { redact } from "../../host/redact.ts";
import { retryAfterMs } from "../../host/retry-after.ts";
import type { Target } from "./remote.ts";

/** An error that a host reports inside a 200 response. */
export const reportedError = (error: unknown): APIError =>
  new APIError(
    undefined,
    typeof error === "object" && error ? error : { message: String(error) },
    undefined,
    undefined,
  );

const BILLING = /insufficient_quota|credit_balance_exhausted|(usage|spend)_limit_exceeded|billing/;
const OVERFLOW =
  /context_length_exceeded|context (length|window|size)|prompt is too long|maximum prompt length|input token count|too many tokens|reduce the length/i;

type Verdict = [code: string, retryable: boolean, fix: string];

function judge({ status, type, code, message }: APIError): Verdict {
  const label = `${type} ${code}`;
  if (status === 402 || BILLING.test(label))
    return ["MODEL_BILLING", false, "Add credit or raise the limit with the provider, then resume the run."];
  if (status === 429 || /rate_limit|slow_down/.test(label)) {
    // Groq answers 413 when one request alone is over the limit for a minute. No wait helps then.
    if (status !== 413) return ["MODEL_RATE_LIMITED", true, "Try again later."];
  }
  if (status === 401 || status === 403) return ["MODEL_UNAUTHORIZED", false, "Check the API key and what it may use."];
  if (status === 413 || OVERFLOW.test(`${code} ${message}`))
    return ["MODEL_CONTEXT_OVERFLOW", false, "Shorten the input, or choose a model with a longer context."];
  if (status === 404) return ["MODEL_NOT_FOUND", false, "Check the model's name and the provider's baseURL."];
  // With tool_use_failed the model wrote a call that the host could not parse. Another sample may do.
  const isPassing = status === undefined ? !/invalid/.test(label) : status >= 500 || status === 408 || status === 409;
  if (isPassing || code === "tool_use_failed") return ["MODEL_UNAVAILABLE", true, "Try again later."];
  return ["MODEL_REQUEST_REFUSED", false, "Change the step or the model's options."];
}

export function classify(error: unknown, { endpoint, model }: Target): ModelOutcome {
  const root = rootCause(error);
  if (root instanceof StepwellError) return { ok: false, error: failureOf(root) };
  const name = `${endpoint.provider}/${model}`;
  const say = (text: string): string => redact(text, endpoint.secrets).replace(/[.\s]+$/, "");
  if (error instanceof APIError && !(error instanceof APIConnectionError)) {
    const [code, retryable, usualFix] = judge(error);
    const isKeyless = code === "MODEL_UNAUTHORIZED" && !endpoint.secrets.length;
    const fix = isKeyless ? `No key was sent. Name one in providers.${endpoint.provider}.apiKey.` : usualFix;
    const { status, headers } = error;
    // A refusal of the key quotes parts of it, which `redact` would not recognise.
    const message = `${name} answered: ${status === 401 ? "401, the API key was refused" : say(error.message)}. ${fix}`;
    const wait = retryable ? retryAfterMs((header) => headers?.get(header), Date.now()) : undefined;
    return {
      ok: false,
      error: { code, message, retryable, ...(status !== undefined && { details: { status } }) },
      ...(wait !== undefined && { retryAfterMs: wait }),
    };
  }
  const cause = say(messageOf(root));
  const [code, message] =
    error instanceof APIConnectionError
      ? ["MODEL_UNREACHABLE", `${name} could not be reached (${cause}). Check the provider's baseURL and the network.`]
      : ["MODEL_REPLY_INCOMPLETE", `${name} did not send a whole reply (${cause}). Try again.`];
  return { ok: false, error: { code, message, retryable: true } };
}

function rootCause(error: unknown): unknown {
  const inner = error instanceof AggregateError ? error.errors[0] : error instanceof Error ? error.cause : undefined;
  return inner ? rootCause(inner) : error;
}
