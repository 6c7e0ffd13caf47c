import { isActive, type Run, type Status } from "../../core/record/run.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { pad } from "../host/ids.ts";
import type { Item, Key, Table, Write } from "../host/ports.ts";
import { migrate } from "../migrations/index.ts";
import { put } from "../store/documents.ts";

/** With `uid`, a later run that has taken over the id does not count. */
export type RunKey = Pick<Run, "tenant" | "runId"> & { uid?: string };

export const recordKey = ({ tenant, runId }: RunKey): Key => ({ pk: `run#${tenant}#${runId}`, sk: "run" });

/** Queued runs are listed with the running ones, which saves each run an index write. */
export const listKey = (tenant: string, status: Status): string =>
  `runs#${tenant}#${isActive(status) ? "running" : status}`;

export const LISTED: Status[] = ["running", "suspended", "completed", "failed", "cancelled"];

export const listPosition = ({ createdAt, runId }: Pick<Run, "createdAt" | "runId">): string =>
  `${pad(createdAt, 14)}#${runId}`;

export const parseRecord = ({ data }: Item): Run => migrate(JSON.parse(data) as Run);

/** Gives a run that is being erased too. */
export async function readRecord(table: Table, key: Key): Promise<Run | undefined> {
  const item = await table.get(key);
  return item && parseRecord(item);
}

/** The run that an index has at a position, unless its id has since been used again. */
export async function runAt(table: Table, tenant: string, position: string): Promise<Run | undefined> {
  const run = await readRecord(table, recordKey({ tenant, runId: position.slice(position.indexOf("#") + 1) }));
  return run && listPosition(run) === position ? run : undefined;
}

/** Gives a deleted run too, for as long as it has callbacks to send. */
export async function loadRun(table: Table, key: RunKey): Promise<Run | undefined> {
  const run = await readRecord(table, recordKey(key));
  return run?.deleting ? undefined : run;
}

/** Handles an error in reading a run's log, which a delete may have erased since its record was read. */
export const unlessErased =
  (table: Table, key: RunKey) =>
  async (error: unknown): Promise<undefined> => {
    if (!(error instanceof StepwellError && error.code === "STORED_VALUE_MISSING")) throw error;
    const run = await loadRun(table, key);
    if (run && run.uid === (key.uid ?? run.uid)) throw error;
  };

export const runNotFound = (runId: string): StepwellError =>
  new StepwellError(
    "not_found",
    "RUN_NOT_FOUND",
    `There is no run ${runId}. It may have been deleted, or belong to another tenant or store.`,
  );

export async function requireRun(table: Table, key: RunKey): Promise<Run> {
  const run = await loadRun(table, key);
  if (!run || run.deleted) throw runNotFound(key.runId);
  return run;
}

/** Each run counts from a random base, so that a worker of a deleted run cannot overwrite a new one with the same id. */
export const itemVersion = ({ uid, version }: Run): number => Number.parseInt(uid.slice(0, 10), 16) + version;

export function recordWrite(run: Run): Write {
  const listed = run.deleted ? undefined : { pk: listKey(run.tenant, run.status), sk: listPosition(run) };
  const write = put(recordKey(run), run, itemVersion(run) - 1, { dueAt: run.dueAt, listed });
  if (run.version === 1) write.ifVersion = 0;
  return write;
}
