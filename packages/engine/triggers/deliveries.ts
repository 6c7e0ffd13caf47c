import * as z from "zod";
import type { TriggerConfig } from "../../core/schema/trigger.ts";
import { messageOf } from "../../core/values/errors.ts";
import { own } from "../../core/values/json.ts";
import type { Engine } from "../host/engine.ts";
import { pad, randomId } from "../host/ids.ts";
import type { Key } from "../host/ports.ts";
import { maybe, time } from "../host/shapes.ts";
import { put } from "../store/documents.ts";
import { DEFAULT_TENANT } from "../tenants/tenants.ts";

export const delivery = z.object({
  at: time,
  outcome: z.enum(["started", "signalled", "decided", "duplicate", "filtered", "held", "failed"]),
  route: z.int().optional().describe("Its place in the trigger's routes, from 0"),
  runId: maybe,
  reason: maybe,
  event: maybe,
  deliveryId: maybe,
  dedupeKey: maybe,
});

export const triggerView = z.object({
  name: z.string(),
  source: z.string(),
  agent: maybe,
  actions: z.array(z.string()).describe('For each route: an agent, "signal NAME" or "decide"'),
  url: z.string(),
  problem: maybe.describe("Why it cannot start runs. Its deliveries are held meanwhile"),
});

export type Delivery = z.infer<typeof delivery>;

export type TriggerView = z.infer<typeof triggerView>;

export const LOG_LIFE_MS = 30 * 86_400_000;

const MINUTE_MS = 60_000;

export const deliveriesPartition = (tenant: string, trigger: string): string => `deliveries#${tenant}#${trigger}`;
export const tenantOf = ({ tenant }: TriggerConfig): string => tenant ?? DEFAULT_TENANT;

/** Logs what became of a delivery. With `once`, it does so only if no such item is there yet. */
export async function noteDelivery(
  engine: Engine,
  name: string,
  what: Omit<Delivery, "at">,
  once?: Key,
): Promise<Delivery> {
  const now = engine.clock.now();
  const delivery = { at: new Date(now).toISOString(), ...what, reason: what.reason?.slice(0, 2000) };
  const trigger = own(engine.host.config.triggers, name);
  if (!trigger) return delivery;
  const key = { pk: deliveriesPartition(tenantOf(trigger), name), sk: `${pad(now, 14)}#${randomId()}` };
  // The run is what must not be lost. A sender that was told of a failure here might never send it again.
  const write = async (): Promise<void> => {
    if (once && (await engine.table.get(once))) return;
    const mark = once ? [put(once, {}, 0, { dueAt: now + 2 * MINUTE_MS })] : [];
    await engine.table.write([put(key, delivery, 0, { dueAt: now + LOG_LIFE_MS }), ...mark]);
  };
  await write().catch((error: unknown) => {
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
  // It expires as a delivery does, and no tenant lists it.
  const minute = { pk: deliveriesPartition("", name), sk: `${Math.floor(engine.clock.now() / MINUTE_MS)}#${kind}` };
  await noteDelivery(engine, name, { outcome: "failed", reason }, minute);
}
