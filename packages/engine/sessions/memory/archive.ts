import pMap from "p-map";
import { digest, pad } from "../../host/ids.ts";
import type { Item, Key, Write } from "../../host/ports.ts";
import { MAX_WRITES } from "../../host/ports.ts";
import { writeUntilTaken } from "../../store/documents.ts";
import type { Packed } from "../store/items.ts";
import { hold, overwrite, replace, unpack } from "../store/items.ts";
import type { Store } from "../store/keys.ts";
import { termsOf } from "./ranking.ts";
/*
 * A user's latest sessions are read whole by every search. Older ones move to an archive, where a search finds them
 * through one item for each of their words. So a session that is remembered again after each turn writes no index.
 */

export type Remembered = { text: string; role?: string; author?: string; timestamp: number; terms: string[] };

/** `listing` is the sort key of its words' items, which no other copy of the session shares. */
export type Archived = { packed: Packed<Remembered[]>; listing: string };

const MAX_QUERY_TERMS = 32;

export const archiveKey = ({ pk, sk }: Key): Key => ({ pk: `${pk}/archive`, sk });

const termPartition = (pk: string, term: string): string => `${pk}/${digest(pk, term)}`;

export const latestOf = (entries: Remembered[]): number =>
  entries.reduce((latest, { timestamp }) => Math.max(latest, timestamp), 0);

async function forEachTerm(
  store: Store,
  pk: string,
  entries: Remembered[],
  write: (pk: string) => Write,
): Promise<void> {
  const writes = [...new Set(entries.flatMap(({ terms }) => terms))].map((term) => write(termPartition(pk, term)));
  const parts = Array.from({ length: Math.ceil(writes.length / MAX_WRITES) }, (_, at) => at * MAX_WRITES);
  await pMap(parts, (from) => writeUntilTaken(store, writes.slice(from, from + MAX_WRITES)), { concurrency: 8 });
}

export const unlist = (store: Store, { pk }: Key, entries: Remembered[], listing: string): Promise<void> =>
  forEachTerm(store, pk, entries, (term) => ({ delete: { pk: term, sk: listing } }));

/** Its words are listed before it moves, so a search finds it at every moment. */
export async function archive(store: Store, item: Item, entries: Remembered[]): Promise<void> {
  const { pk, sk, data, version } = item;
  const listing = `${pad(Math.floor(latestOf(entries)), 16)}#${sk}#${version}`;
  await forEachTerm(store, pk, entries, (term) => overwrite({ pk: term, sk: listing }, {}));
  const archived: Archived = { packed: JSON.parse(data), listing };
  const move = [
    { delete: { pk, sk }, ifVersion: version },
    replace({ key: archiveKey(item), value: undefined, version: 0 }, archived),
  ];
  if (await store.table.write(move)) return;
  const [recent, other] = [await hold(store, item), await hold<Archived>(store, archiveKey(item))];
  if (recent.version !== version && other.value?.listing !== listing) await unlist(store, item, entries, listing);
}

/** The archived sessions that have the rarest of a query's words. For each word, it looks at the latest `limit`. */
export async function findArchived(
  store: Store,
  pk: string,
  query: string,
  limit: number,
): Promise<Map<string, Remembered[]>> {
  const { table } = store;
  if (!(await table.query({ pk: archiveKey({ pk, sk: "" }).pk, limit: 1 })).length) return new Map();
  const terms = [...new Set(termsOf(query))].sort((a, b) => b.length - a.length).slice(0, MAX_QUERY_TERMS);
  const lists = await Promise.all(
    terms.map((term) => table.query({ pk: termPartition(pk, term), reverse: true, limit })),
  );
  const scores = new Map<string, number>();
  for (const list of lists) for (const { sk } of list) scores.set(sk, (scores.get(sk) ?? 0) + 1 / list.length);
  const best = [...scores].sort((a, b) => b[1] - a[1]).slice(0, limit);
  const load = async ([listing]: [string, number]): Promise<[string, Remembered[]]> => {
    const sk = listing.split("#")[1] ?? "";
    const { value } = await hold<Archived>(store, archiveKey({ pk, sk }));
    return [sk, (value && (await unpack(store, value.packed))) ?? []];
  };
  return new Map(await pMap(best, load, { concurrency: 16 }));
}
