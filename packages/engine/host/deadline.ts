import { setTimeout as sleep } from "node:timers/promises";
import vm from "node:vm";

export const TOO_SLOW = Symbol("too slow");

/** Nearly all work ends within the first, and then never waits. */
const QUICK_MS = 10;
const DEADLINE_MS = 500;
const MS_PER_BYTE = 50 / 2 ** 20;

let watchdog: { script: vm.Script; context: vm.Context } | undefined;

/** Only a script's time-out interrupts a regular expression that backtracks. */
export function interruptible<T>(work: () => T, timeout: number | undefined): T | typeof TOO_SLOW {
  watchdog ??= { script: new vm.Script("work()"), context: vm.createContext() };
  watchdog.context.work = work;
  try {
    return watchdog.script.runInContext(watchdog.context, { timeout });
  } catch (error) {
    const isEndless = (error as NodeJS.ErrnoException).code === "ERR_SCRIPT_EXECUTION_TIMEOUT";
    // A reference or a pattern that recurses without end runs out of stack first.
    if (isEndless || error instanceof RangeError) return TOO_SLOW;
    throw error;
  } finally {
    watchdog.context.work = undefined;
  }
}

let slowLane: Promise<unknown> = Promise.resolve();

/** Time in which the process was not running is not held against the work. */
function inFull<T>(work: () => T, timeout: number): T | typeof TOO_SLOW {
  const before = process.cpuUsage();
  const result = interruptible(work, timeout);
  const { user, system } = process.cpuUsage(before);
  return result === TOO_SLOW && (user + system) / 1000 < timeout / 2 ? interruptible(work, 4 * timeout) : result;
}

/**
 * Runs pure work whose time a user controls, on `bytes` of input. Work that is not quick takes its turn in one lane,
 * which rests as long as it works. So however much of it there is, the process goes on serving everyone else.
 */
export async function withinDeadline<T>(work: () => T, bytes: number): Promise<T | typeof TOO_SLOW> {
  const quick = interruptible(work, QUICK_MS);
  if (quick !== TOO_SLOW) return quick;
  let tookMs = 0;
  const result = slowLane.then(() => {
    const began = performance.now();
    const full = inFull(work, Math.ceil(DEADLINE_MS + bytes * MS_PER_BYTE));
    tookMs = performance.now() - began;
    return full;
  });
  slowLane = result.catch(() => {}).then(() => (tookMs > QUICK_MS ? sleep(tookMs) : undefined));
  return result;
}
