import type { JSX } from "preact";
import type { CallbackAttempt } from "../../engine/callbacks/attempts.ts";
import { route } from "../../sdk/engines/api.ts";
import { duration } from "../format.ts";
import { Button } from "../parts/button.tsx";
import { Badge, Time } from "../parts/figures.tsx";
import { Empty, Loaded, Problem } from "../parts/states.tsx";
import { type Column, Pager, Table } from "../parts/table.tsx";
import { useAction, useResource } from "../requests.ts";
import { useSession } from "../session.ts";

const COLUMNS: Column<CallbackAttempt>[] = [
  {
    title: "Outcome",
    cell: ({ delivered }) => <Badge state={delivered ? "done" : "failed"}>{delivered ? "Delivered" : "Failed"}</Badge>,
  },
  { title: "Event", cell: ({ type }) => <code>{type}</code> },
  { title: "Attempt", cell: ({ attempt }) => attempt ?? "Resent" },
  {
    title: "Answer",
    kind: "prose",
    cell: ({ status, error }) => error?.message ?? status,
  },
  { title: "Took", kind: "number", cell: ({ durationMs }) => duration(durationMs) },
  { title: "Sent", kind: "number", cell: ({ at }) => <Time at={at} /> },
];

export function Callbacks({ runId, after }: { runId: string; after?: string }): JSX.Element {
  const { api, scope } = useSession();
  const { busy, error, run } = useAction();
  const resource = useResource<{ attempts: CallbackAttempt[]; next?: string }>(route`/v1/runs/${runId}/callbacks`, {
    query: { after },
    everyMs: 3000,
  });
  const resend: Column<CallbackAttempt> = {
    title: "",
    cell: ({ cursor }) => (
      <Button
        class="link"
        off={busy}
        onPress={() => run(() => api.request("POST", route`/v1/runs/${runId}/callbacks/${cursor}/resend`))}
      >
        Resend
      </Button>
    ),
  };
  return (
    <Loaded from={resource}>
      {({ attempts, next }) =>
        attempts.length ? (
          <>
            <Problem message={error?.message} />
            <Table
              label="Callback attempts"
              rows={attempts}
              columns={scope === "read" ? COLUMNS : [...COLUMNS, resend]}
              keyOf={({ cursor, at, attempt }) => `${cursor} ${at} ${attempt}`}
            />
            <Pager after={after} next={next} />
          </>
        ) : (
          <Empty title="No callbacks have been sent">
            <p>
              A run sends them when it is submitted with <code>callback.url</code>.
            </p>
          </Empty>
        )
      }
    </Loaded>
  );
}
