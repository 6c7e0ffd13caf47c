import pMap from "p-map";
import type { SessionKey } from "../../../core/sessions/turn.ts";
import { digest, pad } from "../../host/ids.ts";
import type { Key, Write } from "../../host/ports.ts";
import { CONFLICT, untilWritten, writeUntilTaken } from "../../store/documents.ts";
import type { Held } from "./items.ts";
import { hold, overwrite, replace, valuesIn } from "./items.ts";
import type { Store } from "./keys.ts";
import { partition } from "./keys.ts";
import type { Head } from "./session-head.ts";
import { headKey } from "./session-head.ts";
/*
 * An app's sessions by their last update, and one user's. A head is in the app's list, and a second item stands for it
 * in the user's. Each list has a count, spread over shards so that sessions which are made at once seldom collide.
 */

export type ListOf = { appName: string; userId?: string };

const SHARDS = 8;

/** Up to this many are read from the table itself, which unlike its index is never stale. */
const FEW = 50;

const listKeyOf = (store: Store, { appName, userId }: ListOf): string =>
  partition(store, "session-list", appName, ...(userId === undefined ? [] : [userId]));

/** Says that every session of the app is counted. Format 1 counted none. */
const wholeKey = (store: Store, { appName }: ListOf): Key => ({ pk: listKeyOf(store, { appName }), sk: "whole" });

export const standInKey = (store: Store, head: Head): Key => ({
  pk: partition(store, "session-stand-ins", head.appName),
  sk: headKey(store, head).sk,
});

const positionOf = ({ listedAt = 0, sessionId, home }: Head): string =>
  `${pad(Math.floor(listedAt), 16)}#${Array.from(sessionId).slice(0, 64).join("")}#${home.slice(-8)}`;

/** The only way to write a head, since a write without its listing would take it off the list. */
export function headWrites(store: Store, held: Held<Head>, head: Head): Write[] {
  if (head.listedAt === undefined) return [replace(held, head)];
  const listedIn = (list: ListOf): Key => ({ pk: listKeyOf(store, list), sk: positionOf(head) });
  const standIn = { put: { ...standInKey(store, head), data: "{}", version: 1, listed: listedIn(head) } };
  const write = replace(held, head, { listed: listedIn({ appName: head.appName }) });
  return head.listedAt === held.value?.listedAt ? [write] : [write, standIn];
}

const shardOf = ({ sessionId }: SessionKey): string =>
  `count/${Number.parseInt(digest(sessionId).slice(0, 4), 16) % SHARDS}`;

/** Runs a write that adds a session to its lists' counts or takes it from them. `write` is given the counts' writes. */
export function counting<T>(
  store: Store,
  key: SessionKey,
  by: 1 | -1,
  write: (counts: Write[]) => Promise<T>,
): Promise<T> {
  const keys = [{ appName: key.appName }, key].map((list) => ({ pk: listKeyOf(store, list), sk: shardOf(key) }));
  return store.locks.hold(`${keys[0]?.pk}/${shardOf(key)}`, async () => {
    const counts = await Promise.all(keys.map((one) => hold<number>(store, one)));
    const writes = counts.map((held): Write => {
      const count = (held.value ?? 0) + by;
      return count ? replace(held, count) : { delete: held.key, ifVersion: held.version };
    });
    const isFirst =
      by > 0 && !counts[0]?.value && !(await store.table.query({ pk: headKey(store, key).pk, limit: 1 })).length;
    return write(isFirst ? [...writes, overwrite(wholeKey(store, key), {})] : writes);
  });
}

async function enrol(store: Store, key: SessionKey): Promise<undefined | typeof CONFLICT> {
  const held = await hold<Head>(store, headKey(store, key));
  if (!held.value || held.value.listedAt !== undefined) return undefined;
  const writes = headWrites(store, held, { ...held.value, listedAt: held.value.lastUpdateTime });
  return (await counting(store, key, 1, (counts) => store.table.write([...writes, ...counts]))) ? undefined : CONFLICT;
}

async function countOf(store: Store, list: ListOf): Promise<number> {
  if (!(await hold(store, wholeKey(store, list))).value) {
    const heads = await allHeads(store, { appName: list.appName });
    const unlisted = heads.filter(({ listedAt }) => listedAt === undefined);
    await pMap(unlisted, (head) => untilWritten(store, () => enrol(store, head)), { concurrency: SHARDS });
    if (heads.length) await writeUntilTaken(store, [overwrite(wholeKey(store, list), {})]);
  }
  const counts = await valuesIn<number>(store, { pk: listKeyOf(store, list), from: "count/", to: "count/~" });
  return counts.reduce((sum, count) => sum + count, 0);
}

function allHeads(store: Store, { appName, userId }: ListOf): Promise<Head[]> {
  const range = userId === undefined ? {} : { from: `${digest(userId)}/`, to: `${digest(userId)}/~` };
  return valuesIn<Head>(store, { pk: partition(store, "sessions", appName), ...range });
}

/** A part of a list, and the length of the whole. */
export async function listHeads(
  store: Store,
  list: ListOf,
  { offset, limit, reverse }: { offset: number; limit?: number; reverse: boolean },
): Promise<{ heads: Head[]; total: number }> {
  const total = limit === undefined ? 0 : await countOf(store, list);
  if (limit === undefined || total <= FEW) {
    const heads = await allHeads(store, list);
    heads.sort(
      (a, b) => (reverse ? -1 : 1) * (a.lastUpdateTime - b.lastUpdateTime) || (a.sessionId < b.sessionId ? -1 : 1),
    );
    return { heads: heads.slice(offset, offset + (limit ?? heads.length)), total: heads.length };
  }
  if (!limit || offset >= total) return { heads: [], total };
  const listed = await store.table.list({
    pk: listKeyOf(store, list),
    reverse,
    limit: Math.min(total, offset + limit),
  });
  const pk = partition(store, "sessions", list.appName);
  const held = await pMap(listed.slice(offset), ({ key }) => hold<Head>(store, { pk, sk: key.sk }), {
    concurrency: 32,
  });
  return { heads: held.flatMap(({ value }) => value ?? []), total };
}
