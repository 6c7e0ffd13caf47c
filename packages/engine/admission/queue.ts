import { waitIn } from "../../core/record/waits.ts";
import type { Queue } from "../../core/schema/flow.ts";
import { failure } from "../../core/values/errors.ts";
import type { Engine } from "../host/engine.ts";
import { randomId } from "../host/ids.ts";
import type { Item } from "../host/ports.ts";
import { apply, failOnFault, send } from "../runs/apply.ts";
import { startDrivers, startErrand } from "../runs/drivers.ts";
import { currentQueue } from "../runs/queues.ts";
import { CONFLICT, untilWritten } from "../store/documents.ts";
import type { StoredQueue, StoredWaiter } from "../store/queue.ts";
import { isWide, usherKey, waiterKey, waitersFrom } from "../store/queue.ts";
import { itemAt, QUEUE_CHECK_MS, queueWrites } from "../store/queue-writes.ts";

/** An errand hands over to another after this long. Its claim on a queue lasts twice as long. */
const TURN_MS = 5000;

async function wake(engine: Engine, queue: string, waiter: StoredWaiter): Promise<void> {
  const { tenant, runId, version, host } = waiter;
  const key = { tenant, runId };
  const woken = await apply(engine, key, { type: "wake", queue }).catch(async (error: unknown) => {
    if (!(await failOnFault(engine, key, error))) throw error;
    return undefined;
  });
  if (woken) await startDrivers(engine, woken.run, woken.woken, "", { host });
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

/** Each run judges for itself whether it can go on, so this is only a guess. */
const freeIn = ({ places, waiters, taken }: StoredQueue): number =>
  (places ?? waiters[0]?.places ?? Number.POSITIVE_INFINITY) - taken.length;

type Admitting = { errand: string; isCheck?: boolean; isRetried?: boolean };

/** Gives the claim, unless another errand has it. */
function claimQueue(engine: Engine, name: string, errand: string): Promise<Item | undefined> {
  const { table, clock } = engine;
  return untilWritten(engine, async () => {
    const [held, now] = [await table.get(usherKey(name)), clock.now()];
    if (held && (held.dueAt ?? 0) > now && JSON.parse(held.data) !== errand) return undefined;
    const claim = itemAt(usherKey(name), errand, { dueAt: now + 2 * TURN_MS });
    return (await table.write([{ put: claim, ifVersion: held?.version ?? 0 }])) ? claim : CONFLICT;
  });
}

/**
 * Wakes as many of a queue's waiters as can go on, in their order. With `isCheck` the first is woken even if the queue
 * seems full, since its limit may have been raised.
 *
 * Errands that all woke the same many waiters would only get in each other's way. So one at a time does that, and the
 * others leave it to that one, which looks once more after it has given up its claim.
 */
export async function admitWaiters(
  engine: Engine,
  name: string,
  { errand, isCheck, isRetried }: Admitting,
): Promise<void> {
  const { table, clock, halted } = engine;
  const [front] = await waitersFrom(table, name, 0, 1);
  const queue: Queue = { name, places: front?.places };
  const end = clock.now() + TURN_MS;
  // An earlier try of this errand may have ended with the claim in its hands.
  let claim = isRetried ? await claimQueue(engine, name, errand) : undefined;
  let last: StoredWaiter | undefined;
  const release = async ({ version }: Item): Promise<void> => {
    await untilWritten(engine, async () => {
      const isGone = await table.write([{ delete: usherKey(name), ifVersion: version }]);
      return isGone || (await table.get(usherKey(name)))?.version !== version || CONFLICT;
    });
    claim = undefined;
    last = undefined;
  };

  for (let round = 0; (front || claim) && !halted.signal.aborted; round++) {
    const state = await currentQueue(engine, queue);
    const [first] = state.waiters;
    const seemsOpen = freeIn(state) > 0 || round === 0 || isCheck || state.waiters.some(({ evicts }) => evicts);
    const mayMove = first && first.version !== last?.version && seemsOpen;
    const isLate = clock.now() > end;
    if (claim && (!mayMove || isLate)) {
      await release(claim);
      continue;
    }
    if (!mayMove) return;
    if (isLate) return startErrand(engine, [], { queue: name });
    // The first waiter shows whether there is any room at all.
    if (!claim && last && isWide(state.waiters)) {
      claim = await claimQueue(engine, name, errand);
      if (!claim) return;
    }
    await evict(engine, state, first.places ?? 1);
    // Only the waiters can tell how much room a rate has, so each round tries twice as many as the last.
    const width = claim ? Math.min(freeIn(state), first.isPaced ? 2 ** round : Number.POSITIVE_INFINITY) : 1;
    await Promise.all(state.waiters.slice(0, Math.max(1, width)).map((waiter) => wake(engine, name, waiter)));
    last = first;
  }
}

/** A counter stays due for as long as it counts a waiter. Any other item of a queue falls due when it is no longer needed. */
export async function attendQueue(engine: Engine, item: Item, name: string): Promise<void> {
  const { table, clock, locks } = engine;
  const { pk, sk, version: ifVersion } = item;
  if (!sk.startsWith("count/")) return void (await table.write([{ delete: { pk, sk }, ifVersion }]));
  if ((item.dueAt ?? 0) <= clock.now())
    await table.write([{ put: { ...item, dueAt: clock.now() + QUEUE_CHECK_MS }, ifVersion }]);
  await locks.hold(pk, () => admitWaiters(engine, name, { errand: randomId(), isCheck: true }));
}
