import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import type { ScheduleView } from "../../engine/schedules/manage.ts";
import { route } from "../../sdk/engines/api.ts";
import { randomKey, useTitle } from "../browser.ts";
import { words } from "../format.ts";
import { Button } from "../parts/button.tsx";
import { Badge, Time } from "../parts/figures.tsx";
import { Empty, Loaded, Problem } from "../parts/states.tsx";
import { type Column, Pager, Table } from "../parts/table.tsx";
import { go, linkTo, type Query, runLink } from "../place.ts";
import { type Action, useAction, useResource } from "../requests.ts";
import { useSession } from "../session.ts";

const STATES = { started: "done", skipped: "stopped", missed: "failed", failed: "failed" } as const;

function Last({ last }: ScheduleView): JSX.Element | null {
  if (!last) return null;
  const { outcome, scheduledFor, runId, reason } = last;
  return (
    <>
      <Badge state={STATES[outcome]}>{words(outcome)}</Badge> <Time at={scheduledFor} />{" "}
      {runId ? <a href={runLink(runId)}>Open the run</a> : reason}
    </>
  );
}

function Controls({
  schedule: { id, paused },
  action,
}: {
  schedule: ScheduleView;
  action: Action;
}): JSX.Element | null {
  const { api, scope } = useSession();
  // A second press after a lost answer starts no second run.
  const [headers] = useState(() => ({ "idempotency-key": randomKey() }));
  const post = <T,>(verb: string): Promise<T> => api.request("POST", route`/v1/schedules/${id}/${verb}`, { headers });
  const runNow = (): Promise<void> => post<RunView>("run").then(({ runId }) => go(runLink(runId)));
  if (scope === "read") return null;
  return (
    <div class="actions">
      <Button off={action.busy} onPress={() => action.run(() => post(paused ? "resume" : "pause"))}>
        {paused ? "Resume" : "Pause"}
      </Button>
      <Button off={action.busy} onPress={() => action.run(runNow)}>
        Run now
      </Button>
    </div>
  );
}

const columnsWith = (action: Action): Column<ScheduleView>[] => [
  { title: "Schedule", cell: ({ id }) => id },
  { title: "Agent", cell: ({ agent }) => <a href={linkTo("runs", { agent })}>{agent}</a> },
  {
    title: "When",
    cell: ({ cron, timeZone }) => (
      <span>
        <code>{cron}</code> <span class="muted">{timeZone}</span>
      </span>
    ),
  },
  {
    title: "Next",
    cell: ({ paused, next: [at] }) => (paused ? <Badge state="waiting">Paused</Badge> : at && <Time at={at} />),
  },
  { title: "Last", kind: "prose", cell: (schedule) => <Last {...schedule} /> },
  { title: "Actions", kind: "number", cell: (schedule) => <Controls schedule={schedule} action={action} /> },
];

export function SchedulesPage({ query: { after } }: { query: Query }): JSX.Element {
  const resource = useResource<{ schedules: ScheduleView[]; next?: string }>("/v1/schedules", {
    query: { after },
    everyMs: 5000,
  });
  const action = useAction();
  useTitle("Schedules");
  return (
    <>
      <header class="heading">
        <h1>Schedules</h1>
      </header>
      <Problem message={action.error?.message} />
      <Loaded from={resource}>
        {({ schedules, next }) => (
          <>
            {schedules.length ? (
              <Table label="Schedules" rows={schedules} columns={columnsWith(action)} keyOf={({ id }) => id} />
            ) : (
              <Empty title="No schedules">
                <p>
                  Add one under <code>schedules</code> in the config, or with <code>stepwell schedules set</code>.
                </p>
              </Empty>
            )}
            <Pager after={after} next={next} />
          </>
        )}
      </Loaded>
    </>
  );
}
