import { type Run, STATUS_OF, type Status } from "../../../core/record/run.ts";
import { byteLength } from "../../../core/values/json.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { sizeOf } from "../../../core/values/slots.ts";
import { sum } from "../../context/size.ts";
import type { Engine } from "../../host/engine.ts";
import { pad } from "../../host/ids.ts";
import type { Range, Table } from "../../host/ports.ts";
import { fieldPartition, fieldsOf, metadataOf, overflowPartition } from "../metadata.ts";
import { LISTED, listKey, runAt } from "../records.ts";
import { requireIndexed } from "./backfill.ts";
import { checkPeriod, type RunFilter } from "./filter.ts";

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

/** Gives the positions of runs that may match, newest first, from `to` down. */
type Index = (range: Omit<Range, "pk">) => Promise<string[]>;

const merged = (pages: string[][], limit: number): string[] =>
  [...new Set(pages.flat())].sort().reverse().slice(0, limit);

function indexesFor(table: Table, tenant: string, fields: [string, string][], status: Status | undefined): Index[] {
  const byField = fields.map(
    ([path, text]): Index =>
      async (range) => {
        const partitions = [fieldPartition(tenant, path, text), overflowPartition(tenant)];
        const pages = await Promise.all(partitions.map((pk) => table.query({ ...range, pk })));
        return merged(
          pages.map((page) => page.map(({ sk }) => sk)),
          range.limit,
        );
      },
  );
  const byStatus: Index = async (range) => {
    const pages = await Promise.all(
      (status ? [status] : LISTED).map((one) => table.list({ ...range, pk: listKey(tenant, one) })),
    );
    return merged(
      pages.map((page) => page.map(({ position }) => position)),
      range.limit,
    );
  };
  return status || !fields.length ? [...byField, byStatus] : byField;
}

/** Each index has every run that matches. Of their pages, the one that reaches furthest back passes over the most. */
async function nominate(indexes: Index[], range: Omit<Range, "pk">): Promise<string[]> {
  const pages = await Promise.all(indexes.map((index) => index(range)));
  const reach = (page: string[]): string => (page.length < range.limit ? "" : (page.at(-1) ?? ""));
  return pages.reduce((best, page) =>
    reach(page) < reach(best) || (reach(page) === reach(best) && page.length < best.length) ? page : best,
  );
}

/** Newest first. A page of large runs comes back short, with `next`. The indexes nominate, and the records decide. */
export async function listRuns(
  engine: Engine,
  tenant: string,
  filter: RunFilter & { after?: string; limit: number },
): Promise<{ runs: Run[]; next?: string }> {
  const {
    status = filter.stopReason && STATUS_OF[filter.stopReason],
    stopReason,
    agent,
    root,
    from,
    to,
    limit,
  } = filter;
  checkPeriod(filter);
  const fields = fieldsOf(filter.metadata);
  if (fields.length) await requireIndexed(engine, tenant);
  const matches = (run: Run): boolean =>
    !run.deleted &&
    !run.deleting &&
    (status ?? run.status) === run.status &&
    (stopReason ?? run.stopReason) === run.stopReason &&
    (agent ?? run.agent) === run.agent &&
    !(root && run.parent);
  const matching = async (position: string): Promise<Run | undefined> => {
    const run = await runAt(engine.table, tenant, position);
    if (!run || !matches(run)) return undefined;
    const has = fields.length ? fieldsOf(await metadataOf(engine, run)) : [];
    return fields.every(([path, text]) => has.some((one) => one[0] === path && one[1] === text)) ? run : undefined;
  };
  const indexes = indexesFor(engine.table, tenant, fields, status);
  const [first, last] = [from, to].map((time) => (time === undefined ? undefined : pad(Math.max(0, time), 14)));
  const runs: Run[] = [];
  let { after } = filter;
  let bytes = 0;
  const batch = Math.min(limit, BATCH);
  for (let examined = 0; examined < MAX_EXAMINED; examined += batch) {
    const range = { from: first, to: after && (!last || after < last) ? after : last, reverse: true, limit: batch + 2 };
    const candidates = (await nominate(indexes, range)).filter((position) => position !== after);
    const found = await Promise.all(candidates.slice(0, batch).map(matching));
    for (const [at, run] of found.entries()) {
      after = candidates[at];
      if (!run) continue;
      runs.push(run);
      bytes += weightOf(run) + byteLength(run) / 8;
      if (runs.length === limit || bytes > LIMITS.requestBytes)
        return { runs, next: at + 1 < candidates.length ? after : undefined };
    }
    if (candidates.length <= batch) return { runs };
  }
  return { runs, next: after };
}
