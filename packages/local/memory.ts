import type { Blobs, Item, Key, Range, Table } from "../engine/host/ports.ts";
import { checkWrites, keyOf } from "../engine/store/write-limits.ts";

/** The order of UTF-8 bytes, which is that of code points. `<` compares UTF-16 units, and differs past U+FFFF. */
function compare(a: string, b: string): number {
  let at = 0;
  while (at < a.length && a.charCodeAt(at) === b.charCodeAt(at)) at++;
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}

/** Partitions of items, each sorted by the key that `placeOf` gives. Several items may share a place. */
class Index {
  readonly #partitions = new Map<string, { sk: string; item: Item }[]>();
  readonly #placeOf: (item: Item) => Key | undefined;

  constructor(placeOf: (item: Item) => Key | undefined) {
    this.#placeOf = placeOf;
  }

  range({ pk, from, to, reverse, limit }: Range): Item[] {
    const entries = this.#partitions.get(pk) ?? [];
    const start = from === undefined ? 0 : bisect(entries, from, "before");
    const end = to === undefined ? entries.length : bisect(entries, to, "after");
    const page = reverse
      ? entries.slice(Math.max(start, end - limit), end).reverse()
      : entries.slice(start, Math.min(end, start + limit));
    return page.map(({ item }) => item);
  }

  add(item: Item): void {
    const place = this.#placeOf(item);
    if (!place) return;
    const entries = this.#partitions.get(place.pk) ?? [];
    entries.splice(bisect(entries, place.sk, "after"), 0, { sk: place.sk, item });
    this.#partitions.set(place.pk, entries);
  }

  remove(item: Item): void {
    const place = this.#placeOf(item);
    const entries = place && this.#partitions.get(place.pk);
    if (!entries) return;
    let at = bisect(entries, place.sk, "before");
    while (entries[at] && entries[at]?.item !== item) at++;
    entries.splice(at, 1);
    if (entries.length === 0) this.#partitions.delete(place.pk);
  }
}

function bisect(entries: { sk: string }[], sk: string, side: "before" | "after"): number {
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    const order = compare((entries[middle] as { sk: string }).sk, sk);
    if (order < 0 || (order === 0 && side === "after")) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Has no timers and no randomness: the same calls always give the same answers. */
export function memoryTable(): Table {
  const items = new Index((item) => item);
  const lists = new Index((item) => item.listed);
  const dueTimes = new Map<Item, number>();
  const find = ({ pk, sk }: Key): Item | undefined => items.range({ pk, from: sk, to: sk, limit: 1 })[0];

  function forget(item: Item): void {
    items.remove(item);
    lists.remove(item);
    dueTimes.delete(item);
  }

  function keep(given: Item): void {
    const item = Object.freeze({ ...given });
    items.add(item);
    lists.add(item);
    if (item.dueAt !== undefined) dueTimes.set(item, item.dueAt);
  }

  return {
    get: async (key) => find(key),
    query: async (range) => items.range(range),
    async write(writes) {
      checkWrites(writes);
      const stored = writes.map((write) => find(keyOf(write)));
      if (writes.some(({ ifVersion }, at) => ifVersion !== undefined && ifVersion !== (stored[at]?.version ?? 0)))
        return false;
      for (const item of stored) if (item) forget(item);
      for (const write of writes) if ("put" in write) keep(write.put);
      return true;
    },
    due: async (now, limit) =>
      [...dueTimes]
        .filter(([, dueAt]) => dueAt <= now)
        .sort(([, a], [, b]) => a - b)
        .slice(0, limit)
        .map(([{ pk, sk }]) => ({ pk, sk })),
    list: async (range) =>
      lists.range(range).map(({ pk, sk, listed }) => ({ key: { pk, sk }, position: (listed as Key).sk })),
  };
}

export function memoryBlobs(): Blobs {
  const blobs = new Map<string, Uint8Array>();
  return {
    put: async (key, bytes) => void blobs.set(key, new Uint8Array(bytes)),
    get: async (key) => blobs.get(key)?.slice(),
    async clear(folder) {
      for (const key of blobs.keys()) if (key.startsWith(`${folder}/`)) blobs.delete(key);
    },
  };
}
