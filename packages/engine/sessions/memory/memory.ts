import * as z from "zod";
import { digest } from "../../host/ids.ts";
import type { Key } from "../../host/ports.ts";
import { CONFLICT, scan, untilWritten } from "../../store/documents.ts";
import { content, type Event, stringifyContent } from "../store/event.ts";
import { discard, hold, holdPacked, type Packed, pack, remove, replace, unpack } from "../store/items.ts";
import { partition, type SessionKey, type Store, type UserKey } from "../store/keys.ts";
import { rank, termsOf } from "./ranking.ts";

export const memories = z.object({
  memories: z.array(z.object({ content, author: z.string().optional(), timestamp: z.string() })),
});

export type SearchMemoryResponse = z.infer<typeof memories>;
export type SearchMemoryRequest = UserKey & { query: string; limit?: number };

type Entry = { text: string; role?: string; author?: string; timestamp: number; terms: string[] };

const DEFAULT_RESULTS = 20;

const keyOf = (store: Store, { appName, userId, sessionId }: SessionKey): Key => ({
  pk: partition(store, "memory", appName, userId),
  sk: digest(sessionId),
});

/** Replaces what is remembered of this session with the text of `events`. */
export async function remember(store: Store, session: SessionKey, events: Event[]): Promise<void> {
  const entries = events.flatMap((event): Entry[] => {
    const text = event.partial ? "" : stringifyContent(event);
    const { author, timestamp } = event;
    return text ? [{ text, role: event.content?.role, author, timestamp, terms: termsOf(text) }] : [];
  });
  const key = keyOf(store, session);
  const packed = await pack(store, key.pk, entries);
  const replaced = await untilWritten(store, async () => {
    const held = await hold<Packed<Entry[]>>(store, key);
    return (await store.table.write([replace(held, packed)])) ? held : CONFLICT;
  });
  await discard(store, replaced.value);
}

export async function forget(store: Store, session: SessionKey): Promise<void> {
  await discard(store, await remove<Packed<Entry[]>>(store, keyOf(store, session)));
}

/** Reads all that is remembered of one user. Among equal matches the newest comes first. */
export async function searchMemory(store: Store, request: SearchMemoryRequest): Promise<SearchMemoryResponse> {
  const sessions: Entry[][] = [];
  for await (const { pk, sk, data } of scan(store.table, {
    pk: partition(store, "memory", request.appName, request.userId),
  })) {
    const entries = await unpack(store, JSON.parse(data) as Packed<Entry[]>);
    sessions.push(entries ?? (await holdPacked<Entry[]>(store, { pk, sk })).unpacked ?? []);
  }
  const newestFirst = sessions.flat().sort((a, b) => b.timestamp - a.timestamp);
  return {
    memories: rank(newestFirst, request.query)
      .slice(0, request.limit ?? DEFAULT_RESULTS)
      .map(({ text, role, author, timestamp }) => ({
        content: { role, parts: [{ text }] },
        author,
        timestamp: new Date(timestamp).toISOString(),
      })),
  };
}
