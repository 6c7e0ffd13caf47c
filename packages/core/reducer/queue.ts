import type { Run } from "../record/run.ts";
import { dropWait, queueWaitOf } from "../record/waits.ts";
/*
 * A queue has places, and waiters in order of arrival. A run joins it, takes a place and leaves in its own commits, so
 * the queue's items always agree with the records.
 */

export type Queue = { name: string; places: number };

export type Waiter = Pick<Run, "tenant" | "runId"> & { number: number };

/** A queue as the caller has read it: the places that are taken, the first waiters, and the number of the last. */
export type QueueState = { taken: number[]; waiters: Waiter[]; last: number };

/** What one commit does to a queue. Each part is written on a condition, so a move made from an old state fails. */
export type QueueMove = {
  queue: string;
  /** The entry that the run adds, in a queue with so many places. */
  joins?: { number: number; places: number };
  /** The entries that it removes. */
  drops?: number[];
  takes?: number;
  leaves?: number;
};

/** The waiters that can go on now. */
export const admissible = (places: number, { taken, waiters }: QueueState): Waiter[] =>
  waiters.slice(0, Math.max(0, places - taken.length));

/** Gives the run a free place unless an earlier waiter is owed it, and otherwise an entry behind all that wait. */
export function enterQueue(run: Run, { name: queue, places }: Queue, state: QueueState): QueueMove | undefined {
  const wait = queueWaitOf(run);
  const free = Array.from({ length: places }, (_, number) => number).filter((one) => !state.taken.includes(one));
  const own = state.waiters.find(({ tenant, runId }) => tenant === run.tenant && runId === run.runId);
  const takes = free[own ? state.waiters.indexOf(own) : state.waiters.length];
  if (takes !== undefined) {
    if (wait) dropWait(run, wait);
    run.place = { queue, number: takes };
    return { queue, takes, drops: [...new Set([own?.number ?? [], wait?.number ?? []].flat())] };
  }
  if (wait) return undefined;
  run.waits.push({ kind: "queue", queue, number: state.last + 1 });
  return { queue, joins: { number: state.last + 1, places } };
}

/** Gives up the run's place, or its wait for one. `earlier` is what the same commit has done so far. */
export function leaveQueue(run: Run, earlier?: QueueMove): QueueMove | undefined {
  const [{ place }, wait] = [run, queueWaitOf(run)];
  delete run.place;
  if (place) return { ...earlier, queue: place.queue, leaves: place.number };
  if (wait) dropWait(run, wait);
  return wait && { queue: wait.queue, drops: [wait.number] };
}
