import type { QueueMove } from "../../core/flow/queues.ts";
import type { Bucket } from "../../core/flow/window.ts";
import type { Entry } from "../../core/record/waits.ts";
import { kindOfQueue } from "../../core/schema/flow.ts";
import type { Item, Key, Table, Write } from "../host/ports.ts";
import type { Counter, Holder, StoredQueue, StoredWaiter } from "./queue.ts";
import { counterKey, queueKey, waiterKey } from "./queue.ts";

/** The commits that free a place see to the waiters. The sweeper looks this often, in case a process died just then. */
export const QUEUE_CHECK_MS = 15_000;

/** The list of counters, and so of the queues that have waiters, by tenant. */
export const QUEUE_LIST = "queues";

/** An item's key can be used again, so its version is random. A writer that read the old one cannot match the new. */
export const itemAt = (key: Key, value: unknown, indexes?: Pick<Item, "dueAt" | "listed">): Item => ({
  ...key,
  data: JSON.stringify(value),
  version: Math.ceil(Math.random() * 2 ** 40),
  ...indexes,
});

/** A counter is due, and listed, for as long as it counts a waiter. Moving either costs an index write, so they stay. */
export function counterWrite(key: Key, stored: Item | undefined, counter: Counter, now: number): Write {
  const ifVersion = stored?.version ?? 0;
  if (counter.length <= 0) return { delete: key, ifVersion };
  const [queue, [, tenant, number]] = [key.pk.slice("queue#".length), key.sk.split("/")];
  const listed = kindOfQueue(queue) === "session" ? undefined : { pk: QUEUE_LIST, sk: `${tenant} ${queue} ${number}` };
  return { put: itemAt(key, counter, { dueAt: stored?.dueAt ?? now + QUEUE_CHECK_MS, listed }), ifVersion };
}

/** A window is removed some time after it has ceased to count. The time is coarse, so that it seldom moves. */
export function windowWrite(
  queue: string,
  window: number,
  stored: Item | undefined,
  buckets: Bucket[],
  perMs: number,
): Write {
  const unit = Math.max(perMs, 60_000);
  const dueAt = Math.ceil(((buckets.at(-1)?.to ?? 0) + perMs) / unit + 1) * unit;
  return { put: itemAt(queueKey(queue, `rate/${window}`), buckets, { dueAt }), ifVersion: stored?.version ?? 0 };
}

export const waiterWrite = (queue: string, waiter: Omit<StoredWaiter, "version">): Write => ({
  put: itemAt(waiterKey(queue, waiter.tenant, waiter), waiter),
});

export type Mover = Holder & { host?: string };

/** A number is given out under the condition on its counter, so no two waiters of a tenant get the same. */
async function counterWrites(
  table: Table,
  queue: string,
  { tenant, since: now }: Mover,
  { joins, drops }: Pick<QueueMove, "joins" | "drops">,
  read: StoredQueue | undefined,
): Promise<Write[]> {
  const keyOf = ({ number }: Entry): Key => counterKey(queue, tenant, number);
  const keys = new Map([...drops, ...(joins ? [joins] : [])].map((entry) => [keyOf(entry).sk, keyOf(entry)]));
  const write = async (key: Key): Promise<Write> => {
    const joiner = joins && keyOf(joins).sk === key.sk ? joins : undefined;
    const stored = read?.items.get(key.sk) ?? (joiner ? undefined : await table.get(key));
    const counter: Counter = stored ? JSON.parse(stored.data) : { length: 0, last: 0, since: now };
    counter.length -= drops.filter((entry) => keyOf(entry).sk === key.sk).length;
    if (joiner) Object.assign(counter, { length: counter.length + 1, last: joiner.number, label: joiner.queue.label });
    return counterWrite(key, stored, counter, now);
  };
  return Promise.all([...keys.values()].map(write));
}

/** The writes that go with a run's commit. `read` is the state that the move was made from, if it needed one. */
export async function queueWrites(
  table: Table,
  queue: string,
  mover: Mover,
  move: QueueMove,
  read?: StoredQueue,
): Promise<Write[]> {
  const { host, ...holder } = mover;
  const { joins, drops, takes, leaves, spends, latest } = move;
  const writes: Write[] = drops.map((entry) => ({ delete: waiterKey(queue, mover.tenant, entry) }));
  if (joins) {
    const { rank, number, evicts, queue: known } = joins;
    const isPaced = known.rate && true;
    writes.push(waiterWrite(queue, { ...mover, rank, number, evicts, places: read?.places ?? known.places, isPaced }));
  }
  for (const number of new Set([...takes, ...leaves])) {
    const key = queueKey(queue, `place/${number}`);
    // A place that is taken and left in one commit must have been free all the same.
    const ifVersion = takes.includes(number) ? 0 : undefined;
    writes.push(leaves.includes(number) ? { delete: key, ifVersion } : { put: itemAt(key, holder), ifVersion });
  }
  for (const [window, buckets] of Object.entries(spends?.windows ?? {}))
    writes.push(windowWrite(queue, Number(window), read?.items.get(`rate/${window}`), buckets, spends?.perMs ?? 0));
  if (latest !== undefined) {
    const [key, ifVersion] = [queueKey(queue, "latest"), read?.items.get("latest")?.version ?? 0];
    writes.push(latest ? { put: itemAt(key, latest), ifVersion } : { delete: key, ifVersion });
  }
  return [...writes, ...(await counterWrites(table, queue, mover, move, read))];
}
