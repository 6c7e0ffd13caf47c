import { invalid, StepwellError } from "../../core/values/errors.ts";
import { isoOf } from "../../core/values/time.ts";
import type { Engine } from "../host/engine.ts";
import { randomId } from "../host/ids.ts";
import { startErrand } from "../runs/drivers.ts";
import { fieldsOf } from "../runs/metadata.ts";
import type { RunFilter } from "../runs/views/filter.ts";
import { listRuns } from "../runs/views/list.ts";
import { CONFLICT, put, untilWritten } from "../store/documents.ts";
import { type Keyed, once, type Receipt } from "../store/receipts.ts";
import {
  type BulkAction,
  type Job,
  jobKey,
  jobWrite,
  type MatchedRun,
  pageKey,
  requireJob,
  TARGETS_PER_PAGE,
} from "./store.ts";

/** Their ids are stored with the job, in one transaction. */
const MAX_RUNS = 10_000;
/** A filter that passes over many runs for each that it finds is refused before the request times out. */
const SEARCH_MS = 25_000;

export type Bulk = { tenant: string; action: BulkAction; filter: RunFilter };

/** A sub-run goes with its root, and a run that a fork has replaced needs no repair. */
export async function findTargets(engine: Engine, { tenant, action, filter }: Bulk): Promise<MatchedRun[]> {
  const { root: _, metadata, ...rest } = filter;
  if (!fieldsOf(metadata).length && Object.values(rest).every((value) => value === undefined)) {
    const message = "A bulk action needs a filter. Give a status, a stopReason, an agent, metadata or a time";
    throw invalid("REQUEST_INVALID", [{ path: ["filter"], message }]);
  }
  const targets: MatchedRun[] = [];
  const end = engine.clock.now() + SEARCH_MS;
  for (let after: string | undefined; ; ) {
    const { runs, next } = await listRuns(engine, tenant, { ...filter, root: true, after, limit: 1000 });
    for (const { runId, uid, cursor, status, forkedTo, rerunBy } of runs)
      if (!(forkedTo || rerunBy) || action === "delete") targets.push([runId, uid, cursor.attempt, status]);
    if (targets.length > MAX_RUNS || (next && engine.clock.now() > end)) {
      const cause =
        targets.length > MAX_RUNS ? `matches more than ${MAX_RUNS} runs` : "has too many runs to look through";
      throw new StepwellError("invalid", "BULK_TOO_LARGE", `The filter ${cause}. Split it by time, with from and to.`);
    }
    if (!next) return targets.reverse();
    after = next;
  }
}

/** The action applies to the runs that match now, oldest first. Gives the job's id. */
export async function startBulk(
  engine: Engine,
  bulk: Bulk & Pick<Job, "keyId" | "origin">,
  request?: Keyed,
): Promise<string> {
  const { table, clock } = engine;
  const { tenant, action, keyId, origin } = bulk;
  let targets: MatchedRun[] | undefined;
  const attempt = async (receipt: Receipt<string>): Promise<string | typeof CONFLICT> => {
    targets ??= await findTargets(engine, bulk);
    const [bulkId, matched, createdAt] = [`bulk_${randomId()}`, targets.length, isoOf(clock.now())];
    const status = matched ? "running" : "completed";
    const job: Job = {
      bulkId,
      tenant,
      action,
      keyId,
      origin,
      stopReason: bulk.filter.stopReason,
      status,
      matched,
      done: 0,
      failed: 0,
      createdAt,
      batches: 0,
      going: [],
    };
    const pages = Array.from({ length: Math.ceil(matched / TARGETS_PER_PAGE) }, (_, page) =>
      put(
        pageKey(jobKey(tenant, bulkId), page),
        targets?.slice(page * TARGETS_PER_PAGE, (page + 1) * TARGETS_PER_PAGE),
        0,
      ),
    );
    return (await table.write([jobWrite(job, 0, clock.now()), ...pages, ...receipt(bulkId)])) ? bulkId : CONFLICT;
  };
  const bulkId = await once({ table, clock, tenant }, request, attempt);
  await startErrand(engine, [jobKey(tenant, bulkId)], { early: true });
  return bulkId;
}

/** The runs that are being acted on at this moment are still finished and counted. */
export function stopBulk(engine: Engine, tenant: string, bulkId: string): Promise<Job> {
  return untilWritten(engine, async () => {
    const { value: job, version } = await requireJob(engine.table, tenant, bulkId);
    if (job.status === "completed" || job.stopped) return job;
    const stopped = { ...job, stopped: true };
    if (!(await engine.table.write([jobWrite(stopped, version, engine.clock.now())]))) return CONFLICT;
    return stopped;
  });
}
