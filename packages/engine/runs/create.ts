import type { Start } from "../../core/record/inputs.ts";
import type { Run } from "../../core/record/run.ts";
import { openTasks } from "../../core/record/tasks.ts";
import { blankRun } from "../../core/reducer/start.ts";
import { compile, type Settings } from "../../core/schema/program.ts";
import type { Cursor } from "../../core/values/cursor.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Engine } from "../host/engine.ts";
import { digest, randomId } from "../host/ids.ts";
import type { Write } from "../host/ports.ts";
import { LogReader } from "../store/log.ts";
import { findReceipt, receiptWrite } from "../store/receipts.ts";
import { keyOf } from "../store/write-limits.ts";
import { send } from "./apply.ts";
import { type Committed, persist, tryCommit } from "./commit.ts";
import { startDrivers } from "./drivers.ts";
import { indexWrites } from "./metadata.ts";
import { moveQueuesOn } from "./queues.ts";
import { readRecord, recordKey } from "./records.ts";

/** The run that a key was first used for. It outlives the run, so a late repeat never starts a second one. */
export type Earlier = { runId: string; requestHash?: string; after?: Cursor };

/** `key` is the one that it was known by, unless that was its id. */
export type Found = Earlier & { key?: string };

export async function findEarlier(
  { table }: Engine,
  tenant: string,
  keys: string[],
  runId?: string,
): Promise<Found | undefined> {
  for (const key of keys) {
    const { value } = await findReceipt<Earlier>(table, tenant, key);
    if (value) return { ...value, key };
  }
  return runId === undefined ? undefined : readRecord(table, recordKey({ tenant, runId }));
}

/** Companions are written with the run, or not at all. Each has a condition. */
async function requireUnchanged({ table }: Engine, companions: Write[]): Promise<void> {
  for (const write of companions) {
    if (((await table.get(keyOf(write)))?.version ?? 0) !== write.ifVersion)
      throw new StepwellError("conflict", "STORE_SUPERSEDED", "Another writer has changed the item first.");
  }
}

/** Stores a run and starts it, unless its id or one of `keys` is taken. */
export async function createRun(
  engine: Engine,
  given: Omit<Start, "type" | "uid" | "manifestHash">,
  settings: Settings,
  keys: string[] = [],
  companions: Write[] = [],
): Promise<{ run: Run } | { earlier: Found }> {
  const { tenant, runId, requestHash } = given;
  const start: Start = {
    ...given,
    type: "start",
    uid: given.inherits?.uid ?? randomId(),
    manifestHash: digest(JSON.stringify(settings.manifest)),
  };
  const plan = { settings, program: engine.programs.get(start.manifestHash) ?? compile(settings.manifest) };
  engine.programs.set(start.manifestHash, plan.program);

  const created = await persist<Committed | { earlier: Found }>(engine, async (tries) => {
    if (tries.count > 0) {
      const stored = await readRecord(engine.table, recordKey(start));
      if (stored?.uid === start.uid) return { run: stored, woken: openTasks(stored), stirred: [...tries.stirred] };
      const earlier = stored ?? (await findEarlier(engine, tenant, keys));
      if (earlier) return { earlier };
      await requireUnchanged(engine, companions);
    }
    const now = engine.clock.now();
    const blank = blankRun(start, plan, now);
    const claims = [...new Set(keys)].map((key) => receiptWrite(tenant, key, { runId, requestHash }, now));
    const writes = [...claims, ...companions, ...indexWrites(blank, settings.metadata)];
    return tryCommit(engine, new LogReader(engine, blank), blank, plan, start, tries, writes);
  });
  if ("earlier" in created) return created;
  await startDrivers(engine, created.run, created.woken);
  await moveQueuesOn(engine, created);
  const { replaced } = created;
  // It would find out at the end of its own period.
  if (replaced)
    await send(engine, { tenant, runId: replaced.runId }, { type: "wake", queue: replaced.queue }).catch(() => {});
  return created;
}
