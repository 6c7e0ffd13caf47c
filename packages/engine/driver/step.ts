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
import { laneFor, roomOf, spanOf, startDrivers, waitFor } from "../runs/drivers.ts";
import { standingOf } from "../runs/leaving.ts";
import { loadRun } from "../runs/records.ts";
import { patiently } from "../store/patience.ts";
import { runErrand } from "./errands.ts";
import { claimFor, leasedBy, perform } from "./perform.ts";
import { replay } from "./replay.ts";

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

const claimant = (engine: Engine, hop: Hop, run: Run, now: number): Claimant => ({
  token: randomId().slice(0, 12),
  driver: hop.driver,
  ...standingOf(engine, run),
  roomMs: roomOf(hop, now),
});

/** Decides what a driver that holds no lease does next. It keeps one woken task for itself. */
async function steer(engine: Engine, hop: Hop, { run, woken }: Committed, hasWorked: boolean): Promise<Reply> {
  const now = engine.clock.now();
  const by = standingOf(engine, run);
  const soonest = (tasks: Task[]): Task[] =>
    tasks.filter((task) => !isLeft(task, by)).sort((a, b) => waitFor(a, now) - waitFor(b, now));
  await startDrivers(engine, run, soonest(woken).slice(1));
  const [task] = soonest(openTasks(run));
  if (!task) return STOP;
  const waitMs = Math.min(waitFor(task, now), Math.max(0, (run.deadline ?? Number.POSITIVE_INFINITY) - now));
  if (waitMs > engine.drivers.maxWaitMs) return STOP;
  // Express drivers that start late would pass one task along for ever. So it goes to Standard, and stays there.
  const isTooLate = spanOf(task, now) > roomOf(hop, now);
  const changesLane = laneFor(task, now) !== hop.lane && (hasWorked || hop.lane === "express");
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

  let task = retried ? undefined : leasedBy(run, ticket);
  if (!task) {
    const by = claimant(engine, hop, run, began);
    const claimed = await claimFor(engine, run, { by, retried }, began + CLAIM_PATIENCE_MS);
    if (!claimed) return STOP;
    ({ run, task } = claimed);
    if (!task) return steer(engine, hop, claimed, false);
  }

  if (task.job.kind === "replay") {
    const now = engine.clock.now();
    const roomMs = Math.min(roomOf(hop, now), began + FUNCTION_TIMEOUT_SECONDS * 1000 - LEASE_MARGIN_MS - now);
    const held = await replay(engine, run, {
      ...claimant(engine, hop, run, now),
      token: task.lease?.token ?? "",
      roomMs,
    });
    return held ? steer(engine, hop, held, true) : STOP;
  }

  let next = undefined as Claimant | undefined;
  const settled = await perform(engine, run, task, {
    next() {
      next = hop.hops < MAX_HOPS && hop.lane === "express" ? claimant(engine, hop, run, engine.clock.now()) : undefined;
      return next;
    },
  });
  if (!settled) return STOP;
  if (!leasedBy(settled.run, next?.token)) return steer(engine, hop, settled, true);
  await startDrivers(engine, settled.run, settled.woken);
  return { next: "again", hop: { ticket: next?.token, ...hop } };
}

/**
 * Saves the read before a model call that this process claimed a moment ago. Any read is out of date by the time that
 * the call starts: the worker looks for a cancel as it goes, and the version guards its settle.
 */
function justCommitted({ changes, clock }: Engine, { hop, retried }: Invocation<Hop>): Run | undefined {
  const run = retried ? undefined : changes.latest(hop);
  return run && clock.now() - run.updatedAt < FRESH_MS && leasedBy(run, hop.ticket) ? run : undefined;
}

/** Claims a task, performs it, settles it, and tells the driver what to do next. */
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
