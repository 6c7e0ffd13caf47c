import type { Run } from "../../core/record/run.ts";
import type { QueueMove, QueueState, Waiter } from "../../core/reducer/queue.ts";
import { pad } from "../host/ids.ts";
import type { Item, Key, Table, Write } from "../host/ports.ts";
/* A queue is a partition, with an item for each place that is taken and one for each waiter. */

/** `host` is the process that queued it. */
export type StoredWaiter = Waiter & { host?: string; version: number };

/** More than any queue lets in at once. */
const PAGE = 128;

/** The commits that free a place see to the waiters. The sweeper looks this often, in case a process died just then. */
export const QUEUE_CHECK_MS = 15_000;

const partitionOf = (queue: string): string => `queue#${queue}`;
const placeKey = (queue: string, number: number): Key => ({ pk: partitionOf(queue), sk: `place/${number}` });
export const waiterKey = (queue: string, number: number): Key => ({
  pk: partitionOf(queue),
  sk: `wait/${pad(number, 12)}`,
});

/** The one item that keeps a queue due while anyone waits. It holds the number of places. */
export const reminderKey = (queue: string): Key => ({ pk: partitionOf(queue), sk: "due" });

/** An item's key can be used again, so its version is random. A writer that read the old one cannot match the new. */
const itemAt = (key: Key, value: unknown): Item => ({
  ...key,
  data: JSON.stringify(value),
  version: Math.ceil(Math.random() * 2 ** 40),
});

export const reminderWrite = (queue: string, places: number, now: number): Write => ({
  put: { ...itemAt(reminderKey(queue), places), dueAt: now + QUEUE_CHECK_MS },
});

export const waiterWrite = (queue: string, { number, ...waiter }: Omit<StoredWaiter, "version">): Write => ({
  put: itemAt(waiterKey(queue, number), waiter),
});

export type StoredQueue = Omit<QueueState, "waiters"> & { waiters: StoredWaiter[]; holders: string[] };

export async function readQueue(table: Table, queue: string): Promise<StoredQueue> {
  const range = { pk: partitionOf(queue), from: "place/" };
  const items = await table.query({ ...range, limit: PAGE });
  const [last] = items.length < PAGE ? items.slice(-1) : await table.query({ ...range, reverse: true, limit: 1 });
  const read = (kind: string, from: Item[]): StoredWaiter[] =>
    from
      .filter(({ sk }) => sk.startsWith(kind))
      .map(({ sk, data, version }) => ({ ...JSON.parse(data), number: Number(sk.slice(kind.length)), version }));
  const places = read("place/", items);
  return {
    taken: places.map(({ number }) => number),
    holders: places.map(({ runId }) => runId),
    waiters: read("wait/", items),
    last: read("wait/", last ? [last] : [])[0]?.number ?? 0,
  };
}

/** The writes that go with a run's commit. */
export function queueWrites({ tenant, runId, updatedAt }: Run, move: QueueMove, host?: string): Write[] {
  const { queue, joins, drops = [], takes, leaves } = move;
  const writes: Write[] = drops.map((number) => ({ delete: waiterKey(queue, number) }));
  if (joins) {
    const waiter = waiterWrite(queue, { tenant, runId, host, number: joins.number });
    writes.push({ ...waiter, ifVersion: 0 }, reminderWrite(queue, joins.places, updatedAt));
  }
  // A place that is taken and left in one commit must have been free all the same.
  const ifVersion = takes === undefined ? undefined : 0;
  if (leaves !== undefined) writes.push({ delete: placeKey(queue, leaves), ifVersion });
  else if (takes !== undefined) writes.push({ put: itemAt(placeKey(queue, takes), { tenant, runId }), ifVersion });
  return writes;
}
