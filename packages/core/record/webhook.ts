import { beforeQuery, dotSegments } from "../schema/check.ts";
import type { WebhookStep } from "../schema/manifest.ts";
import { type Node, nodeAt, type Plan } from "../schema/program.ts";
import { type Failure, failure, failureOf, StepwellError } from "../values/errors.ts";
import { asText, type Json } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";
import { type Lookup, rootOf } from "../values/paths.ts";
import { inUrl, renderBody } from "../values/request-body.ts";
import type { Values } from "../values/slots.ts";
import { firstMissing, metered, render, templatePaths } from "../values/template.ts";
import type { Run } from "./run.ts";
import type { WorkTask } from "./tasks.ts";
import { Variables } from "./variables.ts";

/** What a webhook step asks for. `ownKey` is the manifest's idempotency key, which is not among the headers. */
export type Request = { method: string; url: string; headers: Record<string, string>; body?: string; ownKey?: string };

/** A key or retries are the author's word that the receiver can take the request twice. */
export const effectOf = ({ effect, method = "POST", idempotencyKey, retries }: WebhookStep): string =>
  effect ?? (["POST", "PATCH"].includes(method) && !idempotencyKey && !retries ? "irreversible" : "idempotent");

/** A header holds visible ASCII. Anything else, a line break above all, is percent-encoded. */
const inHeader = (value: Json | undefined): string => asText(value).replace(/[^ -~]+/g, inUrl);

const variesInLoop = (key: string, { parent }: Node): boolean =>
  !parent || templatePaths(key).some((path) => parent.writes.has(rootOf(path)));

function build(step: WebhookStep, keySuffix: string, lookup: Lookup): Request | Failure {
  const { "idempotency-key": key = step.idempotencyKey, ...written } = Object.fromEntries(
    Object.entries(step.headers ?? {}).map(([name, value]) => [name.toLowerCase(), value]),
  );
  const inPath = firstMissing(beforeQuery(step.url), lookup);
  if (inPath) {
    const message = `{{ ${inPath} }} has no value, so the URL would name something else. Give it one, or skip the step with "when".`;
    return failure("WEBHOOK_URL_INVALID", message);
  }
  const inKey = firstMissing(key ?? "", lookup);
  if (inKey) {
    const message = `{{ ${inKey} }} has no value, so unrelated requests would share an idempotency key. Give it one.`;
    return failure("WEBHOOK_KEY_INVALID", message);
  }
  const url = render(step.url, lookup, inUrl);
  if (dotSegments(url) > dotSegments(step.url)) {
    const message = 'A value in the URL is "." or "..", which would change its path. Check the value first.';
    return failure("WEBHOOK_URL_INVALID", message);
  }
  const headers = Object.fromEntries(
    Object.entries(written).map(([name, value]) => [name, inHeader(render(value, lookup))]),
  );
  const contentType = (headers["content-type"] || "application/json").toLowerCase();
  const body = step.body === undefined ? undefined : renderBody(step.body, contentType, lookup);
  if (Buffer.byteLength(body ?? "") > LIMITS.webhookBytes)
    return failure("WEBHOOK_BODY_TOO_LARGE", "The request body is larger than the limit of 1 MB. Send less.");
  const suffix = key === step.idempotencyKey ? keySuffix : "";
  return { method: step.method ?? "POST", url, headers, body, ownKey: key && inHeader(render(key, lookup)) + suffix };
}

/** The request of a webhook task, or why it cannot be made. */
export function requestOf(run: Run, plan: Plan, values: Values, { job, owner }: WorkTask): Request | Failure {
  const node = nodeAt<WebhookStep>(plan.program, owner.step);
  const vars = "bindings" in job ? values.get(job.bindings) : {};
  const isNumbered = run.numbersKeys && !variesInLoop(node.step.idempotencyKey ?? "", node);
  try {
    const { lookup } = new Variables(values, plan, [{ vars }], node);
    return build(node.step, isNumbered ? `:${owner.frame}` : "", metered(lookup));
  } catch (error) {
    if (error instanceof StepwellError) return failureOf(error);
    throw error;
  }
}
