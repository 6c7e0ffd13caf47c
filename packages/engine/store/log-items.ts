import type { Addition } from "../../core/record/change.ts";
import type { LoggedEvent } from "../../core/record/events.ts";
import type { Run } from "../../core/record/run.ts";
import type { StepKey } from "../../core/schema/function-steps.ts";
import type { Cursor } from "../../core/values/cursor.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { JsonObject } from "../../core/values/json.ts";
import type { Slot } from "../../core/values/slots.ts";
import { digest, pad } from "../host/ids.ts";
import { type Blobs, type Item, type Key, MAX_ITEM_BYTES, type Range, type Write } from "../host/ports.ts";

/** One log item. Its events follow the cursor `after` and end at `last`. */
export interface Commit extends Addition {
  after: Cursor;
  last: Cursor;
  at: number;
  /** The names of the blobs that hold the large values, by index. */
  blobs?: Record<number, string>;
}

/** An event as a row, since DynamoDB bills by the kilobyte and most events are mostly field names. */
type Row = [
  type: LoggedEvent["type"],
  step: StepKey | null,
  frame: number | null,
  data: JsonObject | null,
  slots: Record<string, Slot> | null,
];

type Body = Pick<Commit, "at" | "values" | "entries" | "blobs"> & { last: [number, number]; events: ShortRow[] };

/** A value above this is cheaper in the blob store, and is then loaded only by those who read it. */
const ITEM_VALUE_BYTES = 32_768;

export const logPartition = (uid: string): string => `log#${uid}`;
export const blobFolder = (uid: string): string => `runs/${uid}`;
/** A fork's copies of earlier logs lie after its own commits, each under its generation. */
export const commitKey = (uid: string, { attempt, sequence }: Cursor, earlier?: number): Key => ({
  pk: logPartition(uid),
  sk: `${earlier === undefined ? "" : `~${earlier}/`}${pad(attempt, 6)}.${pad(sequence, 9)}`,
});

export function cursorOfKey({ sk }: Key): Cursor {
  const [attempt = 0, sequence = 0] = sk
    .slice(sk.indexOf("/") + 1)
    .split(".")
    .map(Number);
  return { attempt, sequence };
}

export const ownCommits = (uid: string): Omit<Range, "limit"> => ({ pk: logPartition(uid), to: "~" });

type ShortRow = [Row[0], Row[1]?, Row[2]?, Row[3]?, Row[4]?];

function toRow({ type, owner, data, slots }: LoggedEvent): ShortRow {
  const row: Row = [type, owner?.step ?? null, owner?.frame ?? null, data ?? null, slots ?? null];
  return row.slice(0, row.findLastIndex((cell) => cell !== null) + 1) as ShortRow;
}

const fromRow = ([type, step, frame, data, slots]: ShortRow): LoggedEvent => ({
  type,
  owner: step != null && typeof frame === "number" ? { step, frame } : undefined,
  data: data ?? undefined,
  slots: slots ?? undefined,
});

export const partMissing = (what: string): StepwellError =>
  new StepwellError(
    "internal",
    "STORED_VALUE_MISSING",
    `${what} is missing from the store. Restore it from a backup, then resume the run.`,
  );

export async function readBlob(blobs: Blobs, uid: string, name: string): Promise<string> {
  const key = `${blobFolder(uid)}/${name}`;
  const bytes = await blobs.get(key);
  if (!bytes) throw partMissing(`The blob ${key}`);
  return new TextDecoder().decode(bytes);
}

/**
 * Stores what is too large for an item, and gives the item's write. Blobs are named by their content and go first,
 * so a commit never refers to one that is not there, and a commit that loses its race leaves only a spare blob.
 */
export async function prepareCommit(
  blobs: Blobs,
  after: Cursor,
  { run, addition, bytes }: { run: Run; addition: Addition; bytes: number },
  uploaded: Set<string>,
): Promise<{ write: Write; commit: Commit; size: number }> {
  const upload = async (text: string): Promise<string> => {
    const name = digest(text);
    if (!uploaded.has(name)) await blobs.put(`${blobFolder(run.uid)}/${name}`, Buffer.from(text));
    uploaded.add(name);
    return name;
  };
  const { events, entries } = addition;
  const commit: Commit = { events, entries, values: [...addition.values], after, last: run.cursor, at: run.updatedAt };
  const encode = (): string => {
    const { at, last, values } = commit;
    return JSON.stringify({
      at,
      last: [last.attempt, last.sequence],
      events: events.map(toRow),
      values,
      entries,
      blobs: commit.blobs,
    } satisfies Body);
  };
  // `bytes` is never too low, and spares the usual small commit a look at each value.
  for (const [index, value] of bytes > ITEM_VALUE_BYTES ? addition.values.entries() : []) {
    const text = JSON.stringify(value);
    if (text.length <= ITEM_VALUE_BYTES) continue;
    commit.blobs = { ...commit.blobs, [index]: await upload(text) };
    commit.values[index] = null;
  }
  let data = encode();
  const size = data.length;
  if (Buffer.byteLength(data) > MAX_ITEM_BYTES) data = JSON.stringify({ blob: await upload(data) });
  return { write: { put: { data, version: 1, ...commitKey(run.uid, after) } }, commit, size };
}

export async function readCommit(blobs: Blobs, uid: string, item: Item): Promise<{ commit: Commit; size: number }> {
  const stored = JSON.parse(item.data) as Body | { blob: string };
  const text = "blob" in stored ? await readBlob(blobs, uid, stored.blob) : item.data;
  const { last, events, ...rest } = "blob" in stored ? (JSON.parse(text) as Body) : stored;

  const commit = {
    ...rest,
    after: cursorOfKey(item),
    last: { attempt: last[0], sequence: last[1] },
    events: events.map(fromRow),
  };
  return { commit, size: text.length };
}

/** The blobs that an item refers to. */
export async function blobsOf(blobs: Blobs, uid: string, item: Item): Promise<string[]> {
  const stored = JSON.parse(item.data) as Body | { blob: string };
  if (!("blob" in stored)) return Object.values(stored.blobs ?? {});
  return [stored.blob, ...Object.values((await readCommit(blobs, uid, item)).commit.blobs ?? {})];
}
