import type { QueueState, Waiter } from "../../core/flow/queue.ts";
import type { Bucket } from "../../core/flow/window.ts";
import type { Entry } from "../../core/record/waits.ts";
import type { Queue, QueueLabel } from "../../core/schema/flow.ts";
import { kindOfQueue } from "../../core/schema/flow.ts";
import { pad } from "../host/ids.ts";
import type { Item, Key, Table } from "../host/ports.ts";
import { scan } from "./documents.ts";

/*
 * A queue is a partition. It has an item for each place that is taken and for each waiter, so a wide queue has no one
 * item that all its users write. Each tenant's waiters are counted in up to `COUNTERS` items, by their numbers.
 */

export const COUNTERS = 32;

/** `host` is the process that queued it. `places` and `isPaced` are what it knew of the queue. */
export type StoredWaiter = Waiter & {
  since: number;
  host?: string;
  places?: number;
  isPaced?: boolean;
  evicts?: boolean;
  version: number;
};

export type Holder = { tenant: string; runId: string; since: number };

export type Counter = { length: number; last: number; since: number; label?: QueueLabel };

/** How a provider that is in trouble is tried again. `pauses` is how many have followed each other with no success. */
export type Pace = { places: number; pauses: number; pausedAt: number; pausedUntil: number };

export const queueKey = (queue: string, sk: string): Key => ({ pk: `queue#${queue}`, sk });

const ranksFrom = (rank: number): string => `wait/${pad(rank, 3)}/`;

export const waiterKey = (queue: string, tenant: string, { rank, number }: Entry): Key =>
  queueKey(queue, `${ranksFrom(rank)}${pad(number, 12)}/${tenant}`);

export const counterKey = (queue: string, tenant: string, number: number): Key =>
  queueKey(queue, `count/${tenant}/${number % COUNTERS}`);

/** Says which errand is letting a busy queue's waiters on. It holds until it is due. */
export const usherKey = (queue: string): Key => queueKey(queue, "by");

/** Several of its waiters may be able to go on at once. */
export const isWide = ([first, ...others]: StoredWaiter[]): boolean =>
  others.length >= 2 && (first?.isPaced === true || (first?.places ?? 0) > 1);

export const waiterOf = ({ data, version }: Item): StoredWaiter => ({ ...JSON.parse(data), version });

export const waitersFrom = async (table: Table, queue: string, rank: number, limit: number): Promise<StoredWaiter[]> =>
  (await table.query({ pk: queueKey(queue, "").pk, from: ranksFrom(rank), limit })).map(waiterOf);

export const countersOf = (table: Table, queue: string, tenant: string): Promise<Item[]> =>
  table.query({ pk: queueKey(queue, "").pk, from: `count/${tenant}/`, to: `count/${tenant}/~`, limit: COUNTERS + 1 });

/** `items` are all that were read but the places and the waiters, by sort key. Writes depend on their versions. */
export type StoredQueue = Omit<QueueState, "waiters"> & {
  waiters: StoredWaiter[];
  holders: Holder[];
  items: Map<string, Item>;
};

/** As many waiters as could go on at once. A session's are all read. */
const pageFor = ({ name, places = 32 }: Queue): number =>
  kindOfQueue(name) === "session" ? 128 : Math.min(Math.max(places, 4), COUNTERS);

/** With `joining`, it is read for a run that may have to join it. */
export async function readQueue(
  table: Table,
  queue: Queue,
  joining?: { tenant: string; rank: number },
): Promise<StoredQueue> {
  const { name, places = 0 } = queue;
  const page = pageFor(queue);
  const state: StoredQueue = {
    ...{ taken: [], holders: [], waiters: [], length: 0, last: 0, fronts: {}, windows: {}, items: new Map() },
    ...{ luck: Math.random(), skip: 0 },
  };
  // The kinds of item come in the order of their names, so the waiters are last.
  for await (const item of scan(table, { pk: queueKey(name, "").pk, from: "latest" }, places + page + 20)) {
    const [kind, number] = item.sk.split("/");
    if (kind === "wait") {
      state.more = state.waiters.length === page;
      if (state.more) break;
      const waiter = waiterOf(item);
      state.waiters.push(waiter);
      state.fronts[waiter.rank] ??= waiter.number;
    } else if (kind === "place") {
      state.taken.push(Number(number));
      state.holders.push(JSON.parse(item.data));
    } else {
      state.items.set(item.sk, item);
      const value = JSON.parse(item.data);
      if (kind === "rate") state.windows[Number(number)] = value as Bucket[];
      else if (kind === "latest") state.latest = value;
      else Object.assign(state, { places: (value as Pace).places, pausedUntil: (value as Pace).pausedUntil });
    }
  }
  if (!joining || !state.waiters.length) return state;

  for (const item of await countersOf(table, name, joining.tenant)) {
    const { length, last } = JSON.parse(item.data) as Counter;
    state.items.set(item.sk, item);
    state.length += length;
    state.last = Math.max(state.last, last);
  }
  const isUnseen = state.more && !(joining.rank in state.fronts);
  for (const { rank, number } of isUnseen ? await waitersFrom(table, name, joining.rank, 1) : [])
    state.fronts[rank] = number;
  return state;
}
