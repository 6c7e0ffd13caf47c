import type { QueueKind } from "../schema/flow.ts";
import { kindOfQueue } from "../schema/flow.ts";
import type { Json } from "../values/json.ts";
import type { Slot } from "../values/slots.ts";
import type { Decision, Owner, Run } from "./run.ts";

/** Something outside the run that it is waiting for. A waiting run holds no execution, and polls nothing. */
export type Wait = ApprovalWait | SleepWait | SignalWait | QueueWait;

/** A wait of one step. It keeps its `result` until that step takes it. */
type StepWait<Result> = { id: number; owner: Owner; deadline?: number; result?: Slot<Result> };

export type ApprovalWait = Omit<StepWait<never>, "result"> & {
  kind: "approval";
  request: Slot;
  decision?: Slot<Decision>;
};

/** A `brief` one leaves the run running. */
export type SleepWait = StepWait<null> & { kind: "sleep"; deadline: number; brief?: boolean };

export type Received = { received: true; name: string; data: Json } | { received: false };

export type SignalWait = StepWait<Received> & {
  kind: "signal";
  names: string[];
  key?: string;
  /** The time of the earliest signal that it takes. */
  since: number;
  /** The store knows that the run listens, so a sender will tell it. */
  listed?: boolean;
  /** How often a look for signals has been asked for, and which of those times has last had its answer. */
  asked: number;
  answered: number;
  /** Its deadline has passed, and a last look decides. */
  overdue?: boolean;
};

/** Where a run stands among a queue's waiters. A lower rank goes first. */
export type Entry = { rank: number; number: number };

/** A run has at most one in each queue. At its deadline it looks at the queue again. A debounce has no entry. */
export type QueueWait = { kind: "queue"; queue: string; entry?: Entry; deadline?: number; owner?: undefined };

const isClosed = (wait: Wait): boolean =>
  ("decision" in wait && !!wait.decision) || ("result" in wait && !!wait.result);

/** A run that is stopping takes no answer, and may still need its place. */
export const openWaits = (run: Run): Wait[] =>
  run.waits.filter((wait) => wait.kind === "queue" || (!run.stop && !isClosed(wait)));

export const openApprovals = (run: Run): ApprovalWait[] => openWaits(run).filter((wait) => wait.kind === "approval");

export const openSignalWaits = (run: Run): SignalWait[] => openWaits(run).filter((wait) => wait.kind === "signal");

export const needsLook = ({ asked, answered }: SignalWait): boolean => answered < asked;

export const waitIn = (run: Run, name: string): QueueWait | undefined =>
  run.waits.find((wait): wait is QueueWait => wait.kind === "queue" && wait.queue === name);

const isInQueue = (wait: Wait, ...kinds: QueueKind[]): wait is QueueWait =>
  wait.kind === "queue" && kinds.includes(kindOfQueue(wait.queue));

/** It holds up some model calls, and the rest of the run goes on. */
export const isForCalls = (wait: Wait): wait is QueueWait => isInQueue(wait, "provider", "recovery");

/** The whole run waits. */
export const isQueued = ({ waits }: Run): boolean => waits.some((wait) => wait.kind === "queue" && !isForCalls(wait));

/** Not even a step that needs no worker may begin. */
export const isAtGate = (run: Run): boolean =>
  run.gate !== undefined || run.waits.some((wait) => isInQueue(wait, "schedule", "concurrency"));

export const hasSession = ({ places = [] }: Run): boolean =>
  places.some(({ queue }) => kindOfQueue(queue) === "session");

export function dropWait(run: Run, wait: Wait): void {
  run.waits = run.waits.filter((other) => other !== wait);
}

/** Gives the result of a sleep or of a wait for a signal to its step, once. */
export function takeWait<Result>(run: Run, id: number): Slot<Result> | undefined {
  const wait = run.waits.find((one) => one.owner && one.id === id);
  if (!wait || !("result" in wait) || !wait.result) return undefined;
  dropWait(run, wait);
  return wait.result as Slot<Result>;
}
