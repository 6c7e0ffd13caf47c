import { LIMITS } from "../../core/limits.ts";
import type { Run } from "../../core/run.ts";
import { attemptsPartition } from "../callbacks/attempts.ts";
import type { Engine } from "../engine.ts";
import { blobFolder, logPartition, readCommit } from "../store/commits.ts";
import { clear, scan } from "../store/documents.ts";
import { itemVersion, type RunKey, readRecord, recordKey } from "../store/records.ts";
import { apply } from "./apply.ts";
import { effectsPartition } from "./effects.ts";

/** By then the longest task that was under way has ended, with whatever it had to write. */
const STRAGGLERS_MS = LIMITS.taskTimeoutMs + 5 * 60_000;

/** Removes what workers write beside a run's commits, and so without a condition on its record. */
export async function eraseLeftovers({ table, blobs }: Engine, uid: string): Promise<void> {
  await clear(table, attemptsPartition(uid));
  await clear(table, effectsPartition(uid));
  await blobs.clear(blobFolder(uid));
}

/** Children go first and the record last, so that an erase which is cut short can find all that is left. */
export async function erase(engine: Engine, run: Run): Promise<void> {
  const { table, blobs, clock } = engine;
  const { tenant, uid, stoppedAt = 0, callback } = run;
  for await (const item of scan(table, { pk: logPartition(uid) })) {
    for (const { type, data } of (await readCommit(blobs, uid, item)).commit.events) {
      if (type === "sub-run.started") await deleteRun(engine, { tenant, runId: String(data?.childRunId) });
    }
  }
  await clear(table, logPartition(uid));
  await eraseLeftovers(engine, uid);
  // A worker that has lost its lease, or a resend, may still be running. The sweeper clears up after it.
  const dueAt = (callback ? clock.now() : stoppedAt) + STRAGGLERS_MS;
  const again = { put: { pk: `erased#${uid}`, sk: "erased", data: "{}", version: 1, dueAt } };
  await table.write([{ delete: recordKey(run), ifVersion: itemVersion(run) }, ...(dueAt > clock.now() ? [again] : [])]);
}

/**
 * Removes a finished run with its sub-runs, and leaves its ledger rows. With `version`, only if it is unchanged.
 * A run that owes callbacks reads as gone at once, and is erased when they are done with.
 */
export async function deleteRun(engine: Engine, key: RunKey, version?: number): Promise<void> {
  await apply(engine, key, { type: "delete", version });
  const run = await readRecord(engine.table, recordKey(key));
  if (run?.deleting) await erase(engine, run);
}
