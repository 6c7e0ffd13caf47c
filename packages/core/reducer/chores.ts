import type { Change } from "../record/change.ts";
import { isBusy, isFinal, type Run } from "../record/run.ts";
import { ensureChore, isWork, openTasks } from "../record/tasks.ts";
import { roughTally } from "../record/tree-limits.ts";
import { openApprovals } from "../record/waits.ts";
import { formatCursor } from "../values/cursor.ts";
import { oweCallbacks } from "./callbacks.ts";
import type { Reducing } from "./reducing.ts";
import { timerDueAt } from "./timers.ts";

/** All that a parent acts on. */
const newsOf = (run: Run): string =>
  JSON.stringify([
    isBusy(run) || [run.stopReason, run.cursor.attempt, run.parent?.serial, run.usage],
    roughTally(run),
    openApprovals(run).map(({ id }) => id),
    run.children.map(({ approvals }) => approvals).filter(Boolean),
  ]);

/** Each chore exists exactly while something is owed, so none can be forgotten or done out of order. */
export function scheduleChores(change: Change, { before }: Reducing): void {
  const { run, plan, events } = change;
  const { parent } = run;
  oweCallbacks(change);
  if (parent) {
    if (newsOf(run) !== newsOf(before)) parent.news = run.version + 1;
    if (parent.reported < parent.news) ensureChore(change, { kind: "report" });
  }
  for (const { id, delivered, directive, status } of run.children) {
    if (delivered < directive.serial && !isFinal(status)) ensureChore(change, { kind: "direct", child: id });
  }
  if (plan.settings.traced && run.stop && run.stopReason && events.at(-1)?.type === `run.${run.status}`) {
    ensureChore(change, { kind: "trace", stoppedAt: formatCursor(run.cursor) });
  }
  if (change.unfinished) ensureChore(change, { kind: "nudge" });
}

/** How long a ready task may go unclaimed before its driver counts as lost. */
const GRACE_MS = 5000;

/** A run is kept for as long as it owes a callback or any other chore. */
export const expiryOf = (run: Run): number | undefined => (run.tasks.every(isWork) ? run.expiresAt : undefined);

const roundUp = (time: number, unit: number): number => Math.ceil(time / unit) * unit;

/**
 * When the sweeper must look at the run if nothing else has. Moving this costs an index write, so it is rounded up,
 * and an earlier time that has not come yet is kept.
 */
export function dueAt(run: Run, now: number): number | undefined {
  if (run.deleting) return now;
  const times = [
    // Only their sweepers tell other processes of a task that has been left to them.
    ...openTasks(run).map(({ notBefore = 0, left }) =>
      notBefore > now ? notBefore : (left?.at ?? roundUp(now + GRACE_MS, GRACE_MS)),
    ),
    ...run.tasks.map(({ lease }) => lease && roundUp(lease.until, 60_000)),
    timerDueAt(run, now),
    run.deadline,
    expiryOf(run),
  ].filter((time) => time !== undefined);
  if (!times.length) return undefined;
  const earliest = Math.min(...times);
  return run.tasks.length && run.dueAt !== undefined && run.dueAt > now ? Math.min(run.dueAt, earliest) : earliest;
}
