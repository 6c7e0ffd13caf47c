import { StepwellError } from "../../../core/values/errors.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { randomId } from "../../host/ids.ts";
import type { Item, Key, Range, Write } from "../../host/ports.ts";
import { CONFLICT, clear, type Document, put, read, scan, untilWritten } from "../../store/documents.ts";
import type { Store } from "./keys.ts";

/** A value as an item holds it: in place, or in a blob with a folder to itself. */
export type Packed<T> = { value: T } | { folder: string };

export type Held<T> = Document<T | undefined> & { key: Key };

const INLINE_BYTES = 64_000;

export const hold = async <T>({ table }: Store, key: Key): Promise<Held<T>> => ({
  key,
  ...(await read<T>(table, key)),
});

export const overwrite = (key: Key, value: unknown): Write => ({
  put: { ...key, data: JSON.stringify(value), version: 1 },
});

/** A new item starts at a random version, so that a writer who read a deleted one under its key cannot match it. */
export const replace = <T>({ key, version }: Held<T>, value: T, indexes?: Pick<Item, "listed">): Write => ({
  ...put(key, value, version || Math.floor(Math.random() * 2 ** 40), indexes),
  ifVersion: version,
});

/** Deletes an item if it is there, and gives what it held. */
export const remove = <T>(store: Store, key: Key): Promise<T | undefined> =>
  untilWritten(store, async () => {
    const { value, version } = await hold<T>(store, key);
    return !version || (await store.table.write([{ delete: key, ifVersion: version }])) ? value : CONFLICT;
  });

export async function valuesIn<T>({ table }: Store, range: Omit<Range, "limit">): Promise<T[]> {
  const found: T[] = [];
  for await (const item of scan(table, range, 500)) found.push(JSON.parse(item.data) as T);
  return found;
}

/** Removes a partition, and the blob folder of the same name. */
export async function erase({ table, blobs }: Store, pk: string): Promise<void> {
  await clear(table, pk);
  await blobs.clear(pk);
}

export async function pack<T>(store: Store, under: string, value: T, inlineBytes = INLINE_BYTES): Promise<Packed<T>> {
  const bytes = Buffer.from(JSON.stringify(value));
  if (bytes.length <= inlineBytes) return { value };
  if (bytes.length > LIMITS.valueBytes) {
    const message = `A value of ${bytes.length} bytes is over the limit of ${LIMITS.valueBytes}. Split it.`;
    throw new StepwellError("too_large", "VALUE_TOO_LARGE", message);
  }
  const folder = `${under}/${randomId()}`;
  await store.blobs.put(`${folder}/json`, bytes);
  return { folder };
}

/** Undefined when the blob is gone: its item was replaced or deleted after the caller read it. */
export async function unpack<T>(store: Store, packed: Packed<T>): Promise<T | undefined> {
  if ("value" in packed) return packed.value;
  const bytes = await store.blobs.get(`${packed.folder}/json`);
  return bytes && (JSON.parse(new TextDecoder().decode(bytes)) as T);
}

export async function discard(store: Store, packed: Packed<unknown> | undefined): Promise<void> {
  if (packed && "folder" in packed) await store.blobs.clear(packed.folder);
}

export const missingBlob = (what: string): StepwellError =>
  new StepwellError(
    "internal",
    "STORED_VALUE_MISSING",
    `The blob that holds ${what} is missing. Restore the blob store.`,
  );

/** Reads an item that is one packed value, and whose old blob is discarded whenever it is replaced. */
export async function holdPacked<T>(store: Store, key: Key): Promise<Held<Packed<T>> & { unpacked?: T }> {
  let seen = 0;
  for (;;) {
    const held = await hold<Packed<T>>(store, key);
    if (!held.value) return held;
    const unpacked = await unpack(store, held.value);
    if (unpacked !== undefined) return { ...held, unpacked };
    if (held.version === seen) throw missingBlob(key.pk);
    seen = held.version;
  }
}
