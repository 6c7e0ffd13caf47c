import { isIrreversible } from "../../core/record/doubts.ts";
import type { Outcome } from "../../core/record/inputs.ts";
import { idempotencyKeyOf } from "../../core/record/tasks.ts";
import { type Request, requestOf } from "../../core/record/webhook.ts";
import { parseValue } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";
import type { Sent } from "../net/egress.ts";
import { USER_AGENT } from "../net/egress.ts";
import { conceal, namesCredential, secretsInHeader, secretsInUrl } from "../net/redact.ts";
import { retryAfterMs } from "../net/retry-after.ts";
import type { Assignment, Performer } from "../runs/assignment.ts";
import { claimKey } from "../runs/effects.ts";
import { traceparentOf } from "../telemetry/ids.ts";
import { isGatewayError } from "../tools/tool-error.ts";

/** With these the server says that it has not taken the request. */
const DECLINED = [408, 425, 429, 503];
const RETRIED = [...DECLINED, 500, 502, 504];

/** A server often repeats a credential, above all when it refuses one. */
const credentialsIn = ({ url, headers }: Request): string[] => [
  ...Object.entries(headers).flatMap(([name, value]) => (namesCredential(name) ? secretsInHeader(value) : [])),
  ...secretsInUrl(new URL(url)),
];

function outcomeOf({ engine, plan, task, timer }: Assignment<"webhook">, request: Request, response: Sent): Outcome {
  const once = isIrreversible(plan, task);
  const { host } = new URL(request.url);
  if (!response.ok) {
    const { error } = response;
    return once && timer.acted
      ? { type: "unknown", cause: error.message.replace(/ Check that.*/, "") }
      : { type: "failed", error };
  }
  const { status, headers, body } = response;
  if (status >= 200 && status < 300) {
    const parsed = headers["content-type"]?.toLowerCase().includes("json") ? parseValue(body) : undefined;
    const output = conceal(parsed === undefined ? body : parsed, credentialsIn(request));
    return { type: "result", output, details: { status, hasOutput: body !== "" } };
  }
  if (once && isGatewayError(status)) return { type: "unknown", cause: `A gateway before ${host} answered ${status}.` };
  // Many servers answer a POST that they have carried out by naming another page, and so do login pages.
  if (once && (status === 302 || status === 303))
    return { type: "unknown", cause: `${host} answered ${status}, and redirects are not followed.` };
  const said = conceal(body, credentialsIn(request)).slice(0, 300);
  const message = `${host} answered ${status}${status < 400 ? ", and redirects are not followed" : ""}. ${said}`.trim();
  const retryable = (once ? DECLINED : RETRIED).includes(status);
  const error = { code: "WEBHOOK_FAILED", message, retryable, details: { status } };
  return { type: "failed", error, retryAfterMs: retryAfterMs((name) => headers[name], engine.clock.now()) };
}

export const callWebhook: Performer<"webhook"> = async (assignment) => {
  const { engine, run, plan, log, task, signal, timer } = assignment;
  const request = await log.read((values) => requestOf(run, plan, values, task));
  if ("code" in request) return { type: "failed", error: request };
  const { method, url, body, ownKey } = request;
  const idempotencyKey = ownKey ? await claimKey(engine, run, request) : idempotencyKeyOf(run, task);
  const traceparent = traceparentOf(run, plan.settings, task);
  const headers = {
    "user-agent": USER_AGENT,
    "idempotency-key": idempotencyKey,
    ...(body !== undefined && { "content-type": "application/json" }),
    ...(traceparent && { traceparent }),
    ...request.headers,
  };

  signal.throwIfAborted();
  if (isIrreversible(plan, task)) timer.checkLease();
  const response = await engine.egress({
    ...{ method, url, headers, body, signal },
    allow: engine.host.config.egress?.allow ?? [],
    maxResponseBytes: LIMITS.webhookBytes,
    onConnect() {
      timer.acted = true;
    },
  });
  const outcome = outcomeOf(assignment, request, response);
  if (outcome.type === "unknown") return { ...outcome, idempotencyKey };
  if (outcome.type !== "result" || !ownKey || ownKey === idempotencyKey) return outcome;
  const message = "Another request of this run has the same idempotency key, so this one was sent with a suffix.";
  return { ...outcome, notices: [{ type: "diagnostic", data: { code: "IDEMPOTENCY_KEY_SHARED", message } }] };
};
