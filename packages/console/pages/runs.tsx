import type { JSX } from "preact";
import { STATUS_OF, STATUSES, type StopReason } from "../../core/record/run.ts";
import { asText } from "../../core/values/json.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import { useTitle } from "../browser.ts";
import { count, duration, money, words } from "../format.ts";
import { Segments, Select } from "../parts/choice.tsx";
import { Badge, Time } from "../parts/figures.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Column, Pager, Table } from "../parts/table.tsx";
import { go, linkTo, type Query, runLink } from "../place.ts";
import { useResource } from "../requests.ts";
import { elapsedMs, STOP_TITLES, titleOf, whyStopped } from "../run/summary.ts";
import { STATE_OF } from "../timeline/span.ts";

export type RunList = { runs: RunView[]; next?: string };

const COLUMNS: Column<RunView>[] = [
  { title: "Status", cell: (run) => <Badge state={STATE_OF[run.status]}>{titleOf(run)}</Badge> },
  {
    title: "Agent",
    cell: ({ runId, agent }) => (
      <a class="row-link" href={runLink(runId)}>
        {agent ?? "Unnamed"}
      </a>
    ),
  },
  { title: "Run", cell: ({ runId }) => <code class="muted short">{runId}</code> },
  { title: "Outcome", kind: "fill", cell: (run) => whyStopped(run) ?? asText(run.output) },
  { title: "Steps", kind: "number", cell: ({ usage }) => count(usage.steps) },
  { title: "Tokens", kind: "number", cell: ({ usage }) => count(usage.totalTokens) },
  { title: "Charged", kind: "number", cell: (run) => money(run.chargedMicroUsd) },
  { title: "Duration", kind: "number", cell: (run) => duration(elapsedMs(run, Date.now())) },
  { title: "Started", kind: "number", cell: ({ createdAt }) => <Time at={createdAt} /> },
];

export function RunsPage({ query, onStart }: { query: Query; onStart?(): void }): JSX.Element {
  const { status, stopReason, agent, subRuns, after } = query;
  const list = useResource<RunList>("/v1/runs", {
    query: { status, stopReason, agent, after, root: subRuns ? undefined : "true" },
    everyMs: 3000,
  });
  const known = useResource<{ agents: { id: string }[] }>("/v1/agents").data?.agents ?? [];
  const agents = new Set([agent, ...known.map(({ id }) => id), ...(list.data?.runs ?? []).map((run) => run.agent)]);
  const reasons = Object.entries(STOP_TITLES).filter(
    ([reason]) => !status || STATUS_OF[reason as StopReason] === status,
  );
  const change = (changes: Query): void => go(linkTo("runs", { ...query, after: undefined, ...changes }));
  useTitle("Runs");

  const none =
    status || stopReason || agent || after ? (
      <Empty title="No runs match">
        <a href={linkTo("runs")}>Clear the filters</a>
      </Empty>
    ) : (
      <Empty title="No runs yet">
        <p>Runs from the API, from triggers and from here appear as they start.</p>
        {onStart && (
          <button type="button" class="primary" onClick={onStart}>
            Start the first run
          </button>
        )}
      </Empty>
    );

  return (
    <>
      <header class="heading">
        <h1>Runs</h1>
      </header>
      <div class="toolbar">
        <Segments
          label="Status"
          value={status ?? ""}
          options={[["", "All"], ...STATUSES.map((one): [string, string] => [one, words(one)])]}
          onChange={(status) => change({ status, stopReason: undefined })}
        />
        <Select
          label="Stop reason"
          value={stopReason ?? ""}
          options={[["", "Any stop reason"], ...reasons]}
          onChange={(stopReason) => change({ stopReason })}
        />
        <Select
          label="Agent"
          value={agent ?? ""}
          options={[
            ["", "Any agent"],
            ...[...agents].sort().flatMap((id): [string, string][] => (id ? [[id, id]] : [])),
          ]}
          onChange={(agent) => change({ agent })}
        />
        <label class="check grow">
          <input type="checkbox" checked={!!subRuns} onChange={() => change({ subRuns: subRuns ? undefined : "1" })} />
          Sub-runs
        </label>
        <input
          aria-label="Go to a run"
          placeholder="Go to a run id"
          onKeyDown={({ key, currentTarget: { value } }) =>
            key === "Enter" && value.trim() && go(runLink(value.trim()))
          }
        />
      </div>
      <Loaded from={list}>
        {({ runs, next }) => (
          <>
            {runs.length > 0 && <Table label="Runs" rows={runs} columns={COLUMNS} keyOf={({ runId }) => runId} />}
            {!runs.length && (next ? <Empty title="None so far. The next page looks further back" /> : none)}
            <Pager after={after} next={next} onPage={(after) => change({ after })} />
          </>
        )}
      </Loaded>
    </>
  );
}
