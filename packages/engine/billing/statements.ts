import * as z from "zod";
import { inertCell, quoteCell } from "../../core/values/csv.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { emptyMeter } from "../../core/values/usage.ts";
import type { Table } from "../host/ports.ts";
import { maybe, tokens } from "../host/shapes.ts";
import { scan } from "../store/documents.ts";
import { accountPartition, type Balance, balanceOf, type Totals } from "./balance.ts";
import { addTotals, type LedgerRow, ledgerPartition } from "./ledger.ts";
import { tenantLimits } from "./terms.ts";
import { unexportedView } from "./unexported.ts";

const amounts = { steps: z.int(), chargedMicroUsd: z.int(), ...tokens, modelCostMicroUsd: z.int() };

export const usageView = z.object({
  tenant: z.string(),
  ...amounts,
  balanceMicroUsd: z.int().optional(),
  reservedMicroUsd: z.int().optional(),
  limits: tenantLimits.optional(),
  monthModelCostMicroUsd: z.int().optional().describe("With a monthly limit, how much of it is used"),
  unexported: unexportedView.optional().describe("When the config has billing.stripe"),
});

export const statementRow = z.object({ day: maybe, agent: maybe, runId: maybe, ...amounts });

export type UsageView = z.infer<typeof usageView>;

export type StatementRow = z.infer<typeof statementRow>;

/** With the first and the last day on which it has any usage. */
export type DatedRow = StatementRow & { firstDay: string; lastDay: string };
export type Grouping = "day" | "agent" | "run";

const MAX_ROWS = 100_000;

const figures = ({ used, chargedMicroUsd }: Totals): Omit<StatementRow, Grouping | "runId"> => ({
  steps: used.steps,
  chargedMicroUsd,
  inputTokens: used.inputTokens,
  outputTokens: used.outputTokens,
  totalTokens: used.totalTokens,
  modelCostMicroUsd: used.costMicroUsd ?? 0,
});

export async function usageOf(table: Table, tenant: string): Promise<UsageView> {
  let totals: Totals = { used: emptyMeter(), chargedMicroUsd: 0 };
  let balance: Balance | undefined;
  for await (const { sk, data } of scan(table, { pk: accountPartition(tenant) })) {
    if (sk !== "terms") totals = addTotals(totals, JSON.parse(data) as Totals);
    if (sk === "balance") balance = JSON.parse(data) as Balance;
  }
  return {
    tenant,
    ...figures(totals),
    balanceMicroUsd: balance && balanceOf(balance),
    reservedMicroUsd: balance?.heldMicroUsd,
  };
}

/** Days are UTC, and both ends are included. */
export async function statement(
  table: Table,
  tenant: string,
  by: Grouping,
  from?: string,
  to?: string,
): Promise<DatedRow[]> {
  const groups = new Map<string, { totals: Totals; firstDay: string; lastDay: string }>();
  for await (const { sk, data } of scan(table, { pk: ledgerPartition(tenant), from, to: to && `${to}~` }, 1000)) {
    const row = JSON.parse(data) as LedgerRow;
    const { runId, agent = "" } = row;
    const day = sk.slice(0, 10);
    const label = JSON.stringify({ day: { day }, agent: { agent }, run: { runId, agent } }[by]);
    const { totals, firstDay = day } = groups.get(label) ?? {};
    groups.set(label, { totals: addTotals(totals, row), firstDay, lastDay: day });
    if (groups.size > MAX_ROWS)
      throw new StepwellError(
        "invalid",
        "STATEMENT_TOO_LARGE",
        `The statement has more than ${MAX_ROWS} rows. Narrow it with from and to.`,
      );
  }
  return [...groups].map(([label, { totals, ...days }]) => ({ ...JSON.parse(label), ...figures(totals), ...days }));
}

const cell = (value: string | number | undefined): string =>
  typeof value === "string" ? quoteCell(inertCell(value)) : String(value ?? "");

export function statementCsv(rows: DatedRow[], by: Grouping): string {
  const labels = by === "run" ? ["runId", "agent"] : [by];
  const columns = [
    ...labels,
    ...Object.keys(figures({ used: emptyMeter(), chargedMicroUsd: 0 })),
    ...(by === "day" ? [] : ["firstDay", "lastDay"]),
  ] as (keyof DatedRow)[];
  return [columns, ...rows.map((row) => columns.map((column) => cell(row[column])))]
    .map((line) => `${line.join(",")}\r\n`)
    .join("");
}
