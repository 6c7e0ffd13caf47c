import type { JSX } from "preact";
import { ApprovalList, type Asked } from "../approvals/list.tsx";
import { useTitle } from "../browser.ts";
import { Empty, Loaded } from "../parts/states.tsx";
import { type Resource, useResource } from "../requests.ts";
import type { RunList } from "./runs.tsx";

type Inbox = { items: Asked[]; more: boolean };

const useRuns = (filter: Record<string, string>): Resource<RunList> =>
  useResource("/v1/runs", { query: { ...filter, root: "true", limit: 100 }, everyMs: 5000 });

/** A root run lists its sub-runs' approvals, and a run may ask for one while its other branches still work. */
export function useInbox(): Resource<Inbox> {
  const suspended = useRuns({ stopReason: "awaiting_approval" });
  const running = useRuns({ status: "running" });
  const error = suspended.error ?? running.error;
  if (!suspended.data) return { error };
  const runs = new Map([...(running.data?.runs ?? []), ...suspended.data.runs].map((run) => [run.runId, run]));
  const items = [...runs.values()].flatMap((run) => run.approvals.map((approval) => ({ run, approval })));
  items.sort((a, b) => a.approval.requestedAt.localeCompare(b.approval.requestedAt));
  return { error, data: { items, more: suspended.data.next !== undefined } };
}

export function ApprovalsPage({ inbox }: { inbox: Resource<Inbox> }): JSX.Element {
  useTitle("Approvals");
  return (
    <>
      <header class="heading">
        <h1>Approvals</h1>
      </header>
      <Loaded from={inbox}>
        {({ items, more }) => (
          <>
            <ApprovalList open={items} showsRun />
            {more && <p class="notice waiting">More runs are waiting. They appear as you decide these.</p>}
            {!items.length && (
              <Empty title="Nothing is waiting for a decision">
                <p>Approval steps, and tool calls that need approval, appear here.</p>
              </Empty>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}
