import type { Run, Task } from "../../core/record/run.ts";
import { isShareable } from "../../core/record/tasks.ts";
import { LEASE_MARGIN_MS } from "../../core/reducer/leases.ts";
import { messageOf } from "../../core/values/errors.ts";
import { DEFAULTS } from "../../core/values/limits.ts";
import type { Engine } from "../host/engine.ts";
import { digest, randomId } from "../host/ids.ts";
import { type Errand, type Hop, type Lane, STANDARD_CHECK_AGENT } from "../host/machine.ts";
import type { Key } from "../host/ports.ts";

/** An Express execution lasts five minutes. The rest is for the clocks of different machines. */
const EXPRESS_LIFE_MS = 285_000;

/**
 * With this much of that life left, a driver begins a task of any length. Few last so long, and the invocation of one that
 * does outlives its driver, and starts another.
 */
const AMPLE_MS = DEFAULTS.modelTimeoutMs + LEASE_MARGIN_MS;

/** Express bills for the time that it waits, and Standard does not. */
const EXPRESS_WAIT_MS = 60_000;

export const waitFor = ({ notBefore = 0 }: Task, now: number): number => Math.max(0, notBefore - now);

export const laneFor = ({ agent }: Run, task: Task, now: number): Lane =>
  waitFor(task, now) <= EXPRESS_WAIT_MS && agent !== STANDARD_CHECK_AGENT ? "express" : "standard";

/** The longest lease that a driver may take at this time. */
export function roomOf({ lane, since }: Hop, now: number): number {
  const leftMs = EXPRESS_LIFE_MS - (now - (since ?? now));
  return lane === "express" && leftMs < AMPLE_MS ? leftMs : Number.MAX_SAFE_INTEGER;
}

/** One of the model calls that share an invocation stands for them all. */
export function needingDrivers(tasks: Task[], now: number): Task[] {
  const shared = tasks.find((task) => isShareable(task, now));
  return tasks.filter((task) => task === shared || !isShareable(task, now));
}

/** The tokens of the run's leases whose holders are known to be gone. */
export const goneLeases = ({ drivers }: Pick<Engine, "drivers">, { tasks }: Run): string[] =>
  tasks.flatMap(({ lease }) => (lease && drivers.isGone?.(lease) ? [lease.token] : []));

/** A start that fails only delays, since what the driver was for stays due. */
async function start({ drivers, log }: Pick<Engine, "drivers" | "log">, hop: Hop | Errand): Promise<void> {
  try {
    await drivers.start(hop);
  } catch (error) {
    const runId = "runId" in hop ? hop.runId : undefined;
    log("warn", "A driver did not start. The sweeper will start another.", { runId, error: messageOf(error) });
  }
}

export const startErrand = (
  engine: Engine,
  items: Key[],
  how?: Pick<Errand, "purpose" | "early" | "notBefore" | "queue">,
): Promise<void> =>
  start(engine, { driver: randomId(), lane: "express", ...how, items: items.map(({ pk, sk }) => ({ pk, sk })) });

/**
 * Starts a driver for each task that needs one. A name that has been used stays taken, so it covers the version and the task, and
 * `occasion` where the same version may need a driver again. `host` is the engine that should run them, if it can.
 * `lane` replaces the one that suits each task.
 */
export async function startDrivers(
  engine: Engine,
  run: Run,
  tasks: Task[],
  occasion = "",
  { host, lane }: Partial<Pick<Hop, "host" | "lane">> = {},
): Promise<void> {
  const { tenant, runId, uid, version } = run;
  const now = engine.clock.now();
  const soon = needingDrivers(tasks, now).filter((task) => waitFor(task, now) <= engine.drivers.maxWaitMs);
  await Promise.all(
    soon.map((task) => {
      const driver = digest(uid, version, task.id, occasion);
      return start(engine, { tenant, runId, driver, lane: lane ?? laneFor(run, task, now), hops: 0, since: now, host });
    }),
  );
}
