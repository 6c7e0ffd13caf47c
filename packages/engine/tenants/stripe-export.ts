import Stripe from "stripe";
import { messageOf } from "../../core/values/errors.ts";
import type { LedgerRow } from "../billing/ledger.ts";
import { readSetting } from "../host/config.ts";
import type { Engine } from "../host/engine.ts";
import { digest } from "../host/ids.ts";
import type { Key } from "../host/ports.ts";
import { put, read } from "../store/documents.ts";
import { loadTenant } from "./tenants.ts";

const RETRY_MS = 5 * 60_000;

async function sendRow({ host, table }: Engine, tenant: string, key: Key, { used, at }: LedgerRow): Promise<void> {
  const settings = host.config.billing?.stripe;
  const customer = (await loadTenant(table, tenant)).value?.stripeCustomerId;
  if (!settings || !customer) return;
  const url = settings.baseURL
    ? new URL(readSetting(settings.baseURL, host.env, "the address of Stripe's API"))
    : undefined;
  const stripe = new Stripe(readSetting(settings.apiKey, host.env, "a Stripe secret key"), {
    ...(url && {
      host: url.hostname,
      port: url.port || undefined,
      protocol: url.protocol === "http:" ? "http" : "https",
    }),
    maxNetworkRetries: 0,
    timeout: 10_000,
    telemetry: false,
  });
  const identifier = `stepwell_${digest(key.pk, key.sk)}`;
  const payload = { stripe_customer_id: customer, value: String(used.steps) };
  await stripe.billing.meterEvents.create(
    { event_name: settings.eventName, identifier, timestamp: Math.floor(at / 1000), payload },
    { idempotencyKey: identifier },
  );
}

/** A ledger row is due until Stripe has it. The row names the meter event, so sending it again adds nothing. */
export async function exportUsage(engine: Engine, tenant: string, key: Key): Promise<void> {
  const { table, clock } = engine;
  const { value: row, version } = await read<LedgerRow & { exportAfter?: number; exported?: boolean }>(table, key);
  if (!row || row.exported || (row.exportAfter ?? 0) > clock.now()) return;
  try {
    await sendRow(engine, tenant, key, row);
    await table.write([put(key, { ...row, exported: true }, version)]);
  } catch (error) {
    const dueAt = clock.now() + RETRY_MS;
    engine.log("warn", "Usage was not exported to Stripe. It will be sent again.", { tenant, error: messageOf(error) });
    await table.write([put(key, { ...row, exportAfter: dueAt }, version, { dueAt })]);
  }
}
