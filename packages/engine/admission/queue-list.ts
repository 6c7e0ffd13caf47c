import pMap from "p-map";
import * as z from "zod";
import { kindOfQueue, QUEUE_KINDS } from "../../core/schema/flow.ts";
import { isoOf } from "../../core/values/time.ts";
import type { Table } from "../host/ports.ts";
import { maybe, time } from "../host/shapes.ts";
import type { Counter } from "../store/queue.ts";
import { COUNTERS, countersOf, waitersFrom } from "../store/queue.ts";
import { QUEUE_LIST } from "../store/queue-writes.ts";

export const queueView = z.object({
  tenant: z.string(),
  kind: z.enum(QUEUE_KINDS),
  agent: maybe,
  key: maybe,
  schedule: maybe,
  provider: maybe,
  model: maybe,
  length: z.int().describe("How many of the tenant's runs wait in it"),
  oldestAt: time.describe("When the one that has waited longest joined"),
  oldestRunId: maybe,
});

export type QueueView = z.infer<typeof queueView>;

/** Tenants are served in turn, so each one's first waiter is near the front of its rank. */
const NEAR_FRONT = 100;

async function oldestOf(table: Table, queue: string, tenant: string): Promise<{ since: number; runId?: string }> {
  let oldest: { since: number; runId?: string } = { since: Number.POSITIVE_INFINITY };
  for (let rank = 0; ; ) {
    const page = await waitersFrom(table, queue, rank, NEAR_FRONT);
    for (const waiter of page) if (waiter.tenant === tenant && waiter.since < oldest.since) oldest = waiter;
    const [first, last] = [page[0], page[NEAR_FRONT - 1]];
    if (!first || !last) return oldest;
    rank = Math.max(first.rank + 1, last.rank);
  }
}

async function showQueue(table: Table, id: string): Promise<QueueView[]> {
  const [tenant = "", queue = ""] = id.split(" ");
  const counters = (await countersOf(table, queue, tenant)).map(({ data }) => JSON.parse(data) as Counter);
  if (!counters.length) return [];
  const { since, runId } = await oldestOf(table, queue, tenant);
  const length = counters.reduce((sum, counter) => sum + counter.length, 0);
  const oldestAt = isoOf(runId ? since : Math.min(...counters.map((counter) => counter.since)));
  return [{ tenant, kind: kindOfQueue(queue), ...counters[0]?.label, length, oldestAt, oldestRunId: runId }];
}

/** The queues that have waiters, of one tenant or of all. `after` is the `next` of the page before. */
export async function listQueues(
  table: Table,
  { tenant, after, limit }: { tenant?: string; after?: string; limit: number },
): Promise<{ queues: QueueView[]; next?: string }> {
  const [first, to] = tenant === undefined ? [""] : [`${tenant} `, `${tenant} ~`];
  const from = after && `${after} ~` > first ? `${after} ~` : first;
  if (to !== undefined && from > to) return { queues: [] };
  const listed = await table.list({ pk: QUEUE_LIST, from: from || undefined, to, limit: limit * COUNTERS + 1 });
  const ids = [...new Set(listed.map(({ position }) => position.slice(0, position.lastIndexOf(" "))))];
  const queues = await pMap(ids.slice(0, limit), (id) => showQueue(table, id), { concurrency: 8 });
  return { queues: queues.flat(), next: ids.length > limit ? ids[limit - 1] : undefined };
}
