import type { Change } from "../record/change.ts";
import { isActive, STATUS_OF } from "../record/run.ts";
import { stopReasonOf } from "../record/stopping.ts";
import { leasedWork, replayOf } from "../record/tasks.ts";
import { hasSession, isQueued } from "../record/waits.ts";
import type { Reducing } from "./reducing.ts";

const SUSPENSIONS = {
  awaiting_approval: { reason: "approval", kind: "awaiting-input" },
  awaiting_signal: { reason: "signal", kind: "other" },
  sleeping: { reason: "sleep", kind: "other" },
  credit_exhausted: { reason: "credit", kind: "other" },
  budget_exhausted: { reason: "token-budget", kind: "awaiting-budget" },
} as const;

/** Sets the status, and adds the events that say how it changed. */
export function updateStatus(change: Change, { before }: Reducing): void {
  const { run, events, now, plan } = change;
  const queued = isQueued(run);
  // A turn has not stopped while its session is owed anything.
  const stopReason = queued || hasSession(run) ? undefined : stopReasonOf(change);
  const untouched =
    before.status === "queued" &&
    !leasedWork(run).length &&
    !replayOf(run)?.lease &&
    !run.tasks.some(({ held }) => held) &&
    !run.children.length &&
    !run.waits.some(({ owner }) => owner);
  run.status = stopReason ? STATUS_OF[stopReason] : untouched || (queued && !run.turn) ? "queued" : "running";
  run.stopReason = stopReason;

  const moved = change.resuming || !stopReason || events.some(({ type }) => /^(step|session)\./.test(type));
  const resumed = !isActive(before.status) && moved;
  if (resumed)
    events.unshift({
      type: "run.resumed",
      data: { manifestId: run.agent, startStepIndex: Math.max(0, before.root.next - 1) },
    });

  const { timeoutMs, retentionMs } = plan.settings;
  const isWaitingItsTurn = queued || (run.turn && run.turn.stage !== "open");
  run.deadline =
    stopReason || run.stop || isWaitingItsTurn || timeoutMs === undefined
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
}
