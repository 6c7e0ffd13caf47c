import { isIrreversible } from "../../core/record/doubts.ts";
import type { Outcome } from "../../core/record/inputs.ts";
import { idempotencyKeyOf } from "../../core/record/tasks.ts";
import { type Request, requestOf } from "../../core/record/webhook.ts";
import type { WebhookStep } from "../../core/schema/manifest.ts";
import { nodeAt } from "../../core/schema/program.ts";
import { parseValue } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";
import type { Sent } from "../net/egress.ts";
import { USER_AGENT } from "../net/egress.ts";
import { conceal, namesCredential, secretsInHeader, secretsInUrl } from "../net/redact.ts";
import { retryAfterMs } from "../net/retry-after.ts";
import type { Assignment, Performer } from "../runs/assignment.ts";
import { claimKey } from "../runs/effects.ts";
import { traceparentOf } from "../telemetry/ids.ts";
import type { HttpConnection } from "../tools/http-connection.ts";
import { httpConnection, urlBelow } from "../tools/http-connection.ts";
import { isGatewayError } from "../tools/tool-error.ts";

/** With these the server says that it has not taken the request. */
const DECLINED = [408, 425, 429, 503];
const RETRIED = [...DECLINED, 500, 502, 504];

/** A server often repeats a credential, above all when it refuses one. */
const credentialsIn = ({ url, headers }: Request): string[] => [
  ...Object.entries(headers).flatMap(([name, value]) => (namesCredential(name) ? secretsInHeader(value) : [])),
  ...secretsInUrl(new URL(url)),
];

/** A request as it goes out, with all in it that the answer must not give back. */
type Addressed = Request & { secrets: string[]; allow: readonly string[] };

async function addressed(
  { engine, run, signal }: Assignment<"webhook">,
  request: Request,
  via?: HttpConnection,
): Promise<Addressed> {
  if (!via) return { ...request, secrets: credentialsIn(request), allow: engine.host.config.egress?.allow ?? [] };
  const headers = { ...request.headers, ...(await via.headers(run.tenant, signal)) };
  const sent = { ...request, headers, url: urlBelow(via.base, request.url) };
  // The operator chose this address, so it may be a private one.
  return { ...sent, secrets: [...credentialsIn(sent), ...via.secrets], allow: [via.base.hostname] };
}

function outcomeOf({ engine, plan, task, timer }: Assignment<"webhook">, request: Addressed, response: Sent): Outcome {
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
    const output = conceal(parsed === undefined ? body : parsed, request.secrets);
    return { type: "result", output, details: { status, hasOutput: body !== "" } };
  }
  if (once && isGatewayError(status)) return { type: "unknown", cause: `A gateway before ${host} answered ${status}.` };
  // Many servers answer a POST that they have carried out by naming another page, and so do login pages.
  if (once && (status === 302 || status === 303))
    return { type: "unknown", cause: `${host} answered ${status}, and redirects are not followed.` };
  const said = conceal(body, request.secrets).slice(0, 300);
  const message = `${host} answered ${status}${status < 400 ? ", and redirects are not followed" : ""}. ${said}`.trim();
  const retryable = (once ? DECLINED : RETRIED).includes(status);
  const error = { code: "WEBHOOK_FAILED", message, retryable, details: { status } };
  return { type: "failed", error, retryAfterMs: retryAfterMs((name) => headers[name], engine.clock.now()) };
}

export const callWebhook: Performer<"webhook"> = async (assignment) => {
  const { engine, run, plan, log, task, signal, timer } = assignment;
  const request = await log.read((values) => requestOf(run, plan, values, task));
  if ("code" in request) return { type: "failed", error: request };
  const { body, ownKey } = request;
  const { connection } = nodeAt<WebhookStep>(plan.program, task.owner.step).step;
  const via = connection === undefined ? undefined : httpConnection(engine.host, connection);
  const idempotencyKey = ownKey
    ? await claimKey(engine, run, { ...request, url: (connection ?? "") + request.url }, idempotencyKeyOf(run, task))
    : idempotencyKeyOf(run, task);
  const traceparent = traceparentOf(run, plan.settings, task);
  const usual = {
    "user-agent": USER_AGENT,
    "idempotency-key": idempotencyKey,
    ...(body !== undefined && { "content-type": "application/json" }),
    ...(traceparent && { traceparent }),
  };

  async function attempt(asked: Request): Promise<[Addressed, Sent]> {
    const sent = await addressed(assignment, asked, via);
    const { method, url, headers, allow } = sent;
    signal.throwIfAborted();
    if (isIrreversible(plan, task)) timer.checkLease();
    const response = await engine.egress({
      ...{ method, url, headers: { ...usual, ...headers }, body, signal, allow },
      maxResponseBytes: LIMITS.webhookBytes,
      onConnect() {
        timer.acted = true;
      },
    });
    return [sent, response];
  }

  let [sent, response] = await attempt(request);
  // A token that was kept can be revoked before its time. A server that refuses it has done nothing.
  if (response.ok && response.status === 401 && via?.forgetToken()) {
    timer.acted = false;
    [sent, response] = await attempt(request);
  }
  const outcome = outcomeOf(assignment, sent, response);
  if (outcome.type === "unknown") return { ...outcome, idempotencyKey };
  if (outcome.type !== "result" || !ownKey || ownKey === idempotencyKey) return outcome;
  const message = "Another request of this run has the same idempotency key, so this one was sent with a suffix.";
  return { ...outcome, notices: [{ type: "diagnostic", data: { code: "IDEMPOTENCY_KEY_SHARED", message } }] };
};
