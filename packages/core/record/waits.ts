import type { Slot } from "../values/slots.ts";
import type { Decision, Owner, Run } from "./run.ts";
/** Something outside the run that it is waiting for. A waiting run holds no execution, and polls nothing. */
export type Wait = ApprovalWait | QueueWait;

/** It keeps its `decision` until its owner takes that. */
export type ApprovalWait = {
  kind: "approval";
  id: number;
  owner: Owner;
  request: Slot;
  deadline?: number;
  decision?: Slot<Decision>;
};

/** The whole run waits for a place. `number` is that of its entry among the queue's waiters. */
export type QueueWait = { kind: "queue"; queue: string; number: number; owner?: undefined; deadline?: undefined };

/** A run that is stopping takes no decision, and may still need its place. */
export const openWaits = (run: Run): Wait[] =>
  run.waits.filter((wait) => wait.kind === "queue" || (!run.stop && !wait.decision));

export const openApprovals = (run: Run): ApprovalWait[] => openWaits(run).filter((wait) => wait.kind === "approval");

export const queueWaitOf = (run: Run): QueueWait | undefined => run.waits.find((wait) => wait.kind === "queue");

export function dropWait(run: Run, wait: Wait): void {
  run.waits = run.waits.filter((other) => other !== wait);
}
