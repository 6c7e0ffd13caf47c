import type { Change } from "../record/change.ts";
import { isIrreversible, markInDoubt } from "../record/doubts.ts";
import type { Claimant } from "../record/inputs.ts";
import type { Task } from "../record/run.ts";
import { isLeft, isShareable, isWork, openTasks, type WorkTask } from "../record/tasks.ts";
import { tasksLeft } from "../record/tree-limits.ts";
import { failure } from "../values/errors.ts";
import { isReadyForHolder } from "./live.ts";
import { giveUp } from "./retries.ts";
import { announceAttempt, announceRetry } from "./task-events.ts";

/** How long a lease outlasts its task's time-out: room for a cold start and for the commit. */
export const LEASE_MARGIN_MS = 20_000;

/** A task that kills its process is given up after this many tries. */
export const MAX_LOST = 5;

export const leaseEnd = ({ timeoutMs }: Task, now: number): number => now + timeoutMs + LEASE_MARGIN_MS;

/** Claims the first task that is ready and, if that is a model call, the others that are. */
export function claim(change: Change, by: Claimant, accepts: (task: Task) => boolean = () => true): void {
  const { run, now } = change;
  if (run.tasks.some(({ lease }) => lease?.token.startsWith(by.token))) return;
  const isReady = (open: Task): boolean => (by.holder ? isReadyForHolder(open, now) : (open.notBefore ?? 0) <= now);
  const fits = ({ timeoutMs }: Task): boolean => timeoutMs + LEASE_MARGIN_MS <= by.roomMs;
  const [task, ...others] = openTasks(run).filter((open) => isReady(open) && !isLeft(open, by));
  if (!task || !accepts(task) || !fits(task)) return;
  const sharing =
    isShareable(task, now) && !by.holder ? others.filter((one) => isShareable(one, now) && fits(one)) : [];
  lease(change, task, by);
  for (const other of sharing.slice(0, sharing.length && tasksLeft(run)))
    lease(change, other, { ...by, token: `${by.token}.${other.id}` });
}

export function lease(change: Change, task: Task, by: Claimant): void {
  const { run, now } = change;
  task.attempts += 1;
  if (run.parent && ["tool", "webhook", "function", "run"].includes(task.job.kind)) run.acted = true;
  task.lease = { token: by.token, until: leaseEnd(task, now), driver: by.driver, host: by.host };
  delete task.notBefore;
  delete task.batches;
  if (isWork(task) && !task.measures) announceAttempt(change, task);
}

/** The holder is dead, late or disowned. From here on its token settles nothing. */
function loseLease(change: Change, task: Task): void {
  delete task.lease;
  task.lost = (task.lost ?? 0) + 1;
  if (!isWork(task)) {
    if (task.lost >= MAX_LOST) task.notBefore = change.now + Math.min(task.lost, 60) * 60_000;
  } else if (isIrreversible(change.plan, task)) {
    markInDoubt(change, task, "The worker was lost during the call.");
  } else if (task.lost >= MAX_LOST) {
    const message = `The worker was lost ${task.lost} times during this ${task.job.kind} call. Look in the step function's logs for a crash or a lack of memory, then resume the run.`;
    giveUp(change, task, failure("ATTEMPTS_EXHAUSTED", message));
  } else {
    announceRetry(change, task, { ...failure("WORKER_LOST", "The worker was lost."), retryable: true }, 0);
  }
}

/** The run cuts a call off. That is no fault of the task's, so it uses up none of its attempts. */
export function withdrawLease(change: Change, task: WorkTask): void {
  const cause = "The run was stopped during the call.";
  delete task.lease;
  task.postponed = (task.postponed ?? 0) + 1;
  if (isIrreversible(change.plan, task)) markInDoubt(change, task, cause);
  else announceRetry(change, task, { ...failure("WORKER_LOST", cause), retryable: true }, 0);
}

export function loseLeases(change: Change, isLost: (lease: NonNullable<Task["lease"]>) => boolean): void {
  for (const task of change.run.tasks) if (task.lease && isLost(task.lease)) loseLease(change, task);
}
