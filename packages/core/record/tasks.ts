import type { Budget } from "../schema/governance.ts";
import type { Failure } from "../values/errors.ts";
import type { Json } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";
import { inPlace } from "../values/slots.ts";
import type { Change } from "./change.ts";
import type { Standing } from "./inputs.ts";
import { identityOf } from "./kept.ts";
import type { Allowance, Chore, Owner, Run, Task, Work } from "./run.ts";
import { isAtGate, isQueued } from "./waits.ts";

/** A task that gave up, or whose effect may or may not have happened. */
export type Unfinished = { failure: Failure; unknown?: boolean };

export type WorkTask = Task<Work> & { owner: Owner };

export const DIMENSIONS = ["totalTokens", "costMicroUsd"] as const satisfies (keyof Allowance)[];

const CHORE_TIMEOUT_MS = 60_000;

export const isWork = (task: Task): task is WorkTask => task.owner !== undefined;

/** The same for every attempt at a call, and for no other call. */
export function idempotencyKeyOf(run: Run, { job, owner }: WorkTask): string {
  const { runId, uid } = identityOf(run);
  return `${runId}:${uid}:${owner.frame}${job.kind === "tool" ? `:${job.serial}` : ""}`;
}

export function addWork(change: Change, owner: Owner, job: Work, timeoutMs: number): number {
  const id = change.nextId();
  change.run.tasks.push({ id, job, owner, timeoutMs: Math.min(timeoutMs, LIMITS.taskTimeoutMs), attempts: 0 });
  return id;
}

/** A run has at most one of each chore. */
export function ensureChore(change: Change, job: Chore, notBefore?: number): void {
  const wanted = JSON.stringify(job);
  if (change.run.tasks.some((task) => task.job.kind === job.kind && JSON.stringify(task.job) === wanted)) return;
  change.run.tasks.push({ id: change.nextId(), job, timeoutMs: CHORE_TIMEOUT_MS, attempts: 0, notBefore });
}

export function removeTask(run: Run, id: number): void {
  run.tasks = run.tasks.filter((task) => task.id !== id);
}

export function finishTask<T extends Json>(task: Task, result: T | Unfinished): void {
  task.result = inPlace<Json>(result);
  delete task.lease;
}

/** Gives a finished task's result to its owner, once. A task in doubt stays until an operator has resolved it. */
export function takeResult<T>(change: Change, id: number): T | Unfinished | undefined {
  const result = change.run.tasks.find((task) => task.id === id)?.result;
  if (!result) return undefined;
  const value = change.values.get(result);
  if (!(value as Partial<Unfinished>).unknown) removeTask(change.run, id);
  return value as T | Unfinished;
}

/** What is left of one dimension of the budget, less what children have been given and not yet used. */
export function budgetLeft(run: Run, dimension: keyof Allowance): number {
  const promised = run.children.map(({ directive, usage, stop }) =>
    stop?.reason === "completed" ? 0 : Math.max(0, (directive.budget?.[dimension] ?? 0) - (usage[dimension] ?? 0)),
  );
  const spent = promised.reduce((sum, amount) => sum + amount, run.usage[dimension] ?? 0);
  return (run.budget?.[dimension] ?? Number.POSITIVE_INFINITY) - spent;
}

export const isOverBudget = (run: Run): boolean => DIMENSIONS.some((dimension) => budgetLeft(run, dimension) <= 0);

export const leasedWork = (run: Run): Task[] => run.tasks.filter((task) => task.lease && isWork(task));

/** The work that only credit could hold back. */
export function wantedWork(run: Run): Task[] {
  if (run.stop || run.function?.returned) return [];
  const waiting = run.tasks.filter((task) => isWork(task) && !task.lease && !task.result);
  return isOverBudget(run) ? waiting.filter(({ job }) => job.kind !== "model" && job.kind !== "tool") : waiting;
}

export function fundedWork(run: Run): Task[] {
  const { held, unposted } = run.bill;
  const paidFor = held === undefined ? undefined : Math.max(0, held - unposted.steps - leasedWork(run).length);
  return wantedWork(run).slice(0, paidFor);
}

/** Work waits for the run's places, and for a turn's hooks, so that every task sees what earlier ones left. */
export const isHeldBack = (run: Run): boolean => isQueued(run) || run.tasks.some(({ job }) => job.kind === "hooks");

/** A sub-run is work too, so it is not started before its parent has its place. */
const startsEarly = (run: Run, { job }: Task): boolean =>
  job.kind === "direct" && isAtGate(run) && run.children.some(({ id, delivered }) => id === job.child && !delivered);

/** The work that may be done, now or at its `notBefore`. */
export const readyWork = (run: Run): Task[] => (isHeldBack(run) ? [] : fundedWork(run).filter(({ held }) => !held));

export const replayOf = ({ tasks }: Run): Task | undefined => tasks.find(({ job }) => job.kind === "replay");

/** The agent's function has yet to say what follows from the steps that have settled. */
export const isBehind = ({ function: state }: Run): boolean =>
  state !== undefined && !state.returned && (state.wakes === true || state.seen < state.journal.count);

/** That, or an invocation is running it, or was lost as it did. */
export const isReplaying = (run: Run): boolean =>
  !!run.function && !run.stop && !run.function.returned && (isBehind(run) || !!replayOf(run)?.attempts);

/** The tasks that a driver may claim, now or at their `notBefore`. Work comes first. */
export const openTasks = (run: Run): Task[] => [
  ...readyWork(run).filter(({ job }) => job.kind !== "run"),
  ...run.tasks.filter((task) => !isWork(task) && !task.lease && !startsEarly(run, task)),
];

/**
 * A model call is nearly all waiting, so those of one run that are ready share an invocation. One whose worker was lost
 * goes alone, since it may have been the cause.
 */
export const isShareable = ({ job, lost, notBefore = 0 }: Task, now: number): boolean =>
  job.kind === "model" && !lost && notBefore <= now;

/** The tasks that were claimed beside the one that has this token. */
export const claimedWith = (run: Run, token: string): Task[] =>
  run.tasks.filter((task) => task.lease?.token.startsWith(`${token}.`));

/** Some other process may have what the task needs. */
export const hasUntriedPeer = ({ left }: Task, peers: string[] = []): boolean =>
  peers.some((peer) => !left?.by.includes(peer));

/** The process has left the task to others. Once there are none, it takes it after all, and the task fails. */
export const isLeft = (task: Task, { host = "", peers }: Standing): boolean =>
  !!task.left?.by.includes(host) && hasUntriedPeer(task, peers);

export function allowanceOf(budget: Budget | undefined): Allowance | undefined {
  const { maxTokens, maxTotalTokens = maxTokens, maxCostUsd } = budget ?? {};
  if (maxTotalTokens === undefined && maxCostUsd === undefined) return undefined;
  return {
    ...(maxTotalTokens && { totalTokens: maxTotalTokens }),
    ...(maxCostUsd && { costMicroUsd: Math.max(1, Math.round(maxCostUsd * 1e6)) }),
  };
}
