import type { JSX } from "preact";
import { STATUS_OF, STATUSES, type StopReason } from "../../core/record/run.ts";
import { asText } from "../../core/values/json.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import { useTitle } from "../browser.ts";
import { count, duration, money, words } from "../format.ts";
import { Entry, Segments, Select } from "../parts/choice.tsx";
import { Opener } from "../parts/dialog.tsx";
import { Badge, Time } from "../parts/figures.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Column, Pager, Table } from "../parts/table.tsx";
import { change as changeView, go, linkTo, type Query, runLink } from "../place.ts";
import { useResource } from "../requests.ts";
import { BroadcastDialog } from "../run/signal.tsx";
import { elapsedMs, STOP_TITLES, titleOf, whyStopped } from "../run/summary.ts";
import { useSession } from "../session.ts";
import { STATE_OF } from "../timeline/span.ts";
import { BulkCard, BulkDialog } from "./bulk.tsx";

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
  {
    title: "Outcome",
    kind: "fill",
    cell: (run) => (
      <>
        {run.callbacksFailing && <Badge state="failed">Callbacks failing</Badge>}{" "}
        {whyStopped(run) ?? asText(run.output)}
      </>
    ),
  },
  { title: "Steps", kind: "number", cell: ({ usage }) => count(usage.steps) },
  { title: "Tokens", kind: "number", cell: ({ usage }) => count(usage.totalTokens) },
  { title: "Charged", kind: "number", cell: (run) => money(run.chargedMicroUsd) },
  { title: "Duration", kind: "number", cell: (run) => duration(elapsedMs(run, Date.now())) },
  { title: "Started", kind: "number", cell: ({ createdAt }) => <Time at={createdAt} /> },
];

/** The address has the time in UTC, and the field shows it in the browser's zone. */
function Moment(props: { label: string; value?: string; onChange(value: string | undefined): void }): JSX.Element {
  const time = new Date(props.value ?? "");
  const local = new Date(+time - time.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 16);
  return (
    <Entry
      label={props.label}
      type="datetime-local"
      value={local}
      onChange={(value) => props.onChange(new Date(value).toJSON() ?? undefined)}
    />
  );
}

export function RunsPage({ query, onStart }: { query: Query; onStart?(): void }): JSX.Element {
  const { status, stopReason, agent, subRuns, after, field, from, to, bulk } = query;
  const [, key = "", value = ""] = /^\s*([^=]*?)\s*(?:=\s*(.*?)\s*)?$/s.exec(field ?? "") ?? [];
  const filter = { status, stopReason, agent, from, to };
  const isFiltered = Boolean(key || Object.values(filter).some(Boolean));
  const { scope } = useSession();
  const list = useResource<RunList>("/v1/runs", {
    query: { ...filter, ...(key && { [`metadata.${key}`]: value }), after, root: subRuns ? undefined : "true" },
    everyMs: 3000,
  });
  const known = useResource<{ agents: { id: string }[] }>("/v1/agents").data?.agents ?? [];
  const agents = new Set([agent, ...known.map(({ id }) => id), ...(list.data?.runs ?? []).map((run) => run.agent)]);
  const reasons = Object.entries(STOP_TITLES).filter(
    ([reason]) => !status || STATUS_OF[reason as StopReason] === status,
  );
  const change = (changes: Query): void => changeView({ after: undefined, ...changes });
  useTitle("Runs");

  const none =
    isFiltered || after ? (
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
        {scope !== "read" && (
          <div class="actions">
            {isFiltered && (
              <Opener label="Act on all">
                {(onClose) => (
                  <BulkDialog
                    filter={{ ...filter, metadata: key ? { [key]: value } : undefined }}
                    onStarted={(bulk) => change({ bulk })}
                    onClose={onClose}
                  />
                )}
              </Opener>
            )}
            <Opener label="Send a signal">{(onClose) => <BroadcastDialog onClose={onClose} />}</Opener>
          </div>
        )}
      </header>
      {bulk && <BulkCard key={bulk} bulkId={bulk} />}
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
      <div class="toolbar">
        <Entry
          label="Metadata"
          placeholder="Metadata, as key=value"
          value={field}
          onChange={(field) => change({ field })}
        />
        <Moment label="Created from" value={from} onChange={(from) => change({ from })} />
        <Moment label="before" value={to} onChange={(to) => change({ to })} />
      </div>
      <Loaded from={list}>
        {({ runs, next }) => (
          <>
            {runs.length > 0 && <Table label="Runs" rows={runs} columns={COLUMNS} keyOf={({ runId }) => runId} />}
            {!runs.length && (next ? <Empty title="None so far. The next page looks further back" /> : none)}
            <Pager after={after} next={next} />
          </>
        )}
      </Loaded>
    </>
  );
}
