import pMap, { pMapSkip } from "p-map";
import type { Run, Task } from "../../core/record/run.ts";
import { openTasks } from "../../core/record/tasks.ts";
import { LEASE_MARGIN_MS } from "../../core/reducer/leases.ts";
import { failureOf, isDelay } from "../../core/values/errors.ts";
import { LIMITS } from "../../core/values/limits.ts";
import type { Engine } from "../host/engine.ts";
import { randomId } from "../host/ids.ts";
import type { Item, Key } from "../host/ports.ts";
import { apply, failOnFault } from "../runs/apply.ts";
import { isToBeErased } from "../runs/delete.ts";
import { goneLeases, startDrivers, startErrand, waitFor } from "../runs/drivers.ts";
import { parseRecord, readRecord } from "../runs/records.ts";
import { dueInConfig } from "../schedules/configured.ts";
import { dueSince, ifDue, kindOf, WIDTH } from "./errands.ts";

/** The index holds only keys, so even a great backlog can be read whole and put in order. */
const MAX_DUE = 1_000_000;

/** An errand's keys must fit in an execution's input. What one sweep does not hand on is left for the next. */
const KEYS_PER_ERRAND = 500;
const ERRANDS_PER_KIND = 24;

/** By then an item has had a sweep and a whole errand's time. */
const LATE_MS = 120_000;

/** Fires the run's timers, and starts a driver for each task that is ready. A spare driver is harmless. */
async function revive(engine: Engine, run: Run, gone?: string[]): Promise<number> {
  try {
    const ticked = await apply(engine, run, { type: "tick", gone });
    if (!ticked) return 0;
    const isReady = (task: Task): boolean => waitFor(task, engine.clock.now()) === 0;
    const open = openTasks(ticked.run);
    await startDrivers(
      engine,
      ticked.run,
      open.filter((task) => isReady(task) || task.job.kind === "timer"),
      randomId(),
    );
    return open.filter(isReady).length;
  } catch (error) {
    if (!(await failOnFault(engine, run, error))) throw error;
    return 0;
  }
}

/** `hasQueues`: some run waits in a queue. */
export type Swept = { overdue: number; lateMs: number; hasQueues?: boolean };

/** The sweeper comes round again, so it does not wait for a store that fails. */
const impatient = (engine: Engine): Engine => ({ ...engine, patienceMs: 0 });

function note(swept: Swept, lateMs: number, count = 1): void {
  swept.overdue += count;
  swept.lateMs = Math.max(swept.lateMs, lateMs);
}

/** Gives whether all that is due for the run is to be erased. */
async function attendRun(engine: Engine, key: Key, now: number, swept: Swept): Promise<boolean> {
  let isOver = false;
  const noteLate = (item?: Item): void => note(swept, item ? now - dueSince(item) : 0);
  const attend = async (item: Item): Promise<void> => {
    const run = parseRecord(item);
    isOver = isToBeErased(run, now);
    if (!isOver && (await revive(engine, run))) noteLate(item);
  };
  await ifDue(engine, key, now, attend, noteLate);
  return isOver;
}

async function handOn(engine: Engine, kind: string, keys: Key[], now: number, swept: Swept): Promise<void> {
  const oldest = keys[0] && (await engine.table.get(keys[0]).catch(() => undefined));
  const lateMs = oldest?.dueAt === undefined ? 0 : now - dueSince(oldest);
  if (lateMs > LATE_MS) note(swept, lateMs, keys.length);
  for (let n = 0; n < ERRANDS_PER_KIND && n * KEYS_PER_ERRAND < keys.length; n++)
    await startErrand(engine, keys.slice(n * KEYS_PER_ERRAND, (n + 1) * KEYS_PER_ERRAND), { purpose: `${kind} ${n}` });
}

/** Finds what is due, and starts drivers for it. Each kind has errands of its own, so no backlog holds up another. */
export async function sweep(patient: Engine): Promise<Swept> {
  const engine = impatient(patient);
  const now = engine.clock.now();
  const byKind = new Map<string, Key[]>([["run", []]]);
  for (const key of await engine.table.due(now, MAX_DUE)) {
    const keys = byKind.get(kindOf(key)) ?? [];
    if (keys.push(key) === 1) byKind.set(kindOf(key), keys);
  }
  const swept: Swept = { overdue: 0, lateMs: 0 };
  if (byKind.has("queue")) swept.hasQueues = true;
  const toErase = async (key: Key): Promise<Key | typeof pMapSkip> =>
    (await attendRun(engine, key, now, swept)) ? key : pMapSkip;
  byKind.set("run", await pMap(byKind.get("run") ?? [], toErase, { concurrency: WIDTH }));
  for (const [kind, keys] of byKind) await handOn(engine, kind, keys, now, swept);
  const scheduled = engine.host.config.schedules && (await dueInConfig(engine, now));
  if (scheduled?.length) await startErrand(engine, scheduled, { purpose: "the config's schedules", early: true });
  return swept;
}

/** Goes on with the runs of processes that are gone, without waiting for their leases to end. Gives whether to try again. */
export async function recover(patient: Engine): Promise<boolean> {
  const engine = impatient(patient);
  const horizon = engine.clock.now() + LIMITS.taskTimeoutMs + LEASE_MARGIN_MS + 60_000;
  const due = await engine.table.due(horizon, MAX_DUE);
  const [runs = [], queues = []] = ["run", "queue"].map((kind) => due.filter((key) => kindOf(key) === kind));
  const counters = queues.filter(({ sk }) => sk.startsWith("count/"));
  if (counters.length) await startErrand(engine, counters, { early: true });
  let again = false;
  const reclaim = async (key: Key): Promise<void> => {
    try {
      const run = await readRecord(engine.table, key);
      const gone = run ? goneLeases(engine, run) : [];
      if (run && (gone.length || openTasks(run).length)) await revive(engine, run, gone);
    } catch (thrown) {
      const error = failureOf(thrown);
      again ||= isDelay(error);
      engine.log("error", "The sweeper could not attend to an item.", { item: key.pk, error });
    }
  };
  await pMap(runs, reclaim, { concurrency: WIDTH });
  return again;
}
