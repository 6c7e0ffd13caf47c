import type { JSX } from "preact";
import type { QueueView } from "../../engine/admission/queue-list.ts";
import { useTitle } from "../browser.ts";
import { count, words } from "../format.ts";
import { Time } from "../parts/figures.tsx";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Column, Pager, Table } from "../parts/table.tsx";
import { change, linkTo, type Query } from "../place.ts";
import { useResource } from "../requests.ts";
import { useSession } from "../session.ts";

const nameOf = ({ agent, key, schedule, provider, model }: QueueView): string =>
  [agent, schedule, provider, model, key && `key ${key}`].filter(Boolean).join(" · ");

const COLUMNS: Column<QueueView>[] = [
  { title: "Kind", cell: ({ kind }) => words(kind) },
  { title: "Of", kind: "prose", cell: nameOf },
  { title: "Waiting", kind: "number", cell: ({ length }) => count(length) },
  {
    title: "Oldest",
    kind: "number",
    cell: ({ tenant, oldestAt, oldestRunId: id }) =>
      id ? (
        <a href={linkTo("run", { tenant, id })}>
          <Time at={oldestAt} />
        </a>
      ) : (
        <Time at={oldestAt} />
      ),
  },
];

const TENANT: Column<QueueView> = { title: "Tenant", cell: ({ tenant }) => tenant };

export function QueuesPage({ query }: { query: Query }): JSX.Element {
  const isAdmin = useSession().scope === "admin";
  const all = isAdmin && query.all ? "true" : undefined;
  const resource = useResource<{ queues: QueueView[]; next?: string }>("/v1/queues", {
    query: { after: query.after, all },
    everyMs: 5000,
  });
  useTitle("Queues");
  return (
    <>
      <header class="heading">
        <h1>Queues</h1>
        {isAdmin && (
          <label class="check actions">
            <input
              type="checkbox"
              checked={!!all}
              onChange={() => change({ all: all ? undefined : "1", after: undefined })}
            />
            All tenants
          </label>
        )}
      </header>
      <Loaded from={resource}>
        {({ queues, next }) => (
          <>
            {queues.length ? (
              <Table
                label="Queues"
                rows={queues}
                columns={all ? [TENANT, ...COLUMNS] : COLUMNS}
                keyOf={(queue) => `${queue.tenant} ${queue.kind} ${nameOf(queue)}`}
              />
            ) : (
              <Empty title="No run is waiting in a queue">
                <p>Runs wait here for a limit of their agent, their tenant or a provider.</p>
              </Empty>
            )}
            <Pager after={query.after} next={next} />
          </>
        )}
      </Loaded>
    </>
  );
}
