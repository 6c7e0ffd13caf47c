import { canWake, loadBalance } from "../billing/balance.ts";
import { waitersPartition } from "../billing/ledger.ts";
import type { Engine } from "../host/engine.ts";
import { randomId } from "../host/ids.ts";
import { send } from "../runs/apply.ts";
import { scan } from "../store/documents.ts";

/** The rest are left to the sweeper, since the account stays due while any of them could go on. */
const MAX_WOKEN = 200;

/** Mostly there is credit for only a few. */
const PAGE = 10;

async function wakeInOrder(engine: Engine, tenant: string): Promise<void> {
  let woken = 0;
  for await (const { sk } of scan(engine.table, { pk: waitersPartition(tenant) }, PAGE)) {
    if (++woken > MAX_WOKEN || !canWake((await loadBalance(engine.table, tenant)).value)) return;
    const runId = sk.slice(sk.indexOf("#") + 1);
    await send(engine, { tenant, runId }, { type: "wake" }).catch(async (error: unknown) => {
      // If the write landed, the run has left the list, and no repeat of this would find it.
      await engine.drivers.start({ tenant, runId, driver: randomId(), lane: "express", hops: 0 });
      throw error;
    });
  }
}

/** Wakes the runs that wait for credit, in order of arrival, for as long as there is credit for one more. */
export const wakeWaiters = (engine: Engine, tenant: string): Promise<void> =>
  engine.locks.hold(waitersPartition(tenant), () => wakeInOrder(engine, tenant));
