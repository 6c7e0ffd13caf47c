import pMap from "p-map";
import { isActive } from "../../core/record/run.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Engine } from "../host/engine.ts";
import { pad } from "../host/ids.ts";
import type { Item, Key } from "../host/ports.ts";
import { startErrand } from "../runs/drivers.ts";
import { loadRun } from "../runs/records.ts";
import { CONFLICT, clear, put, read, scan, untilWritten, writeUntilTaken } from "../store/documents.ts";
import { ACTIONS } from "./actions.ts";
import {
  type BulkFailure,
  failuresPartition,
  type Job,
  jobWrite,
  type MatchedRun,
  pageKey,
  TARGETS_PER_PAGE,
} from "./store.ts";

/** At most so many of a job's runs are at work at once, so that live runs keep their share of providers and functions. */
const MAX_GOING = 32;
/** A run that takes longer no longer holds up the next. */
const GOING_MS = 60_000;
const WIDTH = 8;
/** A batch takes at least this long, which bounds the actions that set nothing going. */
const BATCH_MS = 200;
/** After this long, the rest goes to a new errand. */
const TURN_MS = 30_000;

async function stillGoing({ table, clock }: Engine, { tenant, going }: Job): Promise<Job["going"]> {
  const runs = await Promise.all(
    going.map(([runId, until]) => until > clock.now() && loadRun(table, { tenant, runId })),
  );
  return going.filter((_, at) => runs[at] && isActive(runs[at].status));
}

async function nextTargets({ table }: Engine, key: Key, { done, failed }: Job, count: number): Promise<MatchedRun[]> {
  const next = done + failed;
  const { value = [] } = await read<MatchedRun[]>(table, pageKey(key, Math.floor(next / TARGETS_PER_PAGE)));
  return value.slice(next % TARGETS_PER_PAGE).slice(0, count);
}

/** A refusal is the run's own, and is listed. Anything that may pass holds up the batch, which is then done again. */
async function act(engine: Engine, job: Job, target: MatchedRun): Promise<string | undefined | BulkFailure> {
  try {
    return await ACTIONS[job.action](engine, job, target);
  } catch (error) {
    if (!(error instanceof StepwellError) || error.retryable) throw error;
    return { runId: target[0], error: { code: error.code, message: error.message.slice(0, 2000) } };
  }
}

/** Does one batch, and counts it unless another worker has. Gives whether this worker is to go on. */
async function doBatch(engine: Engine, key: Key): Promise<boolean> {
  const { table, clock } = engine;
  const { value: job } = await read<Job>(table, key);
  if (job?.status !== "running") return false;
  const going = await stillGoing(engine, job);
  const targets = await nextTargets(engine, key, job, job.stopped ? 0 : MAX_GOING - going.length);
  const results = await pMap(targets, (target) => act(engine, job, target), { concurrency: WIDTH });
  const failures = results.filter((result) => typeof result === "object");
  for (const runId of results) if (typeof runId === "string") going.push([runId, clock.now() + GOING_MS]);
  const [done, failed] = [job.done + results.length - failures.length, job.failed + failures.length];
  const listed = failures.map((failure, at) =>
    put({ pk: failuresPartition(key), sk: pad(job.failed + at, 6) }, failure, 0),
  );
  return untilWritten(engine, async () => {
    const { value: latest, version } = await read<Job>(table, key);
    if (latest?.status !== "running" || latest.batches !== job.batches) return false;
    const status = latest.stopped || done + failed === job.matched ? "completed" : "running";
    const next: Job = { ...latest, done, failed, going, status, batches: job.batches + 1 };
    return (await table.write([jobWrite(next, version, clock.now()), ...listed])) ? status === "running" : CONFLICT;
  });
}

/** Goes on with a job, or removes one that has been kept long enough. */
export async function attendBulk(engine: Engine, item: Item): Promise<void> {
  const { table, clock, halted } = engine;
  const key = { pk: item.pk, sk: item.sk };
  if ((JSON.parse(item.data) as Job).status === "completed") {
    if ((item.dueAt ?? 0) > clock.now()) return;
    await clear(table, failuresPartition(key));
    for await (const { pk, sk } of scan(table, { pk: key.pk, from: pageKey(key, 0).sk }))
      await writeUntilTaken(engine, [{ delete: { pk, sk } }]);
    await table.write([{ delete: key }]);
    return;
  }
  for (const end = clock.now() + TURN_MS; clock.now() < end; ) {
    const began = clock.now();
    if (halted.signal.aborted || !(await doBatch(engine, key))) return;
    await clock.sleep(Math.max(0, began + BATCH_MS - clock.now()), halted.signal);
  }
  await startErrand(engine, [key], { early: true });
}
