import { byteLength, canonical } from "../../../core/values/json.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { digest } from "../../host/ids.ts";
import type { Key, Write } from "../../host/ports.ts";
import { CONFLICT, untilVisible } from "../../store/documents.ts";
import { type Keyed, once } from "../../store/receipts.ts";
import { createEvent, type Event, type EventDraft, type Values } from "./event.ts";
import { hold, missingBlob, overwrite, type Packed, pack, replace, unpack } from "./items.ts";
import { ordinal, type SessionKey, type Store } from "./keys.ts";
import { type Head, type HeldHead, holdHead } from "./session-head.ts";
import { withoutTemp, writeWithState } from "./state.ts";

/** An event takes two writes, and the head and the state's scopes take a few more of a transaction's hundred. */
export const EVENTS_PER_WRITE = 40;
const EVENTS_PER_PAGE = 200;
const PAGE_BYTES = 3_000_000;

const eventKey = (position: number): string => `event/${ordinal(position)}`;

export const asStored = (event: Event): Event => ({
  ...event,
  actions: { ...event.actions, stateDelta: withoutTemp(event.actions.stateDelta) },
});

const indexKey = ({ home }: Head, id: string): Key => ({ pk: home, sk: `id/${digest(id)}` });

export async function findEvent(store: Store, head: Head, id: string): Promise<Event | undefined> {
  const { value: position } = await hold<number>(store, indexKey(head, id));
  if (position === undefined) return undefined;
  const { value: packed } = await hold<Packed<Event>>(store, { pk: head.home, sk: eventKey(position) });
  return packed && unpack(store, packed);
}

/**
 * One try at storing at most `EVENTS_PER_WRITE` events with their state changes. Gives the new head, unless another
 * write came first. An event whose id is known replaces the earlier one in its place.
 */
export async function tryAppend(
  store: Store,
  held: HeldHead,
  events: Event[],
  others: Write[] = [],
): Promise<HeldHead | undefined> {
  const { home } = held.value;
  let { count, lastUpdateTime } = held.value;
  const prepared = await Promise.all(
    [...new Map(events.map((event) => [event.id, event])).values()].map(async (event) => ({
      index: await hold<number>(store, indexKey(held.value, event.id)),
      packed: await pack(store, home, asStored(event)),
    })),
  );
  const writes = prepared.flatMap(({ index, packed }) => {
    const position = index.value ?? count++;
    return [overwrite({ pk: home, sk: eventKey(position) }, packed), overwrite(index.key, position)];
  });
  const delta: Values = Object.fromEntries(events.flatMap((event) => Object.entries(event.actions.stateDelta)));
  lastUpdateTime = events.at(-1)?.timestamp ?? lastUpdateTime;
  const value = { ...held.value, count, lastUpdateTime };
  const written = await writeWithState(store, value, delta, [replace(held, value), ...writes, ...others]);
  return written ? { ...held, version: held.version + 1, value } : undefined;
}

/**
 * Stores one event for a client, and gives it as stored. The same event again changes nothing, so it cannot undo what
 * later ones did to the state. A partial event is dropped.
 */
export async function appendEvent(store: Store, key: SessionKey, draft: EventDraft, request?: Keyed): Promise<Event> {
  const event = createEvent({ timestamp: store.clock.now(), ...draft });
  if (event.partial) return asStored(event);
  const stamp = await once<Pick<Event, "id" | "timestamp">>(store, request, async (receipt) => {
    const held = await holdHead(store, key);
    const known = draft.id === undefined ? undefined : await findEvent(store, held.value, draft.id);
    const isRepeat =
      known && canonical(known) === canonical(asStored({ ...event, timestamp: draft.timestamp ?? known.timestamp }));
    const { id, timestamp } = isRepeat ? known : event;
    return isRepeat || (await tryAppend(store, held, [event], receipt({ id, timestamp })))
      ? { id, timestamp }
      : CONFLICT;
  });
  return asStored({ ...event, ...stamp });
}

export type HistoryPage = { events: Event[]; next?: number };

/** The events from position `from`, as many as fit in a response. `next` is where the following page starts. */
export async function readPage(store: Store, head: Head, from: number): Promise<HistoryPage> {
  if (from >= head.count) return { events: [] };
  const range = { pk: head.home, from: eventKey(from), to: eventKey(head.count - 1), limit: EVENTS_PER_PAGE };
  const events: Event[] = [];
  let bytes = 0;
  const last = Math.min(from + EVENTS_PER_PAGE, head.count) - 1;
  const isWhole = (items: Key[]): boolean => items[last - from]?.sk === eventKey(last);
  for (const item of await untilVisible(store, () => store.table.query(range), isWhole)) {
    const packed = JSON.parse(item.data) as Packed<Event>;
    const event = await unpack(store, packed);
    if (!event) throw missingBlob(`an event of session "${head.sessionId}"`);
    bytes += Buffer.byteLength("value" in packed ? item.data : JSON.stringify(event));
    if (events.length && bytes > PAGE_BYTES) break;
    events.push(event);
  }
  const next = from + events.length;
  return events.length && next < head.count ? { events, next } : { events };
}

/** The events from position `from`. With `maxBytes`, only the latest pages that fit in that, and at least one. */
export async function readHistory(store: Store, head: Head, from = 0, maxBytes?: number): Promise<Event[]> {
  const pages: { events: Event[]; bytes: number }[] = [];
  let bytes = 0;
  for (let next: number | undefined = from; next !== undefined; ) {
    const page: HistoryPage = await readPage(store, head, next);
    next = page.next;
    const isAll = next === undefined && !pages.length;
    pages.push({ events: page.events, bytes: maxBytes === undefined || isAll ? 0 : byteLength(page.events) });
    bytes += pages.at(-1)?.bytes ?? 0;
    while (pages.length > 1 && bytes > (maxBytes ?? bytes)) bytes -= pages.shift()?.bytes ?? 0;
  }
  return pages.flatMap(({ events }) => events);
}

/** What a turn is given of a history: far more than any model takes, and no more than a process can hold. */
export function readRecent(store: Store, head: Head): Promise<Event[]> {
  return readHistory(store, head, 0, LIMITS.valueBytes);
}
