import { AssertionError } from "node:assert";
import { parentPort, workerData } from "node:worker_threads";
import { simulate } from "./simulate.ts";
import { trace } from "./trace.ts";

/** A worker of scripts/simulate.mjs. It is sent ranges of seeds, and answers each with what came of them. */
parentPort?.on("message", async ({ from, to, step, enough }: Record<string, number>) => {
  const tally = { seeds: 0, compared: 0, tasks: 0, faults: 0, failures: [] as { seed: number; message: string }[] };
  for (let seed = from; seed < to && tally.failures.length < enough; seed += step) {
    tally.seeds += 1;
    try {
      const { compared, tasks, struck } = await simulate(seed, workerData.trace ? trace : undefined);
      tally.compared += Number(compared);
      tally.tasks += tasks;
      tally.faults += struck.length;
    } catch (error) {
      tally.failures.push({
        seed,
        message: error instanceof AssertionError ? error.message : String((error as Error).stack),
      });
    }
  }
  parentPort?.postMessage(tally);
});
