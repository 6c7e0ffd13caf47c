import { freePlaces } from "../../core/flow/queue.ts";
import type { QueueMove } from "../../core/flow/queues.ts";
import type { Run } from "../../core/record/run.ts";
import type { Queue } from "../../core/schema/flow.ts";
import { kindOfQueue, MAX_PLACES } from "../../core/schema/flow.ts";
import { loadAccount } from "../billing/terms.ts";
import type { Engine } from "../host/engine.ts";
import type { StoredQueue } from "../store/queue.ts";
import { COUNTERS, isWide, readQueue, usherKey, waitersFrom } from "../store/queue.ts";
import { startErrand } from "./drivers.ts";

/** What a commit has done to queues. `stirred` are those that a write which threw may have changed. */
export type Moved = { run: Run; moves?: Map<string, QueueMove>; stirred?: string[] };

/** A tenant's limit is read each time, so that a change reaches the runs that wait. */
export async function currentQueue(
  { table }: Engine,
  queue: Queue,
  joining?: Parameters<typeof readQueue>[2],
): Promise<StoredQueue> {
  if (kindOfQueue(queue.name) !== "tenant") return readQueue(table, queue, joining);
  const { terms } = await loadAccount(table, queue.name.slice("tenant/".length));
  const places = terms.limits?.concurrentRuns ?? MAX_PLACES;
  return { ...(await readQueue(table, { ...queue, places }, joining)), places };
}

/** A writer that has lost races passes over some numbers, and so turns to another counter than its rivals. */
export const numbersToSkip = (conflicts: number): number =>
  Math.floor(Math.random() * Math.min(COUNTERS, 4 ** conflicts));

/** Has an errand let the queue's waiters on, if it has any and no errand is at it. */
export async function stirQueue(engine: Engine, name: string): Promise<void> {
  const { table, clock } = engine;
  const needsErrand = async (): Promise<boolean> => {
    const waiters = await waitersFrom(table, name, 0, 3);
    return isWide(waiters) ? ((await table.get(usherKey(name)))?.dueAt ?? 0) <= clock.now() : waiters.length > 0;
  };
  if (await needsErrand().catch(() => true)) await startErrand(engine, [], { queue: name });
}

async function mayGoOn(engine: Engine, run: Run, joins: NonNullable<QueueMove["joins"]>): Promise<boolean> {
  const { queue, evicts, isTimed } = joins;
  if (evicts || isTimed) return evicts === true;
  const state = await currentQueue(engine, queue);
  const ahead = state.waiters.findIndex(({ tenant, runId }) => tenant === run.tenant && runId === run.runId);
  const free = queue.places === undefined ? 1 : freePlaces(state, queue.places).length;
  return ahead >= 0 && ahead < (queue.rate || state.pausedUntil ? Math.min(free, 1) : free);
}

/**
 * Follows a commit that has joined a queue or left it. Each side writes and then reads, so of a run that joins and one
 * that leaves at the same moment, at least one sees that a waiter can go on. Whoever has woken the run goes on to the
 * next by itself.
 */
export async function moveQueuesOn(
  engine: Engine,
  { run, moves = new Map(), stirred = [] }: Moved,
  wokenBy?: string,
): Promise<void> {
  const moveOn = async (name: string): Promise<void> => {
    const { joins, leaves, drops }: Partial<QueueMove> = moves.get(name) ?? {};
    const hasLeft = stirred.includes(name) || leaves?.length || drops?.length;
    if (hasLeft || (joins && (await mayGoOn(engine, run, joins).catch(() => true)))) await stirQueue(engine, name);
  };
  await Promise.all([...new Set([...moves.keys(), ...stirred])].filter((name) => name !== wokenBy).map(moveOn));
}
