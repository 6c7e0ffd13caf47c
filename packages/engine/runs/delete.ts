import { identityOf } from "../../core/record/kept.ts";
import type { Run } from "../../core/record/run.ts";
import { expiryOf } from "../../core/reducer/chores.ts";
import { LIMITS } from "../../core/values/limits.ts";
import type { Engine } from "../host/engine.ts";
import { clear, scan } from "../store/documents.ts";
import { blobFolder, logPartition, ownCommits, readCommit } from "../store/log-items.ts";
import { treePartition } from "../store/signals.ts";
import { apply } from "./apply.ts";
import { effectsPartition } from "./effects.ts";
import { unindex } from "./metadata.ts";
import { itemVersion, type RunKey, readRecord, recordKey } from "./records.ts";

/** By then the longest task that was under way has ended, with whatever it had to write. */
const STRAGGLERS_MS = LIMITS.taskTimeoutMs + 5 * 60_000;

/** Removes what workers write beside a run's commits, and so without a condition on its record. */
export async function eraseLeftovers({ table, blobs }: Engine, uid: string, { tree }: Leftovers): Promise<void> {
  await clear(table, attemptsPartition(uid));
  if (tree) await clear(table, effectsPartition(tree));
  if (tree) await clear(table, treePartition(tree));
  await blobs.clear(blobFolder(uid));
}

/** `tree` is the uid of the run's identity, unless a fork has taken that over. */
export type Leftovers = { tree?: string };

/** Removes the logs that were copied for forks which do not exist. */
export async function eraseCopies({ table, blobs }: Engine, uids: string[]): Promise<void> {
  for (const uid of uids) {
    await clear(table, logPartition(uid));
    await blobs.clear(blobFolder(uid));
  }
}

/** Children go first and the record last, so that an erase which is cut short can find all that is left. */
export async function erase(engine: Engine, run: Run): Promise<void> {
  const { table, blobs, clock } = engine;
  const { tenant, uid, stoppedAt = 0, callback } = run;
  for await (const item of scan(table, ownCommits(uid))) {
    for (const { type, data } of (await readCommit(blobs, uid, item)).commit.events) {
      if (type === "sub-run.started" && !data?.detached)
        await deleteRun(engine, { tenant, runId: String(data?.childRunId) });
    }
  }
  const leftovers = { tree: run.forkedTo ? undefined : identityOf(run).uid };
  await unindex(engine, run);
  await eraseCopies(engine, run.fork?.copies ?? []);
  await clear(table, logPartition(uid));
  await eraseLeftovers(engine, uid, leftovers);
  // A worker that has lost its lease, or a resend, may still be running. The sweeper clears up after it.
  const dueAt = (callback ? clock.now() : stoppedAt) + STRAGGLERS_MS;
  const again = { put: { pk: `erased#${uid}`, sk: "erased", data: JSON.stringify(leftovers), version: 1, dueAt } };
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

export const isToBeErased = (run: Run, now: number): boolean =>
  run.deleting === true || (expiryOf(run) ?? Number.POSITIVE_INFINITY) <= now;

/** Finishes an erase that was cut short, or deletes a run whose retention has ended. */
export async function eraseIfDue(engine: Engine, run: Run): Promise<void> {
  if (run.deleting) await erase(engine, run);
  else if (isToBeErased(run, engine.clock.now())) await deleteRun(engine, run, run.version);
}

/** Attempts are kept beside the log, which ends when the run does. */
export const attemptsPartition = (uid: string): string => `callbacks#${uid}`;
