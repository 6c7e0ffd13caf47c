import { byteLength, type Json } from "./json.ts";
import type { Ref, Values } from "./slots.ts";

/**
 * A list that is read whole. Its latest entries are in the record. When those outgrow their share of it they move to the
 * log as a page, and pages of one level merge, so n entries take about log n reads.
 */
export type Pages<T> = { count: number; recent: T[]; pages: Page[] };

type Page = { ref: Ref; count: number; bytes: number; level: number };

const RECORD_SHARE_BYTES = 512;
const MERGED_AT_ONCE = 4;
const MERGED_BYTES = 2 * 1024 * 1024;

export const noPages = <T>(): Pages<T> => ({ count: 0, recent: [], pages: [] });

const loadPages = <T>(values: Values, pages: Page[]): T[] =>
  values.getAll(pages.map(({ ref }) => ({ ref, bytes: 0 }))).flat() as T[];

function storePage<T>(values: Values, entries: T[], level: number): Page {
  const bytes = byteLength(entries);
  return { ref: values.store(entries as Json, bytes), count: entries.length, bytes, level };
}

/** `pack` gives entries the form that they have in a page. */
export function addEntry<T>(values: Values, list: Pages<T>, entry: T, pack: (entries: T[]) => T[]): void {
  list.count += 1;
  list.recent.push(entry);
  if (byteLength(list.recent) <= RECORD_SHARE_BYTES) return;
  const { pages } = list;
  pages.push(storePage(values, pack(list.recent), 0));
  list.recent = [];
  for (let level = 0; ; level++) {
    const last = pages.slice(-MERGED_AT_ONCE).filter((page) => page.level === level);
    if (last.length < MERGED_AT_ONCE || last.reduce((sum, { bytes }) => sum + bytes, 0) > MERGED_BYTES) return;
    pages.splice(-MERGED_AT_ONCE, MERGED_AT_ONCE, storePage(values, loadPages(values, last), level + 1));
  }
}

/** The entries from an index on. It loads only the pages that hold them. */
export function entriesFrom<T>(values: Values, { count, recent, pages }: Pages<T>, from: number): T[] {
  let [first, start] = [pages.length, count - recent.length];
  while (start > from) start -= pages[--first]?.count ?? start;
  return [...loadPages<T>(values, pages.slice(first)), ...recent].slice(from - start);
}
