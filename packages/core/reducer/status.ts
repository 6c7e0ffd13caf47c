import { openWaits } from "../record/approvals.ts";
import type { Change } from "../record/change.ts";
import { isActive, type Run, STATUS_OF, type StopReason } from "../record/run.ts";
import { fundedWork, isWork, leasedWork, wantedWork } from "../record/tasks.ts";
import { onceRecorded } from "./session.ts";

const SUSPENSIONS = {
  awaiting_approval: { reason: "approval", kind: "awaiting-input" },
  credit_exhausted: { reason: "credit", kind: "other" },
  budget_exhausted: { reason: "token-budget", kind: "awaiting-budget" },
} as const;

/** Undefined while there is work. Suspended is never written as such: it means that the run has waits and no work. */
function stopReasonOf({ run, unfinished }: Change): StopReason | undefined {
  const children = run.children.filter(({ owner }) => owner);
  const working = leasedWork(run).length > 0 || children.some(({ status }) => isActive(status));
  if (run.stop) return working && !run.stop.abrupt ? undefined : run.stop.reason;
  if (working || fundedWork(run).length > 0 || (unfinished && isActive(run.status))) return undefined;
  if (wantedWork(run).length && !run.bill.starved) return undefined;
  const below = children.map((child) => child.stop?.reason);
  if (openWaits(run).length || below.includes("awaiting_approval")) return "awaiting_approval";
  if (wantedWork(run).length || below.includes("credit_exhausted")) return "credit_exhausted";
  return run.tasks.some(isWork) || below.includes("budget_exhausted") ? "budget_exhausted" : undefined;
}

/** Sets the status, and adds the events that say how it changed. Gives whether a new attempt begins. */
export function updateStatus(change: Change, before: Run): boolean {
  const { run, events, now, plan } = change;
  const stopReason = onceRecorded(change, stopReasonOf(change));
  const untouched = before.status === "queued" && !leasedWork(run).length && !run.children.length;
  run.status = stopReason ? STATUS_OF[stopReason] : untouched ? "queued" : "running";
  run.stopReason = stopReason;

  const moved = change.resuming || !stopReason || events.some(({ type }) => type.startsWith("step."));
  const resumed = !isActive(before.status) && moved;
  if (resumed)
    events.unshift({
      type: "run.resumed",
      data: { manifestId: run.agent, startStepIndex: Math.max(0, before.root.next - 1) },
    });

  const { timeoutMs, retentionMs } = plan.settings;
  const waitsForSession = run.session && !run.session.memo;
  run.deadline =
    stopReason || run.stop || waitsForSession || timeoutMs === undefined
      ? undefined
      : (run.deadline ?? now + timeoutMs);
  const ended = stopReason !== undefined && run.stop !== undefined;
  // A child goes with its parent, which may still need it.
  run.expiresAt = ended && retentionMs !== undefined && !run.parent ? (run.expiresAt ?? now + retentionMs) : undefined;

  if (!stopReason) delete run.stoppedAt;
  else if (resumed || stopReason !== before.stopReason) {
    run.stoppedAt = now;
    const suspension = stopReason in SUSPENSIONS && SUSPENSIONS[stopReason as keyof typeof SUSPENSIONS];
    const data = { stopReason, ...suspension, error: run.stop?.error, usage: run.usage };
    change.emit(`run.${STATUS_OF[stopReason]}`, undefined, data, { output: run.stop?.output });
  }
  return resumed;
}
