import { Webhook } from "standardwebhooks";
import { type Run, STATUS_OF, type StopReason } from "../../core/record/run.ts";
import { wantsCallback } from "../../core/reducer/callbacks.ts";
import type { Plan } from "../../core/schema/program.ts";
import { formatCursor } from "../../core/values/cursor.ts";
import type { Failure } from "../../core/values/errors.ts";
import { LIMITS } from "../../core/values/limits.ts";
import type { Engine } from "../host/engine.ts";
import { USER_AGENT } from "../net/egress.ts";
import { retryAfterMs } from "../net/retry-after.ts";
import type { Performer } from "../runs/assignment.ts";
import { leftIfLacking } from "../runs/leaving.ts";
import { showEvent } from "../runs/views/events.ts";
import { eventsAfter, type PlacedEvent } from "../store/events.ts";
import { callbackSecrets } from "../tenants/tenants.ts";
import type { CallbackAttempt } from "./attempts.ts";
import { recordAttempt } from "./attempts.ts";

const [MINUTE, HOUR] = [60_000, 3_600_000];

/** The gaps between attempts: 75 hours in all. */
const GAPS_MS = [2000, 10_000, MINUTE, 5 * MINUTE, 30 * MINUTE, ...[2, 5, 10, 14, 20, 24].map((hours) => hours * HOUR)];
const LIFE_MS = GAPS_MS.reduce((sum, gap) => sum + gap);

export const TIMEOUT_MS = 15_000;
const BATCH_MS = 30_000;
const MAX_VALUE_BYTES = 16_000;

type Tried = { attempt: CallbackAttempt; hopeless: boolean; retryAfterMs?: number };

/** Every attempt sends the same id and the same bytes, but a deleted run's URLs lead nowhere, so its values go whole. */
async function messageFor(
  engine: Engine,
  run: Run,
  { program, settings }: Plan,
  placed: PlacedEvent,
): Promise<{ id: string; body: string }> {
  const { id, type, timestamp, data, stepId, stepPath } = await showEvent(engine, run, program, placed, {
    origin: settings.origin ?? "",
    maxBytes: run.deleted ? LIMITS.valueBytes : MAX_VALUE_BYTES,
  });
  const status = type.startsWith("run.") && data.stopReason ? STATUS_OF[data.stopReason as StopReason] : "running";
  const about = {
    runId: run.runId,
    status,
    agent: run.agent,
    cursor: formatCursor(placed),
    stepId,
    stepPath,
    metadata: settings.metadata,
  };
  return { id, body: JSON.stringify({ type, timestamp, data: { ...data, ...about } }) };
}

/** Signs and posts one event, and records the attempt. */
export async function tryCallback(
  engine: Engine,
  run: Run,
  plan: Plan,
  event: PlacedEvent,
  attempt: number | "manual",
): Promise<Tried> {
  const { clock, host } = engine;
  const { id, body } = await messageFor(engine, run, plan, event);
  const secrets = await callbackSecrets(engine, run.tenant);
  const sentAt = new Date(clock.now());
  const headers = {
    "content-type": "application/json",
    "user-agent": USER_AGENT,
    "webhook-id": id,
    "webhook-timestamp": String(Math.floor(sentAt.getTime() / 1000)),
    "webhook-signature": secrets.map((secret) => new Webhook(secret).sign(id, sentAt, body)).join(" "),
  };
  const url = plan.settings.callback?.url ?? "";
  const response = await engine.egress({
    url,
    method: "POST",
    headers,
    body,
    signal: AbortSignal.timeout(TIMEOUT_MS),
    allow: host.config.egress?.allow ?? [],
    maxResponseBytes: 1024 * 1024,
  });
  const status = response.ok ? response.status : (response.error.details?.status as number | undefined);
  const record: CallbackAttempt = {
    id,
    type: event.type,
    cursor: formatCursor(event),
    ...(attempt === "manual" ? { manual: true } : { attempt }),
    at: sentAt.toISOString(),
    durationMs: clock.now() - sentAt.getTime(),
    delivered: status !== undefined && status >= 200 && status < 300,
    status,
    error: response.ok ? undefined : response.error,
  };
  await recordAttempt(engine, run, record);
  if (!response.ok) return { attempt: record, hopeless: response.error.code === "EGRESS_REFUSED" };
  return {
    attempt: record,
    hopeless: status === 410,
    retryAfterMs: retryAfterMs((name) => response.headers[name], clock.now()),
  };
}

/** Sends what is owed, in order. An event holds back those after it until it is delivered or given up. */
export const deliverCallbacks: Performer<"callback"> = async ({ engine, run, plan, task, signal }) => {
  const { callback } = plan.settings;
  if (!callback || !run.callback) return { type: "done" };
  const began = engine.clock.now();
  let { sent, done, failures } = run.callback;
  let failing: boolean | undefined = run.callback.failing;
  for await (const event of eventsAfter(engine, run, sent)) {
    if (signal.aborted || engine.clock.now() - began > BATCH_MS) break;
    if (wantsCallback(callback, event.type)) {
      const { attempt, hopeless, retryAfterMs = 0 } = await tryCallback(engine, run, plan, event, failures + 1);
      const left = done === run.callback.done && leftIfLacking(engine, task, attempt.error as Failure | undefined);
      if (left) return left;
      failing = !attempt.delivered;
      // Events that have queued behind a dead endpoint for its whole schedule get one attempt each, not the schedule again.
      const gapMs = engine.clock.now() - event.at < LIFE_MS ? GAPS_MS[failures] : undefined;
      if (!attempt.delivered && !hopeless && gapMs !== undefined) {
        const jittered = Math.ceil(gapMs * (1 + Math.random() / 10));
        return {
          type: "called",
          sent,
          done,
          failures: failures + 1,
          failing,
          retryAfterMs: Math.max(jittered, Math.min(retryAfterMs, 24 * HOUR)),
        };
      }
      [done, failures] = [done + 1, 0];
    }
    sent = { attempt: event.attempt, sequence: event.sequence };
  }
  return { type: "called", sent, done, failures, failing };
};
