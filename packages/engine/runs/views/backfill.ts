import pMap from "p-map";
import { StepwellError } from "../../../core/values/errors.ts";
import type { Engine } from "../../host/engine.ts";
import { beganInFormat1 } from "../../migrations/record.ts";
import { put, read, writeUntilTaken } from "../../store/documents.ts";
import { indexWrites, readableMetadata } from "../metadata.ts";
import { LISTED, listKey, runAt } from "../records.ts";

/*
 * Runs of format 1 are in no index of metadata. A tenant's first search adds them, oldest first, and stops at the first
 * page that has none.
 */

type Progress = { after?: string; done?: boolean };

const PAGE = 64;
/** How long one request or errand works at it. */
const TURN_MS = 10_000;

async function indexPage(engine: Engine, tenant: string, after: string | undefined): Promise<Progress> {
  const { table } = engine;
  const pages = await Promise.all(
    LISTED.map((one) => table.list({ pk: listKey(tenant, one), from: after, limit: PAGE + 1 })),
  );
  const positions = pages
    .flat()
    .flatMap(({ position }) => (position === after ? [] : position))
    .sort()
    .slice(0, PAGE);
  const index = async (position: string): Promise<boolean> => {
    const run = await runAt(table, tenant, position);
    // One that has gone says nothing of those after it.
    if (!run || run.deleted) return true;
    const writes = beganInFormat1(run) ? indexWrites(run, await readableMetadata(engine, run)) : undefined;
    if (writes?.length) await writeUntilTaken(engine, writes);
    return writes !== undefined;
  };
  const older = await pMap(positions, index, { concurrency: 32 });
  return { after: positions.at(-1), done: positions.length < PAGE || !older.includes(true) };
}

/** Gives whether the tenant's index is whole. Until it is, the work stays due. */
export async function indexOlderRuns(engine: Engine, tenant: string): Promise<boolean> {
  const { table, clock } = engine;
  const key = { pk: `indexing#${tenant}`, sk: "metadata" };
  for (const end = clock.now() + TURN_MS; clock.now() < end && !engine.halted.signal.aborted; ) {
    const { value = {}, version } = await read<Progress>(table, key);
    if (value.done) return true;
    const next = await indexPage(engine, tenant, value.after);
    await table.write([put(key, next, version, { dueAt: next.done ? undefined : clock.now() + 2 * TURN_MS })]);
    if (next.done) return true;
  }
  return false;
}

export async function requireIndexed(engine: Engine, tenant: string): Promise<void> {
  if (await indexOlderRuns(engine, tenant)) return;
  const message =
    "The runs of an earlier release are being added to the index of metadata, which happens once. Try again shortly.";
  throw new StepwellError("unavailable", "INDEX_BUILDING", message, { retryAfterSeconds: 5 });
}
