import { acceptCalls, closeSteps } from "../functions/calls.ts";
import type { Change } from "../record/change.ts";
import type { Calls } from "../record/inputs.ts";
import type { Run, Task } from "../record/run.ts";
import {
  claimedWith,
  isBehind,
  isHeldBack,
  isLeft,
  isReplaying,
  readyWork,
  removeTask,
  replayOf,
  wantedWork,
} from "../record/tasks.ts";
import { tasksLeft } from "../record/tree-limits.ts";
import { isAtGate, openWaits } from "../record/waits.ts";
import { LEASE_MARGIN_MS, lease, loseLeases } from "./leases.ts";
import { stop } from "./lifecycle.ts";
import type { Pass } from "./reducing.ts";
import { keepStack } from "./task-events.ts";

/*
 * The passes for an agent that is a function. One invocation at a time has the lease on its replay. That invocation
 * claims the work of the function's steps as well, and lets go when it has none.
 */

/** How long an invocation has for the function itself. Each of its commits gives it as long again. */
export const REPLAY_MS = 30_000;

/** It sits out a sleep or a retry that ends this soon, since the next invocation would have to replay. */
export const LINGER_MS = 1000;

const heldBy = (run: Run, { by }: Calls): Task | undefined => run.tasks.find((task) => task.lease?.token === by.token);

/** When the invocation next has something to do, if that is soon enough to wait for. */
export function lingersUntil(run: Run, now: number): number | undefined {
  const sleeps = openWaits(run).flatMap((wait) => (wait.kind === "sleep" ? wait.deadline : []));
  const retries = readyWork(run).flatMap(({ notBefore = 0 }) => (notBefore > now ? notBefore : []));
  const soonest = Math.min(...sleeps, ...retries);
  return soonest <= now + LINGER_MS ? soonest : undefined;
}

export function takeCalls(change: Change, calls: Calls): void {
  const { run, now } = change;
  const task = heldBy(run, calls);
  if (!task?.lease || !run.function || calls.batch <= (task.batches ?? 0)) return;
  task.batches = calls.batch;
  task.lease.until = now + REPLAY_MS + LEASE_MARGIN_MS;
  if (calls.begin.length) delete task.lost;
  const why = acceptCalls(change, run.function, calls);
  if (calls.end && "stack" in calls.end && calls.end.stack)
    keepStack(change, undefined, calls.end.stack, change.events.length);
  if (why) stop(change, why);
  if (calls.has === "too late") loseLeases(change, ({ token }) => token === calls.by.token);
}

export const endReplay: Pass = (change, { input }) => {
  const { run, now } = change;
  const task = input.type === "calls" && input.has !== "more" && heldBy(run, input);
  if (!task || !run.function || run.stop || claimedWith(run, input.by.token).length) return;
  const hasWork = isBehind(run) || wantedWork(run).length > 0 || lingersUntil(run, now) !== undefined;
  if (hasWork && !input.has) return;
  if (!isBehind(run)) closeSteps(change, run.function, input.idle);
  removeTask(run, task.id);
};

/** The chore exists exactly while the function must run: to be told of a step, or to supply a step's code. */
export function scheduleReplay(change: Change): void {
  const { run, now } = change;
  if (!run.function) return;
  const task = replayOf(run);
  const steps = readyWork(run).filter(({ job }) => job.kind === "run");
  const isNeeded = isReplaying(run) || steps.length > 0;
  if (task?.lease && isNeeded) return;
  if (!isNeeded || isHeldBack(run) || isAtGate(run)) {
    if (task && isReplaying(run)) run.function.wakes = true;
    if (task) removeTask(run, task.id);
    return;
  }
  const at = isReplaying(run) ? now : Math.min(...steps.map(({ notBefore = now }) => notBefore));
  const timeoutMs = REPLAY_MS + Math.max(0, ...steps.map((step) => step.timeoutMs));
  // A task that is new gets a driver. One that was only brought forward would wait for the driver that it had.
  if (task && (task.attempts || (task.notBefore ?? now) <= Math.max(at, now))) {
    task.timeoutMs = timeoutMs;
    return;
  }
  if (task) removeTask(run, task.id);
  const notBefore = at > now ? at : undefined;
  run.tasks.push({ id: change.nextId(), job: { kind: "replay" }, timeoutMs, attempts: 0, notBefore });
}

/** The invocation takes all the work that is ready, and that it has the code and the time for. */
export const claimSteps: Pass = (change, { input }) => {
  const { run, now } = change;
  const replay = input.type === "calls" && heldBy(run, input);
  if (!replay) return;
  const { by, runs } = input;
  for (const task of readyWork(run)) {
    if (!tasksLeft(run)) return;
    const hasCode = task.job.kind === "run" ? runs.includes(`${task.owner?.step}`) : !isLeft(task, by);
    if (!hasCode || (task.notBefore ?? 0) > now || task.timeoutMs + LEASE_MARGIN_MS > by.roomMs) continue;
    lease(change, task, { ...by, token: `${by.token}.${change.nextId()}` });
    delete replay.lost;
  }
};
