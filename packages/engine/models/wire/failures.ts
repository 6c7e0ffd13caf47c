import { failureOf, messageOf, StepwellError } from "../../../core/values/errors.ts";
import type { Json, JsonObject } from "../../../core/values/json.ts";
import { asText, isObject } from "../../../core/values/json.ts";
import type { ModelOutcome } from "../../host/model.ts";
import { redact } from "../../net/redact.ts";
import { retryAfterMs } from "../../net/retry-after.ts";
import type { Endpoint, Target } from "./endpoint.ts";
/** An error that a host has answered with. One that it reports inside a 200 has no status of its own. */
export class HostError extends Error {
  readonly status: number | undefined;
  /** Its type and its code. */
  readonly label: string;
  readonly body: JsonObject;
  readonly header: (name: string) => string | null | undefined;

  constructor(reported: unknown, status?: number, header: HostError["header"] = () => undefined) {
    // Gemini wraps the body in a list, and other hosts put the error's fields at the top.
    const [outer] = [reported].flat();
    const error = (isObject(outer) && outer.error) || outer;
    const body = isObject(error) ? error : { message: error as Json };
    const said = asText(body.message ?? (isObject(error) ? error : undefined)) || "with no message";
    // A gateway such as OpenRouter gives the status of the host behind it as the code.
    const code = typeof body.code === "number" && body.code >= 400 && body.code < 600 ? body.code : undefined;
    const behind = isObject(body.metadata) ? asText(body.metadata.raw) : "";
    super([status ?? code, said, behind].filter(Boolean).join(" "));
    this.status = status ?? code;
    this.label = `${body.type} ${body.code}`;
    this.body = body;
    this.header = header;
  }
}

/** No answer came at all. */
export class Unreachable extends Error {
  constructor(cause: unknown) {
    super("The host could not be reached.", { cause });
  }
}

/** A reply that cannot be understood. The message shows how it starts. */
export class Unreadable extends Error {
  readonly reply: string;

  constructor(why: string, reply: unknown) {
    super(why);
    this.reply = asText(reply as Json);
  }
}

const SHOWN_OF_REPLY = 200;

const BILLING_LABEL = /insufficient_quota|credit_balance_exhausted|(usage|spend)_limit_exceeded|billing/;
/** Gemini's message for a plain rate limit speaks of billing too, so these are narrow. */
const BILLING_MESSAGE =
  /credit balance is too low|API usage limits|all available credits|spending limit|insufficient (balance|credits)|credits are depleted/i;
/** Gemini and xAI answer a bad key with a 400. */
const BAD_KEY = /API key (is )?(not valid|expired)|(incorrect|invalid|valid) API key/i;
const OVERFLOW =
  /context[ _](length|window|size|limit)|(prompt|input) is too (long|large)|maximum (prompt|model) length|input token count|too many (input )?tokens|reduce the length/i;

type Verdict = [code: string, retryable: boolean, fix: string];

function judge({ status, label, message }: HostError): Verdict {
  if (status === 402 || BILLING_LABEL.test(label) || BILLING_MESSAGE.test(message))
    return ["MODEL_BILLING", false, "Add credit or raise the limit with the provider, then resume the run."];
  if (status === 429 || /rate_limit|slow_down/.test(label)) {
    // Groq answers 413 when one request alone is over the limit for a minute. No wait helps then.
    if (status !== 413) return ["MODEL_RATE_LIMITED", true, "Try again later."];
  }
  if (status === 401 || status === 403 || (status === 400 && BAD_KEY.test(message)))
    return ["MODEL_UNAUTHORIZED", false, "Check the API key and what it may use."];
  if (status === 413 || OVERFLOW.test(`${label} ${message}`))
    return ["MODEL_CONTEXT_OVERFLOW", false, "Shorten the input, or choose a model with a longer context."];
  if (status === 404) return ["MODEL_NOT_FOUND", false, "Check the model's name and the provider's baseURL."];
  // With tool_use_failed or json_validate_failed the model wrote what the host could not parse. Another sample may do.
  const isPassing = status === undefined ? !/invalid/.test(label) : status >= 500 || [408, 409, 424].includes(status);
  if (isPassing || /tool_use_failed|json_validate_failed/.test(label))
    return ["MODEL_UNAVAILABLE", true, "Try again later."];
  return ["MODEL_REQUEST_REFUSED", false, "Change the step or the model's options."];
}

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Gemini names its wait only in the body, and others repeat it there in words, as in "try again in 1m2.5s". */
function waitOf({ header, body, message }: HostError): number | undefined {
  const details = Array.isArray(body.details) ? body.details.filter(isObject) : [];
  const written =
    details.find(({ retryDelay }) => retryDelay)?.retryDelay ??
    /(?:try again|retry) (?:in|after) ((?:[\d.]{1,20} ?(?:ms|[smh]))+)/i.exec(message)?.[1];
  const parts = [...asText(written).matchAll(/(\d+(?:\.\d+)?) ?(ms|[smh])/g)];
  const ms = parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
  return retryAfterMs(header, Date.now()) ?? (parts.length ? Math.ceil(ms) : undefined);
}

function fixForAccess({ provider, quirks, secrets }: Endpoint): string | undefined {
  if (secrets.length) return undefined;
  return quirks.api === "converse"
    ? "Check the AWS credentials. A deployment may call the models that its profiles and agents name."
    : `No key was sent. Name one in providers.${provider}.apiKey.`;
}

export function classify(error: unknown, { endpoint, model }: Target): Extract<ModelOutcome, { ok: false }> {
  const root = rootCause(error);
  if (root instanceof StepwellError) return { ok: false, error: failureOf(root) };
  const name = `${endpoint.provider}/${model}`;
  const say = (text: string): string => redact(text, endpoint.secrets).replace(/[.\s]+$/, "");
  if (error instanceof HostError) {
    const [code, retryable, usualFix] = judge(error);
    const { status } = error;
    const isAccess = code === "MODEL_UNAUTHORIZED";
    const fix = (isAccess && fixForAccess(endpoint)) || usualFix;
    // A refusal of the key quotes parts of it, which `redact` would not recognise.
    const said = isAccess && status !== 403 ? `${status}, the API key was refused` : say(error.message);
    const wait = retryable ? waitOf(error) : undefined;
    return {
      ok: false,
      error: { code, message: `${name} answered: ${said}. ${fix}`, retryable, ...(status && { details: { status } }) },
      ...(wait !== undefined && { retryAfterMs: wait }),
    };
  }
  const cause = say(messageOf(root));
  const start = error instanceof Unreadable && error.reply && say(error.reply).slice(0, SHOWN_OF_REPLY);
  const [code, message] =
    error instanceof Unreachable
      ? ["MODEL_UNREACHABLE", `${name} could not be reached (${cause}). Check the provider's baseURL and the network.`]
      : [
          "MODEL_REPLY_INCOMPLETE",
          `${name} did not send a whole reply (${cause}). Try again.${start ? ` It began: ${start}` : ""}`,
        ];
  const network = error instanceof Unreachable && (root as NodeJS.ErrnoException | undefined)?.code;
  return { ok: false, error: { code, message, retryable: true, ...(network && { details: { cause: network } }) } };
}

function rootCause(error: unknown): unknown {
  const inner = error instanceof AggregateError ? error.errors[0] : error instanceof Error ? error.cause : undefined;
  return inner ? rootCause(inner) : error;
}
