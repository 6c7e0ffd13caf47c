import { messageOf } from "../../core/errors.ts";
import { own } from "../../core/json.ts";
import type { TriggerConfig } from "../config.ts";
import type { Engine } from "../engine.ts";
import type { Delivery } from "../http/views.ts";
import { pad, randomId } from "../ids.ts";
import { put } from "../store/documents.ts";
import { DEFAULT_TENANT } from "../tenants/tenants.ts";

export const LOG_LIFE_MS = 30 * 86_400_000;

export const deliveriesPartition = (tenant: string, trigger: string): string => `deliveries#${tenant}#${trigger}`;
export const tenantOf = ({ tenant }: TriggerConfig): string => tenant ?? DEFAULT_TENANT;

/** Logs what became of a delivery. Of the rows with one `id`, the first is kept. */
export async function noteDelivery(
  engine: Engine,
  name: string,
  what: Omit<Delivery, "at">,
  id?: string,
): Promise<Delivery> {
  const now = engine.clock.now();
  const delivery = { at: new Date(now).toISOString(), ...what, reason: what.reason?.slice(0, 2000) };
  const trigger = own(engine.host.config.triggers, name);
  if (!trigger) return delivery;
  const key = { pk: deliveriesPartition(tenantOf(trigger), name), sk: id ?? `${pad(now, 14)}#${randomId()}` };
  // The run is what must not be lost. A sender that was told of a failure here might never send it again.
  await engine.table.write([put(key, delivery, 0, { dueAt: now + LOG_LIFE_MS })]).catch((error: unknown) => {
    engine.log("warn", "A delivery was not logged.", { trigger: name, error: messageOf(error) });
  });
  return delivery;
}

/** For a request that is not known to come from the sender. Anyone can make these, so each kind gets one row a minute. */
export async function noteUnread(
  engine: Engine,
  name: string,
  kind: "signature" | "size",
  reason: string,
): Promise<void> {
  const now = engine.clock.now();
  await noteDelivery(engine, name, { outcome: "failed", reason }, `${pad(now - (now % 60_000), 14)}#${kind}`);
}
