import type { Change } from "../record/change.ts";
import type { Task } from "../record/run.ts";
import { openTasks } from "../record/tasks.ts";
import type { Reducing } from "./reducing.ts";

/**
 * A live run's model calls are meant for whoever holds the conversation's connection, so drivers must let this long
 * pass before they claim one. That is all that marks the run: with no holder left, a driver finishes it like any other.
 */
export const HEAD_START_MS = 5000;

export const isReadyForHolder = ({ job, notBefore = 0 }: Task, now: number): boolean =>
  job.kind === "model" && notBefore - HEAD_START_MS <= now;

/** Delays each model call that this commit makes claimable, beyond any back-off that the commit has given it. */
export function giveHeadStart({ run, plan, now }: Change, { before }: Reducing): void {
  if (!plan.settings.live) return;
  const wasOpen = new Set(openTasks(before).map(({ id }) => id));
  for (const task of openTasks(run)) {
    if (task.job.kind !== "model" || wasOpen.has(task.id)) continue;
    const isBackingOff = before.tasks.some(({ id, lease }) => id === task.id && lease);
    task.notBefore = Math.max((isBackingOff && task.notBefore) || 0, now) + HEAD_START_MS;
  }
}
