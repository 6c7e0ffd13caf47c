import pMap from "p-map";
import { failureOf, isDelay } from "../../core/values/errors.ts";
import { isObject, own, parseAnswer } from "../../core/values/json.ts";
import { admitWaiters, attendQueue } from "../admission/queue.ts";
import { wakeWaiters } from "../admission/waiters.ts";
import type { Engine } from "../host/engine.ts";
import type { Errand } from "../host/machine.ts";
import type { Item, Key } from "../host/ports.ts";
import { eraseIfDue, eraseLeftovers, type Leftovers } from "../runs/delete.ts";
import { parseRecord } from "../runs/records.ts";
import { attendSignal } from "../signals/tell.ts";

/** How many items are attended to at once. */
export const WIDTH = 16;

/** An errand ends before the next sweep on AWS, which finds whatever is left. */
const ERRAND_MS = 50_000;

/** How long an item that could not be dealt with stays out of the way, by whether the cause may pass. */
const POSTPONED_MS = { passing: 5000, lasting: 60_000 };

const remove = ({ table }: Engine, { pk, sk, version }: Item): Promise<boolean> =>
  table.write([{ delete: { pk, sk }, ifVersion: version }]);

/** What is done with each kind of item when it falls due. `name` is what follows the kind in the item's partition. */
const KINDS: Record<string, (engine: Engine, item: Item, name: string) => Promise<unknown>> = {
  run: (engine, item) => eraseIfDue(engine, parseRecord(item)),
  account: (engine, _, tenant) => wakeWaiters(engine, tenant),
  queue: attendQueue,
  holding: async (engine, _, trigger) => (await import("../triggers/held.ts")).releaseHeld(engine, trigger),
  "deleted-session": async (engine, item) =>
    (await import("../sessions/turns/delete-session.ts")).finishDeleting(engine, item),
  erased: (engine, item, uid) =>
    eraseLeftovers(engine, uid, JSON.parse(item.data) as Leftovers).then(() => remove(engine, item)),
  forking: async (engine, item) => (await import("../forks/copy.ts")).abandonCopies(engine, item),
  bulk: async (engine, item) => (await import("../bulk/work.ts")).attendBulk(engine, item),
  indexing: async (engine, _, tenant) => (await import("../runs/views/backfill.ts")).indexOlderRuns(engine, tenant),
  signal: attendSignal,
  schedules: async (engine, item) => (await import("../schedules/fire.ts")).attendSchedule(engine, item),
  live: remove,
  once: remove,
  deliveries: remove,
  ledger: async (engine, item, tenant) =>
    (await import("../tenants/stripe-export.ts")).exportUsage(engine, tenant, item),
  stripe: async (engine, item, tenant) => (await import("../tenants/stripe-export.ts")).wakeRows(engine, tenant, item),
};

export const kindOf = ({ pk }: Key): string => pk.split("#", 1)[0] ?? "";

/** A record has its own copy of its due time, which a postponement leaves as it was. */
export function dueSince({ data, dueAt = 0 }: Item): number {
  const stored = parseAnswer(data);
  return isObject(stored) && typeof stored.dueAt === "number" ? Math.min(stored.dueAt, dueAt) : dueAt;
}

/** Does some work on an item, if it really is due: the index may be stale. An item that the work fails on is postponed. */
export async function ifDue(
  engine: Engine,
  key: Key,
  by: number,
  work: (item: Item) => Promise<unknown>,
  onError?: (item: Item | undefined) => void,
): Promise<void> {
  const { table, clock, log } = engine;
  let item: Item | undefined;
  try {
    item = await table.get(key);
    if (item && (item.dueAt ?? Number.POSITIVE_INFINITY) <= by) await work(item);
  } catch (thrown) {
    onError?.(item);
    const error = failureOf(thrown);
    log("error", "An item that is due could not be attended to.", { item: key.pk, error });
    // This changes nothing else, not even the version. The item's next write puts it back in its place.
    const dueAt = clock.now() + (isDelay(error) ? POSTPONED_MS.passing : POSTPONED_MS.lasting);
    if (item) await table.write([{ put: { ...item, dueAt }, ifVersion: item.version }]).catch(() => {});
  }
}

async function attend(engine: Engine, item: Item): Promise<void> {
  const handle = own(KINDS, kindOf(item));
  if (!handle) throw new Error("This version of Stepwell does not know its kind");
  await handle(engine, item, item.pk.split("#")[1] ?? "");
}

export async function runErrand(
  engine: Engine,
  { driver, items, early, queue }: Errand,
  isRetried?: boolean,
): Promise<void> {
  if (queue)
    return engine.locks.hold(`queue#${queue}`, () => admitWaiters(engine, queue, { errand: driver, isRetried }));
  const end = engine.clock.now() + ERRAND_MS;
  const hasTime = (): boolean => engine.clock.now() < end && !engine.halted.signal.aborted;
  const dueBy = (): number => (early ? Number.POSITIVE_INFINITY : engine.clock.now());
  const attendInTime = (key: Key): unknown => hasTime() && ifDue(engine, key, dueBy(), (item) => attend(engine, item));
  await pMap(items, attendInTime, { concurrency: WIDTH });
}
