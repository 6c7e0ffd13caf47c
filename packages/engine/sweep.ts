import { failureOf, isDelay } from "../core/errors.ts";
import { isObject, parseAnswer } from "../core/json.ts";
import { LEASE_MARGIN_MS } from "../core/leases.ts";
import { LIMITS } from "../core/limits.ts";
import type { Run } from "../core/run.ts";
import { expiryOf } from "../core/schedule.ts";
import { openTasks } from "../core/tasks.ts";
import { wakeWaiters } from "./billing/waiters.ts";
import type { Engine } from "./engine.ts";
import { randomId } from "./ids.ts";
import type { Item, Key } from "./ports.ts";
import { apply, failOnFault } from "./runs/apply.ts";
import { deleteRun, erase, eraseLeftovers } from "./runs/delete.ts";
import { startDrivers, waitFor } from "./runs/drivers.ts";
import { inBatches } from "./store/documents.ts";
import { parseRecord, readRecord } from "./store/records.ts";

/** The index holds only keys, so even a great backlog can be read whole and put in order. */
const MAX_DUE = 1_000_000;
const WIDTH = 16;

/** How long an item that could not be dealt with stays out of the way, by whether the cause may pass. */
const POSTPONED_MS = { passing: 5000, lasting: 60_000 };

/** Fires the run's timers, and starts a driver for each task that is ready. A spare driver is harmless. */
async function revive(engine: Engine, run: Run, gone?: string[]): Promise<number> {
  try {
    const ticked = (await apply(engine, run, { type: "tick", gone }))?.run;
    const ready = ticked ? openTasks(ticked).filter((task) => waitFor(task, engine.clock.now()) === 0) : [];
    if (ticked) await startDrivers(engine, ticked, ready, randomId());
    return ready.length;
  } catch (error) {
    if (!(await failOnFault(engine, run, error))) throw error;
    return 0;
  }
}

/** Gives whether the run had work that nobody was doing. */
async function attendRun(engine: Engine, item: Item): Promise<boolean> {
  const run = parseRecord(item);
  if (run.deleting) await erase(engine, run);
  else if ((expiryOf(run) ?? Number.POSITIVE_INFINITY) <= engine.clock.now()) await deleteRun(engine, run, run.version);
  else return (await revive(engine, run)) > 0;
  return false;
}

const remove = async ({ table }: Engine, { pk, sk, version }: Item): Promise<void> =>
  void (await table.write([{ delete: { pk, sk }, ifVersion: version }]));

/** `name` is what follows the kind in the item's partition. True says that the item was overdue. */
type Attend = (engine: Engine, item: Item, name: string) => Promise<unknown>;

/** What is done with each kind of item when it falls due, the most urgent first. */
const KINDS = new Map<string, Attend>([
  ["run", attendRun],
  ["account", (engine, _, tenant) => wakeWaiters(engine, tenant)],
  ["holding", async (engine, _, trigger) => (await import("./triggers/held.ts")).releaseHeld(engine, trigger)],
  [
    "deleted-session",
    async (engine, item) => (await import("./conversations/delete-session.ts")).finishDeleting(engine, item),
  ],
  ["erased", (engine, item, uid) => eraseLeftovers(engine, uid).then(() => remove(engine, item))],
  ["live", remove],
  ["once", remove],
  ["deliveries", remove],
  ["ledger", async (engine, item, tenant) => (await import("./billing/stripe.ts")).exportUsage(engine, tenant, item)],
]);

const kindOf = ({ pk }: Key): string => pk.split("#", 1)[0] ?? "";

/** A record has its own copy of its due time, which a postponement leaves as it was. */
function dueSince({ data, dueAt = 0 }: Item): number {
  const stored = parseAnswer(data);
  return isObject(stored) && typeof stored.dueAt === "number" ? Math.min(stored.dueAt, dueAt) : dueAt;
}

/** Moves an item in the index and changes nothing else, not even its version. Its next write puts it back in its place. */
async function postpone({ table, clock }: Engine, item: Item, delayMs: number): Promise<void> {
  await table.write([{ put: { ...item, dueAt: clock.now() + delayMs }, ifVersion: item.version }]);
}

/** Gives how late the item is, if it is a run that nobody was working on, or anything that could not be dealt with. */
async function attend(engine: Engine, key: Key, now: number): Promise<number | undefined> {
  let item: Item | undefined;
  try {
    // The index may be stale.
    item = await engine.table.get(key);
    if (item?.dueAt === undefined || item.dueAt > now) return undefined;
    const work = KINDS.get(kindOf(key));
    if (!work) throw new Error("This version of Stepwell does not know its kind");
    return (await work(engine, item, key.pk.split("#")[1] ?? "")) === true ? now - dueSince(item) : undefined;
  } catch (thrown) {
    const error = failureOf(thrown);
    engine.log("error", "The sweeper could not attend to an item.", { item: key.pk, error });
    const delayMs = isDelay(error) ? POSTPONED_MS.passing : POSTPONED_MS.lasting;
    if (item) await postpone(engine, item, delayMs).catch(() => {});
    return item ? now - dueSince(item) : 0;
  }
}

export type Swept = { overdue: number; lateMs: number };

/** The sweeper comes round again, so it does not wait for a store that fails. */
const impatient = (engine: Engine): Engine => ({ ...engine, patienceMs: 0 });

/**
 * Attends to what is due. Runs come first and get all the time that they need. The rest gets what is left of
 * `periodMs`, so that a backlog of it never keeps the next sweep from its runs, and counts as late if it is not reached.
 */
export async function sweep(patient: Engine, periodMs = 50_000): Promise<Swept> {
  const engine = impatient(patient);
  const { table, clock } = engine;
  const now = clock.now();
  const byKind = new Map<string, Key[]>([...KINDS.keys()].map((kind) => [kind, []]));
  for (const key of await table.due(now, MAX_DUE)) (byKind.get(kindOf(key)) ?? byKind.get("once"))?.push(key);

  const swept = { overdue: 0, lateMs: 0 };
  const note = (lateMs: number | undefined, count = 1): void => {
    if (lateMs === undefined) return;
    swept.overdue += count;
    swept.lateMs = Math.max(swept.lateMs, lateMs);
  };
  for (const [kind, keys] of byKind) {
    let at = 0;
    for (; at < keys.length && (at === 0 || kind === "run" || clock.now() < now + periodMs); at += WIDTH)
      await Promise.all(keys.slice(at, at + WIDTH).map(async (key) => note(await attend(engine, key, now))));
    const oldest = keys[at];
    if (oldest) note(now - ((await table.get(oldest))?.dueAt ?? now), keys.length - at);
  }
  return swept;
}

/** Goes on with the runs of processes that are gone, without waiting for their leases to end. Gives whether to try again. */
export async function recover(patient: Engine): Promise<boolean> {
  const engine = impatient(patient);
  const horizon = engine.clock.now() + LIMITS.taskTimeoutMs + LEASE_MARGIN_MS + 60_000;
  const runs = (await engine.table.due(horizon, MAX_DUE)).filter((key) => kindOf(key) === "run");
  let again = false;
  await inBatches(runs, WIDTH, async (key) => {
    try {
      const run = await readRecord(engine.table, key);
      const gone =
        run?.tasks.flatMap(({ lease }) => (lease && engine.drivers.isGone?.(lease) ? [lease.token] : [])) ?? [];
      if (run && (gone.length || openTasks(run).length)) await revive(engine, run, gone);
    } catch (thrown) {
      const error = failureOf(thrown);
      again ||= isDelay(error);
      engine.log("error", "The sweeper could not attend to an item.", { item: key.pk, error });
    }
  });
  return again;
}
