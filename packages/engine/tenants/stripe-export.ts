import type { LedgerRow } from "../billing/ledger.ts";
import { exportList, meterIdentifier } from "../billing/ledger.ts";
import type { Engine } from "../host/engine.ts";
import type { Host } from "../host/host.ts";
import { digest } from "../host/ids.ts";
import type { Item, Key } from "../host/ports.ts";
import { put, read } from "../store/documents.ts";
import type { Sending } from "./stripe-meter.ts";
import { REQUEST_MS, StripeMeter } from "./stripe-meter.ts";
import { loadTenant } from "./tenants.ts";

/* A ledger row is due until Stripe has it. The row names the meter event, so sending it again adds nothing. */

const RETRY_MS = 5 * 60_000;
const HOUR_MS = 3_600_000;
/** Stripe knows an identifier for 24 hours, and after that would count it again. */
const KNOWN_FOR_MS = 23 * HOUR_MS;
/** One worker sends a customer's rows for this long. Its lease also outlasts the check, and a last request that is made twice. */
const TURN_MS = 20_000;
const LEASE_MS = TURN_MS + 4 * REQUEST_MS;

const NO_CUSTOMER = "The tenant has no stripeCustomerId.";
const NO_METER = "The config has no billing.stripe.";
const IN_DOUBT = "Stripe may have counted it, and would no longer know it again. Look for its identifier in the meter.";

const meters = new WeakMap<Host, StripeMeter>();

type Job = { engine: Engine; tenant: string };

/** Gives false if the row has changed since it was read. */
function save({ engine, tenant }: Job, key: Key, row: LedgerRow, version: number): Promise<boolean> {
  const listed = { pk: exportList(tenant, row.setAside), sk: key.sk };
  const indexes = row.exported ? {} : { listed, dueAt: row.setAside ? undefined : (row.exportAfter ?? row.at) };
  return engine.table.write([put(key, row, version, indexes)]);
}

async function postpone(job: Job, key: Key, problem: string): Promise<void> {
  const { value: row, version } = await read<LedgerRow>(job.engine.table, key);
  if (!row || row.exported || row.setAside) return;
  const now = job.engine.clock.now();
  // Giving the tenant a customer wakes its rows, so these need be looked at ever more seldom.
  const wait = problem === NO_CUSTOMER || problem === NO_METER ? Math.max(HOUR_MS, now - row.at) : RETRY_MS;
  await save(job, key, { ...row, problem, exportAfter: now + wait }, version);
}

/** Gives whether Stripe is in a state to take more. */
async function exportRow(job: Job, meter: StripeMeter, customer: string, key: Key): Promise<boolean> {
  const { table, clock, log } = job.engine;
  const { value: row, version } = await read<LedgerRow>(table, key);
  const now = clock.now();
  if (!row || row.exported || row.setAside || (row.exportAfter ?? 0) > now) return true;
  const { sentAt = now } = row;
  if (!(await save(job, key, { ...row, sentAt }, version))) return true;

  const sent: Sending =
    now - sentAt > KNOWN_FOR_MS
      ? { outcome: "never", problem: IN_DOUBT }
      : await meter.send(meterIdentifier(key), customer, row.used, row.at);
  const { exportAfter: _, problem: __, ...rest } = row;
  const problem = sent.outcome === "taken" ? undefined : sent.problem;
  const changes = {
    taken: { exported: true },
    never: { setAside: true, problem },
    unknown: { exportAfter: now + RETRY_MS, problem, sentAt },
    "not yet": { exportAfter: now + RETRY_MS, problem },
  }[sent.outcome];
  await save(job, key, { ...rest, ...changes }, version + 1);
  if (problem) log("warn", "Usage was not exported to Stripe.", { tenant: job.tenant, error: problem });
  return !("exportAfter" in changes);
}

/** Stripe takes one event at a time for a customer. A worker that finds another at it leaves its rows due. */
async function alone({ table, clock, locks }: Engine, customer: string, work: () => Promise<void>): Promise<void> {
  const key = { pk: `stripe-customer#${digest(customer)}`, sk: "lease" };
  return locks.hold(key.pk, async () => {
    const { value: until = 0, version } = await read<number>(table, key);
    if (until > clock.now() || !(await table.write([put(key, clock.now() + LEASE_MS, version)]))) return;
    await work().finally(() => table.write([put(key, 0, version + 1)]));
  });
}

/** Sends the row that is due, and as many of the tenant's others as there is time for, oldest first. */
export async function exportUsage(engine: Engine, tenant: string, due: Key): Promise<void> {
  const { table, clock, host } = engine;
  const job = { engine, tenant };
  const settings = host.config.billing?.stripe;
  const customer = (await loadTenant(table, tenant)).value?.stripeCustomerId;
  if (!settings || !customer) return postpone(job, due, settings ? NO_CUSTOMER : NO_METER);
  const meter = meters.get(host) ?? (await StripeMeter.open(settings, host.env));
  meters.set(host, meter);

  const end = clock.now() + TURN_MS;
  await alone(engine, customer, async () => {
    if (clock.now() > end || ((await table.get(due))?.dueAt ?? end + 1) > end) return;
    const problem = await meter.problemWith(customer);
    if (problem) return postpone(job, due, problem);
    if (!(await exportRow(job, meter, customer, due))) return;
    for (const { key } of await table.list({ pk: exportList(tenant), limit: 200 }))
      if (clock.now() > end || engine.halted.signal.aborted || !(await exportRow(job, meter, customer, key))) return;
  });
}

/** Makes the rows due that have waited for the tenant to have a customer. It goes on where its last pass ended. */
export async function wakeRows(engine: Engine, tenant: string, item: Item): Promise<void> {
  const { table, clock } = engine;
  const page = await table.list({ pk: exportList(tenant), from: JSON.parse(item.data).from, limit: 500 });
  for (const { key } of page) {
    const { value: row, version } = await read<LedgerRow>(table, key);
    if (row?.exportAfter && !row.setAside)
      await save({ engine, tenant }, key, { ...row, exportAfter: clock.now() }, version);
  }
  const { pk, sk, version } = item;
  const next = put(item, { from: page.at(-1)?.position }, version, { dueAt: clock.now() });
  await table.write([page.length === 500 ? next : { delete: { pk, sk }, ifVersion: version }]);
}
