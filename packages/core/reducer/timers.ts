import { decide } from "../record/approvals.ts";
import type { Change } from "../record/change.ts";
import type { Run, Task } from "../record/run.ts";
import { ensureChore } from "../record/tasks.ts";
import { openWaits } from "../record/waits.ts";
import { inPlace } from "../values/slots.ts";

/** On AWS the sweeper comes once a minute, and not to the second. So it hands a time to a driver this long before. */
export const TIMER_LEAD_MS = 90_000;

/** Ends the waits whose deadlines have passed. */
export function expireWaits(change: Change): void {
  for (const wait of openWaits(change.run)) {
    // A wait in a queue is not ended by its deadline. The run only looks at the queue again.
    if (wait.kind === "queue" || wait.deadline === undefined || wait.deadline > change.now) continue;
    if (wait.kind === "approval") decide(change, wait, { approved: false, expired: true });
    else if (wait.kind === "sleep") wait.result = inPlace(null);
    // A signal may have been stored by a sender that died before it told the run.
    else if (!wait.overdue) Object.assign(wait, { overdue: true, asked: wait.asked + 1 });
  }
}

function nextDeadline(run: Run, now: number): number | undefined {
  const deadlines = openWaits(run).flatMap(({ deadline = 0 }) => (deadline > now ? deadline : []));
  return deadlines.length ? Math.min(...deadlines) : undefined;
}

const isTimer = ({ job }: Task): boolean => job.kind === "timer";

/** A deadline that is near gets a chore, so that a driver comes at its time. That driver's claim ends the wait. */
export function setTimer(change: Change): void {
  const { run, now } = change;
  const deadline = nextDeadline(run, now);
  const notBefore = deadline !== undefined && deadline - now <= TIMER_LEAD_MS ? deadline : undefined;
  if (run.tasks.find(isTimer)?.notBefore === notBefore) return;
  run.tasks = run.tasks.filter((task) => !isTimer(task));
  if (notBefore !== undefined) ensureChore(change, { kind: "timer" }, notBefore);
}

/** When the sweeper must come for a deadline that has no chore yet. */
export function timerDueAt(run: Run, now: number): number | undefined {
  const deadline = nextDeadline(run, now);
  return deadline === undefined || run.tasks.some(isTimer) ? undefined : deadline - TIMER_LEAD_MS;
}
