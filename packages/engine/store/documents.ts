import { StepwellError } from "../../core/values/errors.ts";
import type { Item, Key, Ports, Range, Table, Write } from "../host/ports.ts";

/** An item's JSON. Version 0 says that there is no such item. */
export type Document<T> = { value: T; version: number };

export async function read<T>(table: Table, key: Key): Promise<Document<T | undefined>> {
  const item = await table.get(key);
  return { value: item && (JSON.parse(item.data) as T), version: item?.version ?? 0 };
}

/** A write that holds only if the item still has `version`. An item with a `dueAt` needs its kind in `driver/errands.ts`. */
export const put = (key: Key, value: unknown, version: number, indexes?: Pick<Item, "dueAt" | "listed">): Write => ({
  put: { pk: key.pk, sk: key.sk, data: JSON.stringify(value), version: version + 1, ...indexes },
  ifVersion: version,
});

export async function* scan(table: Table, range: Omit<Range, "limit">, pageSize = 100): AsyncGenerator<Item> {
  let last: string | undefined;
  for (;;) {
    const rest = last === undefined ? {} : range.reverse ? { to: last } : { from: last };
    const page = await table.query({ ...range, ...rest, limit: pageSize });
    for (const item of page) if (item.sk !== last) yield item;
    if (page.length < pageSize) return;
    last = page.at(-1)?.sk;
  }
}

export async function clear(table: Table, pk: string): Promise<void> {
  for (;;) {
    const page = await table.query({ pk, limit: 10 });
    if (!page.length) return;
    await table.write(page.map(({ sk }) => ({ delete: { pk, sk } })));
  }
}

export const CONFLICT = Symbol("conflict");

const MAX_TRIES = 30;

/** Repeats a read and a conditional write, with jitter, until the write wins. */
export async function untilWritten<T>(
  { clock }: Pick<Ports, "clock">,
  attempt: (tries: number) => Promise<T | typeof CONFLICT>,
): Promise<T> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    if (tries > 1) await clock.sleep(Math.random() * Math.min(2 ** tries, 400));
    const result = await attempt(tries);
    if (result !== CONFLICT) return result;
  }
  throw new StepwellError("unavailable", "STORE_CONTENDED", "Too many writers are changing the same item. Try again.");
}

/** For writes with no condition, which are turned down only when transactions overlap. */
export async function writeUntilTaken(ports: Pick<Ports, "table" | "clock">, writes: Write[]): Promise<void> {
  await untilWritten(ports, async () => (await ports.table.write(writes)) || CONFLICT);
}

const VISIBLE_WITHIN_MS = [10, 50, 250, 1000];

/**
 * For reading what another item says is there. DynamoDB applies a transaction item by item, so two reads can fall on
 * either side of it. Gives the last answer, whole or not.
 */
export async function untilVisible<T>(
  { clock }: Pick<Ports, "clock">,
  look: () => Promise<T>,
  isWhole: (found: T) => boolean,
): Promise<T> {
  for (const ms of VISIBLE_WITHIN_MS) {
    const found = await look();
    if (isWhole(found)) return found;
    await clock.sleep(ms);
  }
  return look();
}
