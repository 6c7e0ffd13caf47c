import type { Claimant } from "../../core/record/inputs.ts";
import type { Run, Task } from "../../core/record/run.ts";
import { isLeft, openTasks } from "../../core/record/tasks.ts";
import { LEASE_MARGIN_MS } from "../../core/reducer/leases.ts";
import { failureOf } from "../../core/values/errors.ts";
import type { Engine } from "../host/engine.ts";
import { randomId } from "../host/ids.ts";
import { FUNCTION_TIMEOUT_SECONDS, type Hop, type Invocation, type Reply } from "../host/machine.ts";
import { failOnFault } from "../runs/apply.ts";
import type { Committed } from "../runs/commit.ts";
import { laneFor, needingDrivers, roomOf, startDrivers, waitFor } from "../runs/drivers.ts";
import { standingOf } from "../runs/leaving.ts";
import { loadRun } from "../runs/records.ts";
import { patiently } from "../store/patience.ts";
import { runErrand } from "./errands.ts";
import { claimFor, leasedBy } from "./perform.ts";
import { replay } from "./replay.ts";
import { performAll, takenBy } from "./share.ts";

/** A Standard execution's history holds 25,000 events, so a driver hands over long before. */
export const MAX_HOPS = 500;

/** A Wait state takes whole seconds. */
const SHORTEST_WAIT_MS = 1000;

const FRESH_MS = 100;

/**
 * How long an invocation waits for the store before it has a task. Once it fails, its driver's leases are taken for lost:
 * a claim that landed unseen, or one that a twin execution is working on. Either would put a call in doubt for nothing.
 */
const CLAIM_PATIENCE_MS = LEASE_MARGIN_MS;

const STOP: Reply = { next: "stop" };

const claimant = (engine: Engine, hop: Hop, run: Run, roomMs: number): Claimant => ({
  token: randomId().slice(0, 12),
  driver: hop.driver,
  ...standingOf(engine, run),
  roomMs,
});

/** Decides what a driver that holds no lease does next. It keeps one woken task for itself. */
async function steer(engine: Engine, hop: Hop, { run, woken }: Committed, hasWorked: boolean): Promise<Reply> {
  const now = engine.clock.now();
  const by = standingOf(engine, run);
  const soonest = (tasks: Task[]): Task[] =>
    tasks.filter((task) => !isLeft(task, by)).sort((a, b) => waitFor(a, now) - waitFor(b, now));
  await startDrivers(engine, run, needingDrivers(soonest(woken), now).slice(1));
  const [task] = soonest(openTasks(run));
  if (!task) return STOP;
  const waitMs = Math.min(waitFor(task, now), Math.max(0, (run.deadline ?? Number.POSITIVE_INFINITY) - now));
  if (waitMs > engine.drivers.maxWaitMs) return STOP;
  // Express drivers that start late would pass one task along for ever. So it goes to Standard, and stays there.
  const isTooLate = task.timeoutMs + LEASE_MARGIN_MS > roomOf(hop, now + waitFor(task, now));
  const changesLane = laneFor(run, task, now) !== hop.lane && (hasWorked || hop.lane === "express");
  if (hop.hops >= MAX_HOPS || changesLane || isTooLate) {
    const lane = isTooLate && !hasWorked && hop.hops === 1 ? "standard" : undefined;
    await startDrivers(engine, run, [task], hop.driver, { lane });
    return STOP;
  }
  if (waitMs >= SHORTEST_WAIT_MS) return { next: "wait", hop, seconds: Math.ceil(waitMs / 1000) };
  if (waitMs > 0) await engine.clock.sleep(waitMs);
  return { next: "again", hop };
}

async function drive(engine: Engine, { hop: last, retried }: Invocation<Hop>, loaded: Run): Promise<Reply> {
  const began = engine.clock.now();
  const { tenant, runId, driver, lane, hops, since = began, ticket } = last;
  const hop: Hop = { tenant, runId, driver, lane, hops: hops + 1, since };
  let run = loaded;

  let tasks = retried ? [] : takenBy(run, ticket);
  if (!tasks.length) {
    const by = claimant(engine, hop, run, roomOf(hop, began));
    const claimed = await claimFor(engine, run, { by, retried }, began + CLAIM_PATIENCE_MS);
    if (!claimed) return STOP;
    [run, tasks] = [claimed.run, takenBy(claimed.run, by.token)];
    if (!tasks.length) return steer(engine, hop, claimed, false);
  }

  /** For further tasks, the function's own time counts too. */
  const room = (): number => {
    const now = engine.clock.now();
    const leftMs = began + FUNCTION_TIMEOUT_SECONDS * 1000 - LEASE_MARGIN_MS - now;
    return engine.isClosing ? 0 : Math.min(roomOf(hop, now), leftMs);
  };
  const [first] = tasks;
  if (first?.job.kind === "replay") {
    const held = await replay(engine, run, { ...claimant(engine, hop, run, 0), token: first.lease?.token ?? "" }, room);
    return held ? steer(engine, hop, held, true) : STOP;
  }

  const goesOn = hop.hops < MAX_HOPS && hop.lane === "express";
  const done = await performAll(engine, run, tasks, (seen) =>
    goesOn ? claimant(engine, hop, seen, room()) : undefined,
  );
  if (!done) return STOP;
  if (!done.ticket) return steer(engine, hop, done, true);
  await startDrivers(engine, done.run, done.woken);
  return { next: "again", hop: { ticket: done.ticket, ...hop } };
}

/**
 * Saves the read before a model call that this process claimed a moment ago. Any read is out of date by the time that
 * the call starts: the worker looks for a cancel as it goes, and the version guards its settle.
 */
function justCommitted({ changes, clock }: Engine, { hop, retried }: Invocation<Hop>): Run | undefined {
  const run = retried ? undefined : changes.latest(hop);
  return run && clock.now() - run.updatedAt < FRESH_MS && leasedBy(run, hop.ticket) ? run : undefined;
}

/** Claims a task or several model calls, performs and settles them, and tells the driver what to do next. */
async function stepRun(engine: Engine, invocation: Invocation<Hop>): Promise<Reply> {
  let run: Run | undefined;
  try {
    const load = (): Promise<Run | undefined> => loadRun(engine.table, invocation.hop);
    run = justCommitted(engine, invocation) ?? (await patiently(engine, load, engine.clock.now() + CLAIM_PATIENCE_MS));
    return run ? await drive(engine, invocation, run) : STOP;
  } catch (error) {
    const { tenant, runId } = invocation.hop;
    engine.log("error", "An invocation failed.", { tenant, runId, error: failureOf(error) });
    if (!run || !(await failOnFault(engine, run, error))) throw error;
    return STOP;
  }
}

/** One invocation of the step function. */
export async function step(engine: Engine, { hop, retried }: Invocation): Promise<Reply> {
  if (!("items" in hop)) return stepRun(engine, { hop, retried });
  const waitMs = (hop.notBefore ?? 0) - engine.clock.now();
  if (waitMs >= SHORTEST_WAIT_MS) return { next: "wait", hop, seconds: Math.floor(waitMs / 1000) };
  // A timer can fire a little early.
  for (let left = waitMs; left > 0; left = (hop.notBefore ?? 0) - engine.clock.now()) await engine.clock.sleep(left);
  await runErrand(engine, hop, retried);
  return STOP;
}
