import * as z from "zod";
import { content, type Event } from "../../../core/sessions/event-schema.ts";
import { stringifyContent } from "../../../core/sessions/events.ts";
import type { SessionKey } from "../../../core/sessions/turn.ts";
import { digest } from "../../host/ids.ts";
import type { Item, Key } from "../../host/ports.ts";
import { CONFLICT, scan, untilWritten } from "../../store/documents.ts";
import { discard, hold, holdPacked, type Packed, pack, replace, unpack } from "../store/items.ts";
import { partition, type Store, type UserKey } from "../store/keys.ts";
import type { Archived, Remembered } from "./archive.ts";
import { archive, archiveKey, findArchived, latestOf, unlist } from "./archive.ts";
import { rank, termsOf } from "./ranking.ts";

export const memories = z.object({
  memories: z.array(z.object({ content, author: z.string().optional(), timestamp: z.string() })),
});

export type SearchMemoryResponse = z.infer<typeof memories>;
export type SearchMemoryRequest = UserKey & { query: string; limit?: number };

const DEFAULT_RESULTS = 20;

/** How many of a user's sessions stay out of the archive, and how many one request moves there. */
const RECENT_SESSIONS = 16;

const MAX_ARCHIVED_SEARCHED = 100;

const keyOf = (store: Store, { appName, userId, sessionId }: SessionKey): Key => ({
  pk: partition(store, "memory", appName, userId),
  sk: digest(sessionId),
});

async function recentIn(store: Store, pk: string): Promise<{ item: Item; entries: Remembered[] }[]> {
  const recent = [];
  for await (const item of scan(store.table, { pk })) {
    const entries = await unpack(store, JSON.parse(item.data) as Packed<Remembered[]>);
    recent.push({ item, entries: entries ?? (await holdPacked<Remembered[]>(store, item)).unpacked ?? [] });
  }
  return recent;
}

/** Takes away what is remembered of a session, wherever that is, and puts `packed` in its place. */
async function replaceSession(store: Store, key: Key, packed?: Packed<Remembered[]>): Promise<void> {
  const [recent, archived] = await untilWritten(store, async () => {
    const held = [await hold<Packed<Remembered[]>>(store, key), await hold<Archived>(store, archiveKey(key))] as const;
    const written = await store.table.write([
      packed ? replace(held[0], packed) : { delete: key, ifVersion: held[0].version },
      { delete: held[1].key, ifVersion: held[1].version },
    ]);
    return written ? ([held[0].value, held[1].value] as const) : CONFLICT;
  });
  if (archived) await unlist(store, key, (await unpack(store, archived.packed)) ?? [], archived.listing);
  await discard(store, recent ?? archived?.packed);
}

/** Replaces what is remembered of this session with the text of `events`. */
export async function remember(store: Store, session: SessionKey, events: Event[]): Promise<void> {
  const entries = events.flatMap((event): Remembered[] => {
    const text = event.partial ? "" : stringifyContent(event);
    const { author, timestamp } = event;
    return text ? [{ text, role: event.content?.role, author, timestamp, terms: termsOf(text) }] : [];
  });
  const key = keyOf(store, session);
  await replaceSession(store, key, await pack(store, key.pk, entries));
  await store.locks.hold(key.pk, async () => {
    const newestFirst = (await recentIn(store, key.pk)).sort((a, b) => latestOf(b.entries) - latestOf(a.entries));
    for (const old of newestFirst.slice(RECENT_SESSIONS).slice(-RECENT_SESSIONS))
      await archive(store, old.item, old.entries);
  });
}

export const forget = (store: Store, session: SessionKey): Promise<void> =>
  replaceSession(store, keyOf(store, session));

/** Among equal matches the newest comes first. */
export async function searchMemory(store: Store, request: SearchMemoryRequest): Promise<SearchMemoryResponse> {
  const { query, limit = DEFAULT_RESULTS } = request;
  const { pk } = keyOf(store, { ...request, sessionId: "" });
  const recent = await recentIn(store, pk);
  const sessions = await findArchived(
    store,
    pk,
    query,
    Math.min(Math.max(limit, DEFAULT_RESULTS), MAX_ARCHIVED_SEARCHED),
  );
  for (const { item, entries } of recent) sessions.set(item.sk, entries);
  const newestFirst = [...sessions.values()].flat().sort((a, b) => b.timestamp - a.timestamp);
  return {
    memories: rank(newestFirst, query)
      .slice(0, limit)
      .map(({ text, role, author, timestamp }) => ({
        content: { role, parts: [{ text }] },
        author,
        timestamp: new Date(timestamp).toISOString(),
      })),
  };
}
