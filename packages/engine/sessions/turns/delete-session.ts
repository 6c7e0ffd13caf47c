import type { SessionKey } from "../../../core/sessions/turn.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import type { Engine } from "../../host/engine.ts";
import { digest } from "../../host/ids.ts";
import type { Item, Write } from "../../host/ports.ts";
import { listOldTurns } from "../../migrations/turn.ts";
import { send } from "../../runs/apply.ts";
import { deleteRun } from "../../runs/delete.ts";
import { loadRun, unlessErased } from "../../runs/records.ts";
import { CONFLICT, scan, untilWritten } from "../../store/documents.ts";
import { LogReader } from "../../store/log.ts";
import { deleteFiles } from "../store/artifacts.ts";
import { erase, hold } from "../store/items.ts";
import { storeOf } from "../store/keys.ts";
import { counting, standInKey } from "../store/listing.ts";
import type { ListedTurn } from "../store/session-head.ts";
import { type Head, headKey, turnsPartition } from "../store/session-head.ts";

/** Takes the place of a session's head, and is due until all that the session left has gone. */
type Deleted = { tenant: string; head: Head };

const AGAIN_MS = 2000;
/** One pass deletes runs for this long, and leaves the rest to the next. */
const PASS_MS = 3000;

/** Gives whether the turn's run is gone. One that is working fails by itself at its next task, and is let finish that one. */
async function deleteTurn(engine: Engine, tenant: string, home: string, runId: string): Promise<boolean> {
  const run = await loadRun(engine.table, { tenant, runId });
  const plan = run && (await new LogReader(engine, run).plan().catch(unlessErased(engine.table, run)));
  // A client can append an event that names any run.
  if (!run || plan?.settings.session?.home !== home) return true;
  if (run.status === "suspended") await send(engine, run, { type: "cancel" });
  try {
    await deleteRun(engine, run);
    return true;
  } catch (error) {
    if (error instanceof StepwellError && error.kind === "conflict") return false;
    throw error;
  }
}

export async function finishDeleting(engine: Engine, item: Item): Promise<void> {
  const { table, clock } = engine;
  const { tenant, head } = JSON.parse(item.data) as Deleted;
  const store = storeOf(engine, tenant);
  await listOldTurns(store, head);
  await erase(store, head.home);
  const end = clock.now() + PASS_MS;
  let isLeft = false;
  for await (const { pk, sk, data } of scan(table, { pk: turnsPartition(head.home) })) {
    const { runId } = JSON.parse(data) as ListedTurn;
    const isGone =
      (await deleteTurn(engine, tenant, head.home, runId)) && (await table.write([{ delete: { pk, sk } }]));
    isLeft ||= !isGone || clock.now() > end;
    if (clock.now() > end) break;
  }
  if (isLeft)
    return void (await table.write([{ put: { ...item, dueAt: clock.now() + AGAIN_MS }, ifVersion: item.version }]));
  // A tool that was running may have saved a file since the session's files were deleted.
  await deleteFiles(store, head, head.home);
  await table.write([{ delete: { pk: item.pk, sk: item.sk } }]);
}

/**
 * The files go first, since a new session with the same id would have them. Then the head goes, so that nobody sees half
 * a session and no append lands after it. The sweeper finishes whatever this call cannot.
 */
export async function deleteSession(engine: Engine, tenant: string, key: SessionKey): Promise<void> {
  const store = storeOf(engine, tenant);
  await deleteFiles(store, key);
  const deleted = await untilWritten(store, async () => {
    const { value: head, ...held } = await hold<Head>(store, headKey(store, key));
    if (!head) return undefined;
    const data = JSON.stringify({ tenant, head } satisfies Deleted);
    const item = {
      pk: `deleted-session#${digest(head.home)}`,
      sk: "session",
      data,
      version: 1,
      dueAt: store.clock.now() + PASS_MS + AGAIN_MS,
    };
    const writes = [{ delete: held.key, ifVersion: held.version }, { delete: standInKey(store, head) }, { put: item }];
    const write = (counts: Write[] = []): Promise<boolean> => store.table.write([...writes, ...counts]);
    return (await (head.listedAt === undefined ? write() : counting(store, head, -1, write))) ? item : CONFLICT;
  });
  if (deleted) await finishDeleting(engine, deleted);
}
