import type { JSX } from "preact";
import type { Delivery, TriggerView } from "../../engine/triggers/deliveries.ts";
import { route } from "../../sdk/engines/api.ts";
import { useTitle } from "../browser.ts";
import { words } from "../format.ts";
import { Segments } from "../parts/choice.tsx";
import { Badge, Time } from "../parts/figures.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Column, Pager, Table } from "../parts/table.tsx";
import { go, linkTo, type Query, runLink } from "../place.ts";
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
  { title: "Delivery", cell: ({ deliveryId }) => <code class="muted short">{deliveryId}</code> },
  {
    title: "Run or reason",
    kind: "fill",
    cell: ({ outcome, runId, reason }) =>
      runId && outcome !== "held" ? (
        <a href={runLink(runId)} title={reason}>
          <code>{runId}</code>
        </a>
      ) : (
        <span title={reason}>{reason}</span>
      ),
  },
  { title: "Received", kind: "number", cell: ({ at }) => <Time at={at} /> },
];

export function TriggersPage({ query }: { query: Query }): JSX.Element {
  const resource = useResource<{ triggers: TriggerView[] }>("/v1/triggers");
  const trigger = resource.data?.triggers.find(({ name }) => name === query.name) ?? resource.data?.triggers[0];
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
              <Deliveries name={trigger.name} after={query.after} />
            </>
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

function Deliveries({ name, after }: { name: string; after?: string }): JSX.Element {
  const resource = useResource<{ deliveries: Delivery[]; next?: string }>(route`/v1/triggers/${name}/deliveries`, {
    query: { after },
    everyMs: 5000,
  });
  return (
    <Loaded from={resource}>
      {({ deliveries, next }) => (
        <>
          {deliveries.length ? (
            <Table label="Deliveries" rows={deliveries} columns={COLUMNS} keyOf={(row) => JSON.stringify(row)} />
          ) : (
            <Empty title="No deliveries in the last 30 days">
              <p>Point the sender at the address above.</p>
            </Empty>
          )}
          <Pager after={after} next={next} onPage={(after) => go(linkTo("triggers", { name, after }))} />
        </>
      )}
    </Loaded>
  );
}
