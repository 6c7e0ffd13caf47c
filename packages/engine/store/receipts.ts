import { StepwellError } from "../../core/values/errors.ts";
import { canonical } from "../../core/values/json.ts";
import { digest } from "../host/ids.ts";
import type { Key, Ports, Table, Write } from "../host/ports.ts";
import { type CONFLICT, type Document, put, read, untilWritten } from "./documents.ts";

/* A receipt says that a request has been carried out. It is written with the request's effect, so a repeat has none. */

/** Stripe lets an event be sent again for 30 days. */
const LIFE_MS = 35 * 86_400_000;

const receiptKey = (tenant: string, key: string): Key => ({ pk: `once#${tenant}#${digest(key)}`, sk: "once" });

export const findReceipt = <T>(table: Table, tenant: string, key: string): Promise<Document<T | undefined>> =>
  read<T>(table, receiptKey(tenant, key));

export const receiptWrite = (tenant: string, key: string, receipt: object, now: number, version = 0): Write =>
  put(receiptKey(tenant, key), receipt, version, { dueAt: now + LIFE_MS });

export const keyReused = (what: string): StepwellError =>
  new StepwellError(
    "conflict",
    "IDEMPOTENCY_CONFLICT",
    `This Idempotency-Key was used for a different ${what}. Use a new one.`,
  );

/** A request with an Idempotency-Key. `scope` holds the route and what it acts on. */
export type Keyed = { key: string; scope: string[]; body?: unknown };

/** Gives the writes that record a request's answer, which must be small. They belong in the request's transaction. */
export type Receipt<T> = (answer: T) => Write[];

/** As `untilWritten`. If a request with the same key has been carried out, gives its answer and does nothing. */
export function once<T>(
  store: Pick<Ports, "table" | "clock"> & { tenant: string },
  request: Keyed | undefined,
  attempt: (receipt: Receipt<T>) => Promise<T | typeof CONFLICT>,
): Promise<T> {
  if (!request) return untilWritten(store, () => attempt(() => []));
  const { table, clock, tenant } = store;
  const key = [...request.scope, request.key].join("\0");
  const requestHash = digest(canonical(request.body ?? null));
  return untilWritten(store, async () => {
    const { value } = await findReceipt<{ requestHash: string; answer: T }>(table, tenant, key);
    if (value && value.requestHash !== requestHash) throw keyReused("request");
    return value
      ? value.answer
      : attempt((answer) => [receiptWrite(tenant, key, { requestHash, answer }, clock.now())]);
  });
}
