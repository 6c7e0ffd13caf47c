import type { JSX } from "preact";
import type { Delivery, TriggerView } from "../../engine/triggers/deliveries.ts";
import { route } from "../../sdk/engines/api.ts";
import { useTitle } from "../browser.ts";
import { words } from "../format.ts";
import { Entry, Segments, Select } from "../parts/choice.tsx";
import { Badge, Time } from "../parts/figures.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Column, Pager, Table } from "../parts/table.tsx";
import { change, go, linkTo, type Query, runLink } from "../place.ts";
import { useResource } from "../requests.ts";

const STATES = {
  started: "done",
  signalled: "done",
  decided: "done",
  duplicate: "stopped",
  filtered: "stopped",
  held: "waiting",
  failed: "failed",
} as const;

const COLUMNS: Column<Delivery>[] = [
  { title: "Outcome", cell: ({ outcome }) => <Badge state={STATES[outcome]}>{words(outcome)}</Badge> },
  { title: "Event", cell: ({ event }) => <span class="short">{event}</span> },
  {
    title: "Delivery",
    cell: ({ deliveryId, dedupeKey }) => (
      <code class="muted id">{dedupeKey ?? deliveryId?.replace(/^(body:.{12}).*/, "$1…")}</code>
    ),
  },
  {
    title: "Run or reason",
    kind: "prose",
    cell: ({ outcome, runId, reason }) => (
      <span>
        {runId && outcome !== "held" && (
          <a href={runLink(runId)}>
            <code>{runId}</code>
          </a>
        )}{" "}
        {reason}
      </span>
    ),
  },
  { title: "Received", kind: "number", cell: ({ at }) => <Time at={at} /> },
];

export function TriggersPage({ query }: { query: Query }): JSX.Element {
  const resource = useResource<{ triggers: TriggerView[] }>("/v1/triggers", { everyMs: 15_000 });
  const trigger = resource.data?.triggers.find(({ name }) => name === (query.name ?? name));
  useTitle("Triggers");
  return (
    <>
      <header class="heading">
        <h1>Triggers</h1>
      </header>
      <Loaded from={resource}>
        {({ triggers }) =>
          trigger ? (
            <>
              <div class="toolbar">
                <Segments
                  label="Trigger"
                  value={trigger.name}
                  options={triggers.map(({ name }) => [name, name])}
                  onChange={(name) => go(linkTo("triggers", { name }))}
                />
                <span class="muted grow">
                  Signed as <code>{trigger.source}</code>, for{" "}
                  {trigger.agent ? (
                    <a href={linkTo("runs", { agent: trigger.agent })}>{trigger.agent}</a>
                  ) : (
                    trigger.actions.join(", ")
                  )}
                </span>
                <code class="muted id">{trigger.url}</code>
              </div>
              {trigger.problem && <p class="notice failed">{trigger.problem} Signed deliveries are held meanwhile.</p>}
              <Deliveries name={trigger.name} query={query} />
            </>
          ) : query.name ? (
            <Empty title="This tenant has no such trigger">
              <a href={linkTo("triggers")}>Go to its triggers</a>
            </Empty>
          ) : (
            <Empty title="No triggers">
              <p>
                Add one under <code>triggers</code> in the config, and a signed webhook can start a run.
              </p>
            </Empty>
          )
        }
      </Loaded>
    </>
  );
}

function Deliveries({ name, query: { after, outcome, search } }: { name: string; query: Query }): JSX.Element {
  const resource = useResource<{ deliveries: Delivery[]; next?: string }>(route`/v1/triggers/${name}/deliveries`, {
    query: { after, outcome, search },
    everyMs: 5000,
  });
  const narrow = (changes: Query): void => change({ name, after: undefined, ...changes });
  return (
    <>
      <div class="toolbar">
        <Entry
          label="Search"
          placeholder="Search by id, key or reason"
          value={search}
          onChange={(search) => narrow({ search })}
        />
        <Select
          label="Outcome"
          value={outcome ?? ""}
          options={[["", "Any outcome"], ...Object.keys(STATES).map((one): [string, string] => [one, words(one)])]}
          onChange={(outcome) => narrow({ outcome })}
        />
      </div>
      <Loaded from={resource}>
        {({ deliveries, next }) => (
          <>
            {deliveries.length ? (
              <Table label="Deliveries" rows={deliveries} columns={COLUMNS} keyOf={(row) => JSON.stringify(row)} />
            ) : outcome || search ? (
              <Empty title={next ? "None so far. The next page looks further back" : "No deliveries match"} />
            ) : (
              <Empty title="No deliveries in the last 30 days">
                <p>Point the sender at the address above.</p>
              </Empty>
            )}
            <Pager after={after} next={next} />
          </>
        )}
      </Loaded>
    </>
  );
}
