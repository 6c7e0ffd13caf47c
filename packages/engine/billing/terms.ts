import * as z from "zod";
import { places } from "../../core/schema/flow.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Key, Ports, Table } from "../host/ports.ts";
import type { Sealed } from "../host/sealing.ts";
import { CONFLICT, put, read, scan, untilWritten } from "../store/documents.ts";
import type { Balance, Totals } from "./balance.ts";
import { accountPartition, monthOf } from "./balance.ts";

export const tenantLimits = z.strictObject({
  concurrentRuns: places.nullish().describe("How many of its runs may be at work at once. null removes a limit"),
  monthlyModelCostUsd: z
    .number()
    .positive()
    .max(1e9)
    .nullish()
    .describe("On the host's keys, in a calendar month in UTC"),
});

export type TenantLimits = { concurrentRuns?: number; monthlyModelCostUsd?: number };

/** What a tenant may do, and its own keys by provider. */
export type TenantTerms = { limits?: TenantLimits; keys?: Record<string, Sealed & { at: number }> };

/** It lies beside the balance, so that a submission gets both in one read. */
const termsKey = (tenant: string): Key => ({ pk: accountPartition(tenant), sk: "terms" });

export async function loadAccount(table: Table, tenant: string): Promise<{ balance?: Balance; terms: TenantTerms }> {
  const items = await table.query({ pk: accountPartition(tenant), from: "balance", to: "terms", limit: 3 });
  return { terms: {}, ...Object.fromEntries(items.map(({ sk, data }) => [sk, JSON.parse(data)])) };
}

export function changeTerms(
  ports: Pick<Ports, "table" | "clock">,
  tenant: string,
  change: (terms: TenantTerms) => TenantTerms,
): Promise<TenantTerms> {
  return untilWritten(ports, async () => {
    const { value = {}, version } = await read<TenantTerms>(ports.table, termsKey(tenant));
    const terms = { ...value, ...change(value) };
    return (await ports.table.write([put(termsKey(tenant), terms, version)])) ? terms : CONFLICT;
  });
}

/** What the host's keys have borne for the tenant in the month of `now`. */
export async function monthsCost(table: Table, tenant: string, now: number): Promise<number> {
  let cost = 0;
  for await (const { data } of scan(table, { pk: accountPartition(tenant) })) {
    const { month } = JSON.parse(data) as Totals;
    if (month?.name === monthOf(now)) cost += month.costMicroUsd;
  }
  return cost;
}

export async function requireMonthsRoom(
  table: Table,
  tenant: string,
  { limits }: TenantTerms,
  now: number,
): Promise<void> {
  const limit = limits?.monthlyModelCostUsd;
  if (limit === undefined || (await monthsCost(table, tenant, now)) < limit * 1e6) return;
  const message = `The tenant ${tenant} has reached its monthly model cost of $${limit}. Raise monthlyModelCostUsd, or wait for the next month.`;
  throw new StepwellError("no_credit", "MONTHLY_LIMIT_REACHED", message);
}
