import type { Event } from "../../../core/sessions/event-schema.ts";
import { byteLength } from "../../../core/values/json.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { digest } from "../../host/ids.ts";
import type { Item, Key } from "../../host/ports.ts";
import { scan, untilVisible } from "../../store/documents.ts";
import type { Packed } from "./items.ts";
import { hold, missingBlob, unpack } from "./items.ts";
import type { Store } from "./keys.ts";
import { ordinal } from "./keys.ts";
import type { Head, ListedTurn } from "./session-head.ts";
import { turnKey } from "./session-head.ts";

/* Reads a session's events. One item holds the events of one write, and is keyed by the position of the last. */

const EVENTS_PER_PAGE = 200;
const PAGE_BYTES = 3_000_000;

export const batchKey = (home: string, last: number): Key => ({ pk: home, sk: `event/${ordinal(last)}` });

/** Holds the position of an event that a client has appended. A turn's events are found by their run. */
export const idKey = (home: string, id: string): Key => ({ pk: home, sk: `id/${digest(id)}` });

export type EventBatch = { first: number; events: Event[]; bytes: number };

async function batchIn(store: Store, { sk, data }: Item): Promise<EventBatch> {
  const packed = JSON.parse(data) as Packed<Event | Event[]>;
  const unpacked = await unpack(store, packed);
  if (!unpacked) throw missingBlob("an event of the session");
  const events = [unpacked].flat();
  const bytes = "value" in packed ? Buffer.byteLength(data) : byteLength(events);
  return { first: Number(sk.slice("event/".length)) + 1 - events.length, events, bytes };
}

/** The batch that holds the event with this id. */
export async function findBatch(
  store: Store,
  { home }: Pick<Head, "home">,
  id: string,
): Promise<EventBatch | undefined> {
  const { value: position } = await hold<number>(store, idKey(home, id));
  const uid = /^[\da-f]{24}(?=-)/.exec(id)?.[0];
  const from = position ?? (uid && (await hold<ListedTurn>(store, turnKey(home, uid))).value?.from);
  if (from === undefined || from === "") return undefined;
  for await (const item of scan(store.table, { pk: home, from: batchKey(home, from).sk, to: "event/~" }, 8)) {
    const batch = await batchIn(store, item);
    if (batch.events.some((event) => event.id === id)) return batch;
  }
  return undefined;
}

export const findEvent = async (store: Store, head: Pick<Head, "home">, id: string): Promise<Event | undefined> =>
  (await findBatch(store, head, id))?.events.find((event) => event.id === id);

export type HistoryPage = { events: Event[]; next?: number };

/** The events from position `from`, as many as fit in a response. `next` is where the following page starts. */
export async function readPage(store: Store, { home, count }: Head, from: number): Promise<HistoryPage> {
  if (from >= count) return { events: [] };
  const [start, end] = [batchKey(home, from).sk, batchKey(home, count - 1).sk];
  const range = { pk: home, from: start, to: end, limit: EVENTS_PER_PAGE };
  const isWhole = (items: Key[]): boolean => items.length === EVENTS_PER_PAGE || items.at(-1)?.sk === end;
  const events: Event[] = [];
  let bytes = 0;
  for (const item of await untilVisible(store, () => store.table.query(range), isWhole)) {
    const batch = await batchIn(store, item);
    for (const event of batch.events.slice(Math.max(0, from - batch.first))) {
      bytes += batch.events.length > 1 ? byteLength(event) : batch.bytes;
      if (events.length === EVENTS_PER_PAGE || (events.length && bytes > PAGE_BYTES))
        return { events, next: from + events.length };
      events.push(event);
    }
  }
  const next = from + events.length;
  return events.length && next < count ? { events, next } : { events };
}

/** All the events from position `from`. */
export async function readHistory(store: Store, head: Head, from = 0): Promise<Event[]> {
  const pages: Event[][] = [];
  for (let next: number | undefined = from; next !== undefined; ) {
    const page: HistoryPage = await readPage(store, head, next);
    pages.push(page.events);
    next = page.next;
  }
  return pages.flat();
}

/** Whether these, the latest events of a history, are all that a reader needs. */
export type IsEnough = (events: Event[]) => boolean;

/** Reads back from the end in growing steps, until it has enough, or 32 MB: more than any model takes. */
export async function readRecent(store: Store, { home, count }: Head, isEnough: IsEnough): Promise<Event[]> {
  const newestFirst: Event[][] = [];
  let [events, end, bytes] = [[] as Event[], count, 0];
  for (let limit = 32; end > 0 && !isEnough(events); limit = Math.min(2 * limit, 512)) {
    const range = { pk: home, from: "event/", to: batchKey(home, end - 1).sk, reverse: true, limit };
    const items = await untilVisible(
      store,
      () => store.table.query(range),
      ([last]) => last?.sk === range.to,
    );
    if (!items.length) break;
    for (const item of items) {
      const batch = await batchIn(store, item);
      bytes += batch.bytes;
      if (newestFirst.length && bytes > LIMITS.valueBytes) return newestFirst.reverse().flat();
      newestFirst.push(batch.events);
      end = batch.first;
    }
    events = newestFirst.toReversed().flat();
  }
  return events;
}
