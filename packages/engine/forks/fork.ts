import { fitInheritance } from "../../core/forks/fit.ts";
import { depthOf, submittedAt } from "../../core/record/children.ts";
import type { Inheritance } from "../../core/record/kept.ts";
import { isActive, type Run } from "../../core/record/run.ts";
import { reduce } from "../../core/reducer/reduce.ts";
import { compile, mayAct } from "../../core/schema/program.ts";
import { type ForkRequest, listOf } from "../../core/schema/request.ts";
import { failureOf, StepwellError } from "../../core/values/errors.ts";
import { canonical, own } from "../../core/values/json.ts";
import type { Engine } from "../host/engine.ts";
import { digest } from "../host/ids.ts";
import type { Write } from "../host/ports.ts";
import { createRun, type Found, findEarlier } from "../runs/create.ts";
import { type RunKey, recordWrite, requireRun, runNotFound } from "../runs/records.ts";
import { CONFLICT, untilWritten } from "../store/documents.ts";
import { LogReader } from "../store/log.ts";
import { patiently } from "../store/patience.ts";
import { type Accepted, acceptSubmission, firstRunOf, reviveEarlier } from "../submit/submit.ts";
import { copyLogs } from "./copy.ts";
import { inheritancesIn, inheritBefore, type Original, readOriginal, takeOver } from "./inherit.ts";
import { lastOfLine } from "./line.ts";
import { budgetFor, submissionFor } from "./request.ts";

export interface Forking {
  request: ForkRequest;
  /** A second fork with this key makes no run. */
  key?: string;
  origin?: string;
}

/** A fork that has passed every check, and of which nothing is stored yet. */
export type PlannedFork = Accepted & {
  original: Original;
  inherits: Inheritance;
  /** The original, or the run that has taken it over. */
  last: Run;
  /** Whether that must not go on once the fork exists. */
  replaces: boolean;
};

function requireForkable(run: Run, { from }: ForkRequest): void {
  const refuse = (code: string, message: string): never => {
    throw new StepwellError("conflict", code, message);
  };
  if (run.parent) refuse("RUN_IS_CHILD", `This is a sub-run. Fork its root, ${run.parent.root.runId}.`);
  if (run.turn) refuse("RUN_IS_TURN", "This is a turn in a session. Resume it, or send the session a new message.");
  if (from !== undefined && isActive(run.status))
    refuse("RUN_NOT_FINISHED", `The run is ${run.status}. Wait until it stops, or cancel it, then fork it.`);
}

export async function planFork(engine: Engine, run: Run, { request: asked, origin }: Forking): Promise<PlannedFork> {
  requireForkable(run, asked);
  const { from } = asked;
  const original = await readOriginal(engine, run);
  const whole = from === undefined ? await takeOver(engine, original) : undefined;
  const old = original.plan.settings;
  const { start, settings } = await acceptSubmission(engine, {
    tenant: run.tenant,
    request: await submissionFor(engine.host, original, asked),
    origin: origin ?? old.origin,
    traceparent: whole && old.traceparent,
    queue: whole && old.queue,
  });
  const program = compile(settings.manifest);
  const inherits = whole ?? (await inheritBefore(original, from ?? "", program));
  const replaced = new Set(listOf(asked.variables).map(({ key }) => key.toLowerCase()));
  const fitted = fitInheritance({ agents: settings.agents, replaced }, inherits, program);
  const actsAnew =
    !!program.manifest.function || program.roots.some((node) => !own(fitted.kept, node.step.id) && mayAct(node));
  const isSameSummary = settings.compaction?.dropped === old.compaction?.dropped;
  const last = whole ? run : await lastOfLine(engine, run);
  const isUnfinished = !last.forkedTo && (last.status === "failed" || last.status === "cancelled");
  return {
    original,
    last,
    replaces: !!whole || (isUnfinished && actsAnew),
    inherits: { ...fitted, summary: isSameSummary ? inherits.summary : undefined },
    start: { ...start, budget: budgetFor(run, asked), lineage: { submittedAt: submittedAt(run), depth: depthOf(run) } },
    settings: { ...settings, confidential: settings.confidential ?? old.confidential },
  };
}

/** The side of the run that the fork replaces. */
async function handOverWrite(engine: Engine, run: Run, { last, start }: PlannedFork, rerun: boolean): Promise<Write> {
  const input = { type: "hand over", to: start.runId, attempt: last.cursor.attempt, rerun } as const;
  for (const log = new LogReader(engine, run); ; ) {
    const reduction = reduce(run, input, { plan: await log.plan(), stored: log, now: engine.clock.now() });
    if (reduction.type === "changed") return recordWrite(reduction.run);
    if (reduction.type !== "needs") throw reduction.type === "rejected" ? reduction.error : runNotFound(run.runId);
    await log.load(reduction.values);
  }
}

/** A delete erases nothing before the run reads as gone, so what was read of one that is still there is whole. */
async function stillThere({ table }: Engine, run: Run): Promise<Run> {
  const now = await requireRun(table, run);
  if (now.uid !== run.uid) throw runNotFound(run.runId);
  return now;
}

/** Handles an error in a fork's first commit. */
function notCreated(error: unknown): typeof CONFLICT {
  const { code } = failureOf(error);
  // The original's callbacks and other chores change its version too.
  if (code === "STORE_SUPERSEDED") return CONFLICT;
  if (code !== "STORED_VALUE_MISSING") throw error;
  const message = "The fork stalled, and its copy of the log has expired. Send it again.";
  throw new StepwellError("unavailable", "STORE_UNAVAILABLE", message);
}

async function createFork(engine: Engine, run: Run, forking: Forking, keys: string[]): ReturnType<typeof createRun> {
  const planned = await planFork(engine, run, forking);
  const { start, settings, inherits, last } = planned;
  const all = inheritancesIn(inherits);
  const copied = await patiently(engine, () => copyLogs(engine, all));
  if (all.length > 1) inherits.fork.copies = all.slice(1).map(({ uid }) => uid);
  const requestHash = digest(canonical(forking.request));
  return untilWritten(engine, async () => {
    const current = await patiently(engine, () => stillThere(engine, run));
    const replaced = last === run ? current : await patiently(engine, () => stillThere(engine, last));
    const rerun = forking.request.from !== undefined;
    const handOver = planned.replaces
      ? [await patiently(engine, () => handOverWrite(engine, replaced, planned, rerun))]
      : [];
    return createRun(engine, { ...start, requestHash, inherits }, settings, keys, [copied, ...handOver]).catch(
      notCreated,
    );
  });
}

/** Makes a new run that holds a stopped run's work. A refusal changes nothing. */
export async function forkRun(engine: Engine, key: RunKey, forking: Forking): Promise<Run> {
  const { tenant, runId } = key;
  const keys = forking.key === undefined ? [] : [`fork\0${runId}\0${forking.key}`];
  const repeated = async (earlier: Found): Promise<Run> =>
    firstRunOf(await reviveEarlier(engine, tenant, earlier), forking.request);
  const earlier = await findEarlier(engine, tenant, keys);
  if (earlier) return repeated(earlier);
  const run = await requireRun(engine.table, key);
  if (run.uid !== (key.uid ?? run.uid)) throw runNotFound(runId);
  try {
    const created = await createFork(engine, run, forking, keys);
    return "run" in created ? created.run : await repeated(created.earlier);
  } catch (error) {
    // A twin of this request may have taken the run over meanwhile, or someone may have deleted it.
    const twin = await findEarlier(engine, tenant, keys);
    if (twin) return repeated(twin);
    await stillThere(engine, run);
    throw error;
  }
}
