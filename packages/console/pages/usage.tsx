import type { JSX } from "preact";
import { own } from "../../core/values/json.ts";
import type { StatementRow, UsageView } from "../../engine/billing/statements.ts";
import { useTitle } from "../browser.ts";
import { count, money } from "../format.ts";
import { Segments } from "../parts/choice.tsx";
import { Stat } from "../parts/figures.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { Download } from "../parts/value.tsx";
import { go, linkTo, type Query } from "../place.ts";
import { type Resource, useResource } from "../requests.ts";
import { Chart } from "./chart.tsx";

type Measure = { title: string; field: Exclude<keyof StatementRow, "day" | "agent" | "runId">; format: typeof count };

const CHARGED: Measure = { title: "Charged", field: "chargedMicroUsd", format: money };
const MEASURES: Record<string, Measure> = {
  charged: CHARGED,
  steps: { title: "Steps", field: "steps", format: count },
  tokens: { title: "Tokens", field: "totalTokens", format: count },
  model: { title: "Model cost", field: "modelCostMicroUsd", format: money },
};

const PERIODS = [7, 30, 90];
const DAY_MS = 86_400_000;

const COLUMNS: Column<StatementRow>[] = [
  {
    title: "Agent",
    kind: "fill",
    cell: ({ agent }) => (agent ? <a href={linkTo("runs", { agent })}>{agent}</a> : "Unnamed"),
  },
  ...Object.values(MEASURES).map(
    ({ title, field, format }): Column<StatementRow> => ({ title, kind: "number", cell: (row) => format(row[field]) }),
  ),
];

const useStatement = (by: string, from?: string): Resource<{ rows: StatementRow[] }> =>
  useResource("/v1/usage/statement", { query: { by, from } });

export function UsagePage({ query }: { query: Query }): JSX.Element {
  const length = PERIODS.find((period) => period === Number(query.days)) ?? 30;
  const days = Array.from({ length }, (_, at) =>
    new Date(Date.now() - (length - 1 - at) * DAY_MS).toISOString().slice(0, 10),
  );
  const { title, field, format } = own(MEASURES, query.measure ?? "") ?? CHARGED;
  const totals = useResource<UsageView>("/v1/usage").data;
  const byDay = useStatement("day", days[0]);
  const byAgent = useStatement("agent", days[0]).data?.rows.toSorted((a, b) => b[field] - a[field]);
  const change = (changes: Query): void => go(linkTo("usage", { ...query, ...changes }));
  useTitle("Usage");

  return (
    <>
      <header class="heading">
        <h1>Usage</h1>
        <span class="muted">Days are UTC</span>
        <div class="actions">
          <Download url={`/v1/usage/statement?by=run&format=csv&from=${days[0]}`} name="usage.csv" label="Export CSV" />
        </div>
      </header>
      <div class="toolbar">
        <Segments
          label="Period"
          value={String(length)}
          options={PERIODS.map((period) => [String(period), `${period} days`])}
          onChange={(days) => change({ days })}
        />
        <Segments
          label="Measure"
          value={query.measure ?? "charged"}
          options={Object.entries(MEASURES).map(([name, { title }]) => [name, title])}
          onChange={(measure) => change({ measure })}
        />
      </div>
      <Loaded from={byDay}>
        {({ rows }) => (
          <>
            <dl class="card stats">
              {Object.values(MEASURES).map(({ title, field, format }) => (
                <Stat key={title} label={title} detail={totals && `of ${format(totals[field])} to date`}>
                  {format(rows.reduce((sum, row) => sum + row[field], 0))}
                </Stat>
              ))}
              {totals?.balanceMicroUsd !== undefined && <Stat label="Balance">{money(totals.balanceMicroUsd)}</Stat>}
              {totals?.unexported && (
                <Stat
                  label="Steps not yet in Stripe"
                  detail={totals.unexported.problem ?? `${totals.unexported.setAsideSteps} set aside`}
                >
                  {totals.unexported.steps}
                  {totals.unexported.more && "+"}
                </Stat>
              )}
            </dl>
            {rows.length ? (
              <Chart
                label={`${title} by day`}
                points={days.map((day) => ({ day, amount: rows.find((row) => row.day === day)?.[field] ?? 0 }))}
                format={format}
              />
            ) : (
              <Empty title={`Nothing was used in the last ${length} days`} />
            )}
            {!!byAgent?.length && (
              <Table label="Usage by agent" rows={byAgent} columns={COLUMNS} keyOf={({ agent = "" }) => agent} />
            )}
          </>
        )}
      </Loaded>
    </>
  );
}
