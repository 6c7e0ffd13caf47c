import { waitIn } from "../../core/record/waits.ts";
import type { Queue } from "../../core/schema/flow.ts";
import { failure } from "../../core/values/errors.ts";
import type { Engine } from "../host/engine.ts";
import type { Item } from "../host/ports.ts";
import { apply, failOnFault, send } from "../runs/apply.ts";
import { startDrivers, startErrand } from "../runs/drivers.ts";
import { currentQueue } from "../runs/queues.ts";
import type { StoredQueue, StoredWaiter } from "../store/queue.ts";
import { waiterKey, waitersFrom } from "../store/queue.ts";
import { QUEUE_CHECK_MS, queueWrites } from "../store/queue-writes.ts";

/** An errand hands over to another after so many rounds, so that it ends in good time. */
const MAX_ROUNDS = 100;

async function wake(engine: Engine, queue: string, waiter: StoredWaiter): Promise<void> {
  const { tenant, runId, version, host } = waiter;
  const key = { tenant, runId };
  const woken = await apply(engine, key, { type: "wake", queue }).catch(async (error: unknown) => {
    if (!(await failOnFault(engine, key, error))) throw error;
    return undefined;
  });
  if (woken) await startDrivers(engine, woken.run, woken.woken, "", host);
  if (woken && (!woken.unchanged || waitIn(woken.run, queue))) return;
  // An entry goes with its run's commit, unless the run was listed twice or is gone.
  const mover = { ...key, since: engine.clock.now() };
  const [, ...counting] = await queueWrites(engine.table, queue, mover, { takes: [], leaves: [], drops: [waiter] });
  await engine.table.write([{ delete: waiterKey(queue, tenant, waiter), ifVersion: version }, ...counting]);
}

/** Cancels the oldest runs, for as long as there are more than places and one of them came to take a place over. */
async function evict(engine: Engine, { holders, waiters }: StoredQueue, places: number): Promise<void> {
  const newer = waiters.findLast(({ evicts }) => evicts);
  if (!newer) return;
  const runs = [...holders.toSorted((a, b) => a.since - b.since), ...waiters.slice(0, waiters.indexOf(newer) + 1)];
  const message = `The later run ${newer.runId} needed its place, and flow.concurrency cancels the oldest.`;
  const error = failure("FLOW_REPLACED", message, { runId: newer.runId });
  for (const { tenant, runId } of runs.slice(0, -places))
    await send(engine, { tenant, runId }, { type: "cancel", error });
}

/**
 * Wakes as many of a queue's waiters as can go on, in their order. Each run judges for itself, so the number here is only
 * a guess. With `isCheck` the first is woken even if the queue seems full, since its limit may have been raised.
 */
export async function admitWaiters(engine: Engine, name: string, isCheck = false): Promise<void> {
  const [front] = await waitersFrom(engine.table, name, 0, 1);
  const queue: Queue = { name, places: front?.places };
  let last: StoredWaiter | undefined;
  for (let round = 0; front && round < MAX_ROUNDS && !engine.halted.signal.aborted; round++) {
    const state = await currentQueue(engine, queue);
    const [first] = state.waiters;
    if (!first || first.version === last?.version) return;
    const free = (state.places ?? first.places ?? Number.POSITIVE_INFINITY) - state.taken.length;
    const evicts = state.waiters.some((waiter) => waiter.evicts);
    if (free <= 0 && round > 0 && !isCheck && !evicts) return;
    await evict(engine, state, first.places ?? 1);
    // Only the waiters can tell how much room a rate has, so each round tries twice as many as the last.
    const width = Math.max(1, Math.min(free, first.isPaced || state.pausedUntil ? 2 ** round : free));
    await Promise.all(state.waiters.slice(0, width).map((waiter) => wake(engine, name, waiter)));
    last = first;
  }
  if (front) await startErrand(engine, [], { queue: name });
}

/** A counter stays due for as long as it counts a waiter. Any other item of a queue falls due when it is no longer needed. */
export async function attendQueue(engine: Engine, item: Item, name: string): Promise<void> {
  const { table, clock, locks } = engine;
  const { pk, sk, version: ifVersion } = item;
  if (!sk.startsWith("count/")) return void (await table.write([{ delete: { pk, sk }, ifVersion }]));
  if ((item.dueAt ?? 0) <= clock.now())
    await table.write([{ put: { ...item, dueAt: clock.now() + QUEUE_CHECK_MS }, ifVersion }]);
  await locks.hold(pk, () => admitWaiters(engine, name, true));
}
