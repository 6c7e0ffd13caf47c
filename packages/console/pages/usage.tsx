import type { JSX } from "preact";
import { own } from "../../core/values/json.ts";
import type { StatementRow, UsageView } from "../../engine/billing/statements.ts";
import { useTitle } from "../browser.ts";
import { count, money } from "../format.ts";
import { Entry, Segments } from "../parts/choice.tsx";
import { Stat } from "../parts/figures.tsx";
import { Empty, Loaded, ReadProblem } from "../parts/states.tsx";
import { type Column, Table } from "../parts/table.tsx";
import { Download } from "../parts/value.tsx";
import { change, linkTo, type Query, runLink } from "../place.ts";
import { type Resource, useResource } from "../requests.ts";
import { useSession } from "../session.ts";
import { Chart } from "./chart.tsx";
import { type Period, periodOf, pointsOf, presets } from "./period.ts";

type Measure = { title: string; field: Exclude<keyof StatementRow, "day" | "agent" | "runId">; format: typeof count };

const CHARGED: Measure = { title: "Charged", field: "chargedMicroUsd", format: money };
const MEASURES: Record<string, Measure> = {
  charged: CHARGED,
  steps: { title: "Steps", field: "steps", format: count },
  tokens: { title: "Tokens", field: "totalTokens", format: count },
  model: { title: "Model cost", field: "modelCostMicroUsd", format: money },
};

const GROUPINGS: Record<string, Column<StatementRow>[]> = {
  day: [{ title: "Day", kind: "fill", cell: ({ day }) => day }],
  agent: [
    {
      title: "Agent",
      kind: "fill",
      cell: ({ agent }) => (agent ? <a href={linkTo("runs", { agent })}>{agent}</a> : "Unnamed"),
    },
  ],
  run: [
    { title: "Run", cell: ({ runId = "" }) => <a href={runLink(runId)}>{runId}</a> },
    { title: "Agent", kind: "fill", cell: ({ agent }) => agent },
  ],
};

const AMOUNTS = Object.values(MEASURES).map(
  ({ title, field, format }): Column<StatementRow> => ({ title, kind: "number", cell: (row) => format(row[field]) }),
);

const SHOWN_ROWS = 400;
const EVERY_MS = 10_000;

const useStatement = (by: string | undefined, period: Period): Resource<{ rows: StatementRow[] }> =>
  useResource(by && "/v1/usage/statement", { query: { by, ...period }, everyMs: EVERY_MS });

export function UsagePage({ query }: { query: Query }): JSX.Element {
  const { tenant } = useSession();
  const period = periodOf(query, Date.now());
  const { from, to } = period;
  const named = presets(Date.now());
  const by = own(GROUPINGS, query.by ?? "") ? (query.by as string) : "agent";
  const { title, field, format } = own(MEASURES, query.measure ?? "") ?? CHARGED;
  const { data: totals, error } = useResource<UsageView>("/v1/usage", { everyMs: EVERY_MS });
  const byDay = useStatement("day", period);
  const grouped = useStatement(by === "day" ? undefined : by, period);
  const listed =
    by === "day" ? byDay.data?.rows.toReversed() : grouped.data?.rows.toSorted((a, b) => b[field] - a[field]);
  useTitle("Usage");

  return (
    <>
      <header class="heading">
        <h1>Usage</h1>
        <span class="muted">Days are UTC</span>
        <div class="actions">
          <Download
            url={`/v1/usage/statement?${new URLSearchParams({ by, from, to, format: "csv" })}`}
            name={`usage-${tenant}-by-${by}-${from}-to-${to}.csv`}
            label="Export CSV"
          />
        </div>
      </header>
      <div class="toolbar">
        <Segments
          label="Period"
          value={Object.keys(named).find((name) => named[name]?.from === from && named[name]?.to === to) ?? ""}
          options={Object.keys(named).map((name) => [name, name])}
          onChange={(name) => change({ ...named[name] })}
        />
        <Entry label="From" type="date" value={from} onChange={(from) => from && change({ from, to })} />
        <Entry label="To" type="date" value={to} onChange={(to) => to && change({ from, to })} />
      </div>
      <div class="toolbar">
        <Segments
          label="Measure"
          value={query.measure ?? "charged"}
          options={Object.entries(MEASURES).map(([name, { title }]) => [name, title])}
          onChange={(measure) => change({ measure })}
        />
        <Segments
          label="Grouping"
          value={by}
          options={Object.keys(GROUPINGS).map((name) => [name, `By ${name}`])}
          onChange={(by) => change({ by })}
        />
      </div>
      {!byDay.error && <ReadProblem error={error ?? grouped.error} />}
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
                points={pointsOf(
                  period,
                  rows.map((row) => [row.day ?? "", row[field]]),
                )}
                format={format}
              />
            ) : (
              <Empty title={`Nothing was used from ${from} to ${to}`} />
            )}
            {!!listed?.length && (
              <Table
                label={`Usage by ${by}`}
                rows={listed.slice(0, SHOWN_ROWS)}
                columns={[...(GROUPINGS[by] ?? []), ...AMOUNTS]}
                keyOf={({ day, agent, runId }) => `${day} ${agent} ${runId}`}
              />
            )}
            {listed && listed.length > SHOWN_ROWS && (
              <p class="muted">The export has all {count(listed.length)} rows.</p>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}
