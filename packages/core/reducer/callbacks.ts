import type { Change } from "../record/change.ts";
import type { Input, Outcome } from "../record/inputs.ts";
import type { Run, Task } from "../record/run.ts";
import { ensureChore, removeTask } from "../record/tasks.ts";
import type { Callback } from "../schema/request.ts";
import { type Cursor, compareCursors } from "../values/cursor.ts";
import { matchesPattern } from "../values/paths.ts";

const DEFAULT_CALLBACKS = ["run.*", "step.completed", "approval.requested"];

export const wantsCallback = ({ events = DEFAULT_CALLBACKS }: Callback, type: string): boolean =>
  events.some((pattern) => matchesPattern(pattern, type));

/** How many callbacks are neither delivered nor given up. */
export const callbacksOwed = ({ callback }: Run): number =>
  callback && compareCursors(callback.sent, callback.owed) < 0 ? Math.max(1, callback.total - callback.done) : 0;

/** Counts this commit's events that are to be sent, and sees that a chore sends them. */
export function oweCallbacks(change: Change): void {
  const { run, plan, events } = change;
  const { callback } = run;
  const wanted = plan.settings.callback;
  if (!callback || !wanted) return;
  if (!callbacksOwed(run)) callback.done = callback.total;
  const count = events.filter(({ type }) => wantsCallback(wanted, type)).length;
  callback.total += count;
  if (count) callback.owed = run.cursor;
  if (callbacksOwed(run)) ensureChore(change, { kind: "callback" });
}

/** The chore and a resend can both report progress, in either order. Says whether this report is the latest. */
function moveOn(
  { callback }: Run,
  { sent, done, failing }: { sent: Cursor; done: number; failing?: boolean },
  failures: number,
): boolean {
  if (!callback || compareCursors(sent, callback.sent) < 0) return false;
  Object.assign(callback, { sent, done, failures, failing: failing || undefined });
  return true;
}

export function settleCallbacks({ run, now }: Change, task: Task, outcome: Extract<Outcome, { type: "called" }>): void {
  const { failures, retryAfterMs } = outcome;
  if (moveOn(run, outcome, failures) && retryAfterMs !== undefined) task.notBefore = now + retryAfterMs;
  else removeTask(run, task.id);
}

/** The receiver is back, so a chore that is sitting out its back-off gives way to one that begins at once. */
export function acceptResend({ run }: Change, { passed }: Extract<Input, { type: "resent" }>): void {
  if (passed) moveOn(run, passed, 0);
  delete run.callback?.failing;
  run.tasks = run.tasks.filter(({ job, notBefore }) => job.kind !== "callback" || notBefore === undefined);
}
