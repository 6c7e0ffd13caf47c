import type { Run } from "../../core/record/run.ts";
import type { Posting } from "../../core/reducer/billing.ts";
import { addUsage, emptyMeter, hostsCost } from "../../core/values/usage.ts";
import type { Engine } from "../host/engine.ts";
import { digest } from "../host/ids.ts";
import type { Key, Write } from "../host/ports.ts";
import { type Document, put, read } from "../store/documents.ts";
import { accountPartition, type Balance, balanceWrite, emptyBalance, monthOf, type Totals } from "./balance.ts";

/** One posting, for good. A sub-run's rows carry the id and the agent of its root. */
export type LedgerRow = Totals & { at: number; runId: string; agent?: string; subRunId?: string } & Export;

/** How a row stands with Stripe. */
type Export = {
  exported?: boolean;
  /** When it is tried again, and why it has to be. */
  exportAfter?: number;
  problem?: string;
  /** The first try that Stripe may have counted. */
  sentAt?: number;
  /** It is not tried again. */
  setAside?: boolean;
};

/** Lists the rows that Stripe does not have: those that are yet to be sent, or those that never will be. */
export const exportList = (tenant: string, setAside?: boolean): string =>
  `${setAside ? "set-aside" : "unexported"}#${tenant}`;

/** A tenant that is billed afterwards has its totals spread over this many items, so that its runs seldom collide. */
const TOTAL_SHARDS = 32;

export const ledgerPartition = (tenant: string): string => `ledger#${tenant}`;
export const waitersPartition = (tenant: string): string => `waiters#${tenant}`;

export const addTotals = (totals: Totals | undefined, more: Totals): Totals => ({
  used: addUsage(totals?.used ?? emptyMeter(), more.used),
  chargedMicroUsd: (totals?.chargedMicroUsd ?? 0) + more.chargedMicroUsd,
});

/** A posting from a clock that is behind counts in the month that has begun. */
function withPosting(totals: Totals | undefined, posting: Posting, at: number): Totals {
  const [cost, name, last] = [hostsCost(posting.used), monthOf(at), totals?.month];
  const earlier = last && last.name >= name ? last : { name, costMicroUsd: 0 };
  return {
    ...addTotals(totals, posting),
    month: cost ? { ...earlier, costMicroUsd: earlier.costMicroUsd + cost } : last,
  };
}

function prepaidWrites(
  { tenant, bill, updatedAt }: Run,
  posting: Posting,
  { value = emptyBalance(), version }: Document<Balance | undefined>,
): Write[] {
  const { waiter, heldMicroUsd = 0 } = posting;
  const waiters = value.waiters + (!waiter ? 0 : waiter.joins ? 1 : -1);
  const wantedMicroUsd = waiter?.joins
    ? Math.max(1, Math.min(bill.stepMicroUsd, value.wantedMicroUsd ?? bill.stepMicroUsd))
    : waiters
      ? value.wantedMicroUsd
      : undefined;
  const balance = {
    ...value,
    ...withPosting(value, posting, updatedAt),
    heldMicroUsd: value.heldMicroUsd + heldMicroUsd,
    waiters,
    wantedMicroUsd,
  };
  const place = { pk: waitersPartition(tenant), sk: waiter?.place ?? "" };
  const listing = !waiter ? [] : [waiter.joins ? put(place, {}, 0) : { delete: place }];
  return [balanceWrite(tenant, balance, version, updatedAt), ...listing];
}

/** The writes that go with a run's commit. `balance` is the one that the reducer was shown, and the write depends on it. */
export async function ledgerWrites(
  { table, host }: Engine,
  run: Run,
  posting: Posting,
  balance?: Document<Balance | undefined>,
): Promise<Write[]> {
  const { tenant, uid, version, updatedAt: at, parent } = run;
  const { used, chargedMicroUsd } = posting;
  const row: LedgerRow = {
    at,
    used,
    chargedMicroUsd,
    ...(parent
      ? { runId: parent.root.runId, agent: parent.root.agent, subRunId: run.runId }
      : { runId: run.runId, agent: run.agent }),
  };
  const key = { pk: ledgerPartition(tenant), sk: `${new Date(at).toISOString()}#${uid}#${version}` };
  const owed = host.config.billing?.stripe && { dueAt: at, listed: { pk: exportList(tenant), sk: key.sk } };
  const rows = used.steps ? [put(key, row, 0, owed)] : [];
  if (balance) return [...rows, ...prepaidWrites(run, posting, balance)];
  const shard = { pk: accountPartition(tenant), sk: `total#${Math.floor(Math.random() * TOTAL_SHARDS)}` };
  const totals = await read<Totals>(table, shard);
  return [...rows, put(shard, withPosting(totals.value, posting, at), totals.version)];
}

/** What Stripe knows a row by. */
export const meterIdentifier = ({ pk, sk }: Key): string => `stepwell_${digest(pk, sk)}`;
