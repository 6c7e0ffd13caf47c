import pMap from "p-map";
import { childRunId } from "../../core/record/children.ts";
import type { Run } from "../../core/record/run.ts";
import { openSignalWaits } from "../../core/record/waits.ts";
import type { Engine } from "../host/engine.ts";
import type { Item } from "../host/ports.ts";
import { failOnFault } from "../runs/apply.ts";
import { startErrand } from "../runs/drivers.ts";
import type { RunKey } from "../runs/records.ts";
import { loadRun } from "../runs/records.ts";
import { sendAndReport } from "../runs/report.ts";
import type { StoredListener, StoredSignal } from "../store/signals.ts";
import { isHead, listenersAfter, SIGNAL_LIFE_MS } from "../store/signals.ts";
import { lookFor } from "./look.ts";

/* A signal stays due until every run that listens has been told, so a sender that dies loses nothing. */

/** How long the sweeper leaves a signal to whoever is telling of it. */
export const TELLING_MS = 10_000;

const PAGE = 200;
const WIDTH = 16;

/** After this long, the rest goes to a new errand. */
const TURN_MS = 30_000;

/** Gives the run as it was found. */
async function tellRun(engine: Engine, key: RunKey, { name }: StoredSignal): Promise<Run | undefined> {
  const run = await loadRun(engine.table, key);
  if (!run || run.uid !== (key.uid ?? run.uid)) return undefined;
  const waits = openSignalWaits(run).filter(({ names }) => names.includes(name));
  try {
    const looks = (await lookFor(engine, run, waits)).filter(({ found }) => found);
    if (looks.length) await sendAndReport(engine, run, { type: "looked", looks });
  } catch (error) {
    if (!(await failOnFault(engine, run, error))) throw error;
  }
  return run;
}

async function tellTree(engine: Engine, key: RunKey, signal: StoredSignal): Promise<void> {
  const run = await tellRun(engine, key, signal);
  if (run?.forkedTo) return tellTree(engine, { tenant: key.tenant, runId: run.forkedTo }, signal);
  for (const { id } of run?.children ?? [])
    await tellTree(engine, { tenant: key.tenant, runId: childRunId(run as Run, id) }, signal);
}

/** Tells the next listeners, and gives how far that has come. */
async function tellSome(engine: Engine, { pk }: Item, signal: StoredSignal, limit: number): Promise<true | string> {
  const { tenant, root: runId, told } = signal;
  if (runId !== undefined) return tellTree(engine, { tenant, runId }, signal).then(() => true);
  const page = await engine.table.query({ ...listenersAfter(pk, told as string | undefined), limit });
  const tellOne = ({ data }: Item): Promise<unknown> =>
    tellRun(engine, { tenant, ...(JSON.parse(data) as StoredListener) }, signal);
  // One run that cannot be told is tried again later, and keeps no other of its page waiting.
  await pMap(page, tellOne, { concurrency: WIDTH, stopOnError: false }).catch((error: AggregateError) =>
    Promise.reject(error.errors[0]),
  );
  return page.length < limit || (page.at(-1) as Item).sk;
}

/** Tells of a signal for as long as `mayGoOn` says, and leaves the rest to an errand. */
async function tell(engine: Engine, first: Item, limit: number, mayGoOn: () => boolean): Promise<void> {
  for (let item = first; ; ) {
    const signal = JSON.parse(item.data) as StoredSignal;
    const told = await tellSome(engine, item, signal, limit);
    const dueAt = told === true ? Math.ceil(signal.number / 1000) + SIGNAL_LIFE_MS : engine.clock.now() + TELLING_MS;
    const next = { ...item, data: JSON.stringify({ ...signal, told }), version: item.version + 1, dueAt };
    if (!(await engine.table.write([{ put: next, ifVersion: item.version }])) || told === true) return;
    if (!mayGoOn()) return startErrand(engine, [next], { early: true });
    item = next;
  }
}

/** A sender tells the first few itself, so that it never reads a run which still waits for its signal. */
export const tellFirst = (engine: Engine, item: Item): Promise<void> => tell(engine, item, WIDTH, () => false);

/** Goes on telling of a signal, or removes one that has been kept long enough. */
export async function attendSignal(engine: Engine, item: Item): Promise<void> {
  const { table, clock, halted } = engine;
  const began = clock.now();
  if (!isHead(item) && (JSON.parse(item.data) as StoredSignal).told !== true)
    await tell(engine, item, PAGE, () => clock.now() - began < TURN_MS && !halted.signal.aborted);
  else if ((item.dueAt ?? 0) <= began)
    await table.write([{ delete: { pk: item.pk, sk: item.sk }, ifVersion: item.version }]);
}
