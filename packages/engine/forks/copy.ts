import pMap from "p-map";
import type { Inheritance } from "../../core/record/kept.ts";
import { type Cursor, START } from "../../core/values/cursor.ts";
import { DAY_MS } from "../../core/values/time.ts";
import type { Engine } from "../host/engine.ts";
import { randomId } from "../host/ids.ts";
import type { Item, Key, Write } from "../host/ports.ts";
import { eraseCopies } from "../runs/delete.ts";
import { scan, writeUntilTaken } from "../store/documents.ts";
import { blobFolder, blobsOf, commitKey, cursorOfKey, readBlob } from "../store/log-items.ts";

/*
 * A fork has its own copy of the logs that it refers to, made before the fork exists. A note of the copies is written
 * first and deleted with the fork's first commit, so those of a fork that never comes about are found and erased.
 */

type Note = { uids: string[] };

/** Longer than any function lives. */
const ABANDONED_MS = 3_600_000;
const WIDTH = 8;

/** Copies one generation's log as it is. */
async function copyLog(engine: Engine, [from, to]: [string, string], generation: number, end: Cursor): Promise<void> {
  const { table, blobs } = engine;
  const isCopy = await table.get(commitKey(from, START, generation));
  const keyAt = (cursor: Cursor): Key => commitKey(from, cursor, isCopy ? generation : undefined);
  const [first, last] = [keyAt(START), keyAt(end)];
  const copied = new Set<string>();
  const copyItem = async (item: Item): Promise<void> => {
    if (item.sk === last.sk) return;
    for (const name of await blobsOf(blobs, from, item)) {
      if (copied.size === copied.add(name).size) continue;
      // One at a time in this process, since each may be as large as a commit.
      await engine.locks.hold("copying a blob", async () =>
        blobs.put(`${blobFolder(to)}/${name}`, Buffer.from(await readBlob(blobs, from, name))),
      );
    }
    await writeUntilTaken(engine, [{ put: { ...item, ...commitKey(to, cursorOfKey(item), generation) } }]);
  };
  await pMap(scan(table, { pk: first.pk, from: first.sk, to: last.sk }), copyItem, { concurrency: WIDTH });
}

/** Gives each inheritance a uid of its own with copies of its logs. The write that it gives belongs in the fork's first commit. */
export async function copyLogs(engine: Engine, all: Inheritance[]): Promise<Write> {
  const moves = all.map((inheritance) => ({ inheritance, from: inheritance.uid, to: randomId() }));
  const key = { pk: `forking#${moves[0]?.to}`, sk: "forking" };
  const data = JSON.stringify({ uids: moves.map(({ to }) => to) } satisfies Note);
  await writeUntilTaken(engine, [{ put: { ...key, data, version: 1, dueAt: engine.clock.now() + ABANDONED_MS } }]);
  for (const { inheritance, from, to } of moves) {
    for (const [generation, { cursor }] of inheritance.fork.logs.entries())
      await copyLog(engine, [from, to], generation, cursor);
    inheritance.uid = to;
  }
  return { delete: key, ifVersion: 1 };
}

/**
 * The note's version moves first, so that no fork can be made of copies that are being erased. A process that had only
 * stalled, as on a laptop that slept, goes on copying when it wakes. So they are erased twice.
 */
export async function abandonCopies(engine: Engine, item: Item): Promise<void> {
  const { table, clock } = engine;
  const version = item.version + 1;
  if (!(await table.write([{ put: { ...item, version, dueAt: clock.now() + DAY_MS }, ifVersion: item.version }])))
    return;
  await eraseCopies(engine, (JSON.parse(item.data) as Note).uids);
  if (item.version > 1) await table.write([{ delete: { pk: item.pk, sk: item.sk }, ifVersion: version }]);
}
