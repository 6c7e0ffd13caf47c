import { queueWaitOf } from "../../core/record/waits.ts";
import { admissible } from "../../core/reducer/queue.ts";
import type { Engine } from "../host/engine.ts";
import type { Item } from "../host/ports.ts";
import { apply, failOnFault } from "../runs/apply.ts";
import { startDrivers } from "../runs/drivers.ts";
import type { StoredWaiter } from "../store/queue.ts";
import { QUEUE_CHECK_MS, readQueue, reminderKey, waiterKey } from "../store/queue.ts";

/** The rest are left to the sweeper. */
const MAX_ADMITTED = 200;

async function admit(engine: Engine, queue: string, waiter: StoredWaiter): Promise<void> {
  const { tenant, runId, number, version, host } = waiter;
  const key = { tenant, runId };
  const woken = await apply(engine, key, { type: "wake" }).catch(async (error: unknown) => {
    if (!(await failOnFault(engine, key, error))) throw error;
    return undefined;
  });
  if (woken) await startDrivers(engine, woken.run, woken.woken, "", host);
  // An entry goes with its run's commit, unless the run was listed twice or is gone.
  if (!woken || (woken.unchanged && !queueWaitOf(woken.run)))
    await engine.table.write([{ delete: waiterKey(queue, number), ifVersion: version }]);
}

/** Wakes as many of a queue's waiters as can go on, in their order. The queue stays due for as long as any is left. */
export async function admitWaiters(engine: Engine, reminder: Item, queue: string): Promise<void> {
  const { table, clock } = engine;
  let state = await readQueue(table, queue);
  for (let admitted = 0; admitted < MAX_ADMITTED; admitted++, state = await readQueue(table, queue)) {
    const [next] = admissible(Number(reminder.data), state);
    if (!next) break;
    await admit(engine, queue, next as StoredWaiter);
  }
  if ((reminder.dueAt ?? 0) > clock.now()) return;
  const later = { put: { ...reminder, dueAt: clock.now() + QUEUE_CHECK_MS } };
  await table.write([
    { ...(state.waiters.length ? later : { delete: reminderKey(queue) }), ifVersion: reminder.version },
  ]);
}
