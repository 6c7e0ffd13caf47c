import { type Run, STATUS_OF, type Status, type StopReason } from "../../../core/record/run.ts";
import { byteLength } from "../../../core/values/json.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { sizeOf } from "../../../core/values/slots.ts";
import { sum } from "../../context/size.ts";
import type { Engine } from "../../host/engine.ts";
import { listKey, readRecord } from "../records.ts";

export interface RunFilter {
  status?: Status;
  stopReason?: StopReason;
  agent?: string;
  /** Leaves out sub-runs. */
  root?: boolean;
  /** The `next` of the page before. */
  after?: string;
  limit: number;
}

const LISTED: Status[] = ["running", "suspended", "completed", "failed", "cancelled"];

/** How many runs one page may pass over. Past that it comes back short, with `next`. */
const MAX_EXAMINED = 1000;

/** How many records are in memory at once. */
const BATCH = 100;

/** The most that a run's view can take, without loading anything. */
function weightOf({ metadata, waits, children, stop, tasks, abandoned, abandonedIn }: Run): number {
  const approvals = [
    ...waits.flatMap((wait) => (wait.kind === "approval" ? wait.request : [])),
    ...children.flatMap(({ approvals }) => approvals ?? []),
  ];
  const doubts = abandoned || abandonedIn || children.some(({ doubts }) => doubts) || tasks.some(({ doubt }) => doubt);
  return sum([...approvals, metadata ?? { is: 0 }].map(sizeOf)) + byteLength(stop) + (doubts ? 20_000 : 0);
}

/** Newest first. A page of large runs comes back short, with `next`. The index nominates by status, and the records decide. */
export async function listRuns(
  { table }: Engine,
  tenant: string,
  filter: RunFilter,
): Promise<{ runs: Run[]; next?: string }> {
  const { status = filter.stopReason && STATUS_OF[filter.stopReason], stopReason, agent, root, limit } = filter;
  const matches = (run: Run): boolean =>
    !run.deleted &&
    !run.deleting &&
    (status ?? run.status) === run.status &&
    (stopReason ?? run.stopReason) === run.stopReason &&
    (agent ?? run.agent) === run.agent &&
    !(root && run.parent);
  const runs: Run[] = [];
  let { after } = filter;
  let bytes = 0;
  const batch = Math.min(limit, BATCH);
  for (let examined = 0; examined < MAX_EXAMINED; examined += batch) {
    const pages = await Promise.all(
      (status ? [status] : LISTED).map((one) =>
        table.list({ pk: listKey(tenant, one), to: after, reverse: true, limit: batch + 2 }),
      ),
    );
    const found = new Map(pages.flat().map(({ position, key }) => [position, key]));
    const candidates = [...found].filter(([position]) => position !== after).sort(([a], [b]) => (a < b ? 1 : -1));
    const records = await Promise.all(candidates.slice(0, batch).map(([, key]) => readRecord(table, key)));
    for (const [at, run] of records.entries()) {
      after = candidates[at]?.[0];
      if (!run || !matches(run)) continue;
      runs.push(run);
      bytes += weightOf(run) + byteLength(run) / 8;
      if (runs.length === limit || bytes > LIMITS.requestBytes)
        return { runs, next: at + 1 < candidates.length ? after : undefined };
    }
    if (candidates.length <= batch) return { runs };
  }
  return { runs, next: after };
}
