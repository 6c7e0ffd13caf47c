import type { Change } from "../record/change.ts";
import type { Outcome } from "../record/inputs.ts";
import type { Task, Trouble } from "../record/run.ts";
import { finishTask, isWork, type WorkTask } from "../record/tasks.ts";
import type { PromptStep } from "../schema/manifest.ts";
import { modelOf } from "../schema/models.ts";
import { type Node, nodeAt } from "../schema/program.ts";
import type { Failure } from "../values/errors.ts";
import { announceEnd, announceRetry } from "./task-events.ts";

const MAX_RETRY_AFTER_MS = 24 * 3_600_000;

/** How long a provider's trouble is waited out, and the longest gap between tries meanwhile. */
const PATIENCE_MS = { limit: 6 * 3_600_000, outage: 15 * 60_000 };
const PATIENT_GAP_MS = 60_000;

type Policy = { maxAttempts: number; initialDelayMs: number; maxDelayMs: number };

function retryPolicy({ step, policies }: Node, { job }: WorkTask): Policy {
  if (step.type === "webhook") return { maxAttempts: (step.retries ?? 0) + 1, initialDelayMs: 250, maxDelayMs: 30_000 };
  if ((job.kind === "tool" || job.kind === "run") && job.retries)
    return { maxAttempts: Math.max(3, job.retries + 1), initialDelayMs: 500, maxDelayMs: 60_000 };
  const own = step.type === "function" ? step.retry : job.kind === "model" && policies.modelRetry;
  return { maxAttempts: 3, initialDelayMs: 1000, maxDelayMs: 20_000, ...own };
}

export function giveUp(change: Change, task: WorkTask, error: Failure): void {
  // The prompt step reports a failed tool call itself, with the answer that the model gets.
  if (task.job.kind !== "tool") announceEnd(change, task, { error });
  delete task.trouble;
  finishTask(task, { failure: error });
}

/** Tries again without limit, at gaps that grow to half a minute. */
export function postpone(change: Change, task: Task, error: Failure): void {
  const delayMs = Math.min(250 * 2 ** (task.postponed ?? 0), 30_000);
  task.postponed = (task.postponed ?? 0) + 1;
  task.notBefore = change.now + delayMs;
  if (isWork(task)) announceRetry(change, task, error, delayMs);
}

/** A process that lacks what the task needs leaves it to the others. That uses up none of its attempts. */
export function leave(change: Change, task: Task, host: string, error: Failure): void {
  task.left = { by: [...new Set([...(task.left?.by ?? []), host])], at: change.now };
  task.postponed = (task.postponed ?? 0) + 1;
  if (isWork(task)) announceRetry(change, task, error, 0);
}

const triesOf = ({ attempts, lost = 0, postponed = 0, waitedOut = 0 }: Task): number =>
  attempts - lost - postponed - waitedOut;

export const hasRetryLeft = (task: WorkTask): boolean =>
  (task.job.kind === "tool" || task.job.kind === "run") && triesOf(task) <= (task.job.retries ?? 0);

function tryAgain(change: Change, task: WorkTask, error: Failure, backOffMs: number, retryAfterMs: number): void {
  const delayMs = Math.ceil(Math.max(backOffMs, Math.min(retryAfterMs, MAX_RETRY_AFTER_MS)));
  task.notBefore = change.now + delayMs;
  announceRetry(change, task, error, delayMs);
}

/** An outage is timed from when it began, and no mix of troubles outlasts the longest patience. */
function troubleAfter(earlier: Trouble | undefined, kind: Trouble["kind"], now: number): Trouble {
  const since = earlier?.since ?? now;
  const until = earlier?.kind === kind ? earlier.until : Math.min(now + PATIENCE_MS[kind], since + PATIENCE_MS.limit);
  return { kind, since, until };
}

function waitOut(change: Change, task: WorkTask, error: Failure, kind: Trouble["kind"], retryAfterMs: number): void {
  const { now } = change;
  task.trouble = troubleAfter(task.trouble, kind, now);
  task.waitedOut = (task.waitedOut ?? 0) + 1;
  // However long each try takes, there are a few.
  const isPatient = now < task.trouble.until || task.waitedOut < 3;
  const minutes = Math.round((now - task.trouble.since) / 60_000);
  if (isPatient) tryAgain(change, task, error, Math.min(PATIENT_GAP_MS, 500 * 2 ** task.waitedOut), retryAfterMs);
  else giveUp(change, task, { ...error, message: `${error.message} It was tried for ${minutes} minutes.` });
}

export function fail(
  change: Change,
  task: WorkTask,
  outcome: Omit<Extract<Outcome, { type: "failed" }>, "type">,
): void {
  const { error, trouble, retryAfterMs = 0 } = outcome;
  const { program, settings } = change.plan;
  const node = nodeAt(program, task.owner.step);
  const { job } = task;
  const isDefault = job.kind === "model" && !node.policies.modelRetry && !settings.live;
  const hasFallback =
    isDefault &&
    !job.fallback &&
    node !== program.summarizer &&
    modelOf(program.manifest, node.step as PromptStep, true);
  // A host that has been in trouble and now refuses connections is restarting.
  const kind = trouble === "refused" ? task.trouble && "outage" : trouble;
  if (kind && error.retryable && isDefault && !hasFallback) {
    waitOut(change, task, error, kind, retryAfterMs);
    return;
  }

  const { maxAttempts, initialDelayMs, maxDelayMs } = retryPolicy(node, task);
  const failures = triesOf(task);
  delete task.trouble;
  if (!error.retryable || failures >= maxAttempts || (hasFallback && retryAfterMs > maxDelayMs))
    giveUp(change, task, error);
  else tryAgain(change, task, error, Math.min(maxDelayMs, initialDelayMs * 2 ** (failures - 1)), retryAfterMs);
}

/** The worker has made no call, since the task lacks a place with the provider that it would go to. */
export function hold(change: Change, task: WorkTask, { provider, tokens }: Extract<Outcome, { type: "held" }>): void {
  task.call = { provider, tokens };
  if (task.measures) {
    task.attempts -= 1;
    return;
  }
  task.postponed = (task.postponed ?? 0) + 1;
  const error = { code: "PROVIDER_BUSY", message: `The call waits its turn at ${provider}.`, retryable: true };
  announceRetry(change, task, error, 0);
}
