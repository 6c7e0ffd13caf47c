import assert from "node:assert/strict";
import type { RunRequest } from "../../packages/core/schema/request.ts";
import { deleteRun } from "../../packages/engine/runs/delete.ts";
import * as checks from "./checks.ts";
import { simulateConversation } from "./conversation.ts";
import { FAULTS, type Fault, MILD_FAULTS, randomFaults } from "./faults.ts";
import { simulateFlow } from "./flow.ts";
import { simulateForks } from "./forks.ts";
import { simulateFunction } from "./functions.ts";
import type { History } from "./history.ts";
import { absorbedMishap, type Outcome, outcomeOf, treeOf, wasCutShort } from "./outcome.ts";
import { CALLBACK_URL, USAGE } from "./outside.ts";
import { Random } from "./random.ts";
import { simulateSchedule } from "./schedule.ts";
import { simulateSignals } from "./signals.ts";
import { DAY } from "./timeline.ts";
import { type Report, Trial } from "./trial.ts";
import { sequential, workloadFor } from "./workload.ts";
import type { World } from "./world.ts";

/** Neighbouring seeds share a workload, so that its fault-free run is made once for all of them. */
const SEEDS_PER_WORKLOAD = 10;

type Reference = ReturnType<typeof workloadFor> & { number: number; outcome: Outcome; cutShort: boolean };
let latest: Reference | undefined;

/** The workload's run with no faults, one step at a time. */
async function referenceFor(number: number): Promise<Reference> {
  if (latest?.number === number) return latest;
  const workload = workloadFor(number);
  const trial = new Trial({ seed: number, platform: "laptop", latencyMs: 0 });
  void trial.operator.submit("first", sequential(workload.request));
  await trial.settle();
  const tree = await trial.check();
  const outcome = outcomeOf((tree[0] as History).run, tree, trial.seen);
  latest = { ...workload, number, outcome, cutShort: wasCutShort(tree) };
  return latest;
}

/** One seed. Throws when a promise is broken. `show` is given the world, to say what happened in it. */
export async function simulate(seed: number, show?: (world: World, request: object) => void): Promise<Report> {
  if (seed % 5 === 4) return simulateConversation(seed, show);
  if (seed % 10 === 3) return simulateSignals(seed, show);
  if (seed % 10 === 7) return simulateFlow(seed, show);
  if (seed % 20 === 8) return simulateSchedule(seed, show);
  if (seed % 20 === 10) return simulateFunction(seed, show);
  const reference = await referenceFor(Math.floor(seed / SEEDS_PER_WORKLOAD));
  if (seed % 10 === 6) return simulateForks(seed, reference, show);
  const random = new Random("trial", seed);
  const sweeps = reference.hasDeadlines || random.chance(0.75);
  const expires = sweeps && random.chance(0.1);
  const platform = random.pick(["lambda", "lambda", "laptop"] as const);
  const trial = new Trial(
    { seed, platform, sweeps, latencyMs: random.pick([3, 30]) },
    { retention: expires ? { days: 1 } : undefined },
  );
  const { world, operator, seen } = trial;
  world.platform.hasScript = platform === "laptop" && sweeps && seed % 10 === 1;
  const request: RunRequest = {
    ...reference.request,
    execution: random.chance(0.6) ? { mode: "parallel", maxConcurrency: random.int(2, 4) } : undefined,
    stream: random.chance(0.2),
    budget: random.chance(0.25) ? { maxTotalTokens: random.int(1, 6 * USAGE.totalTokens) } : undefined,
    timeoutMs: sweeps && random.chance(0.15) ? 60_000 : undefined,
    callback: random.chance(0.15) ? { url: CALLBACK_URL } : undefined,
  };
  show?.(world, request);

  const prepaid = random.chance(0.25);
  if (prepaid) {
    void operator.topUp(random.pick([1, 4, 12, 500]), "first");
    await trial.settle();
  }
  const struck: Fault[] = [];
  const injectFaults = () => {
    world.faults = randomFaults(random, sweeps ? FAULTS : MILD_FAULTS, struck);
  };
  injectFaults();
  const runIds = prepaid && random.chance(0.3) ? ["first", "rival"] : ["first"];
  const cancels = random.chance(0.12);
  operator.dawdles = expires && runIds.length === 1 && !cancels;
  for (const runId of runIds) {
    const submitted = operator.submit(runId, request);
    if (cancels) void submitted.then(() => operator.cancel(runId, random.int(0, 50) ** 2));
  }
  await trial.settle();
  const histories = await trial.check();
  checks.checkCauses(histories, struck);

  const overlaps = request.execution !== undefined || /"concurrency":[^1]/.test(JSON.stringify(request));
  let compared = false;
  for (const runId of runIds) {
    const root = world.store.runs.get(runId);
    assert(root, `progress: ${runId} was accepted, and is gone`);
    const tree = treeOf(root, histories);
    const spare = (root.budget?.totalTokens ?? Number.POSITIVE_INFINITY) - root.usage.totalTokens;
    assert(overlaps || spare > -USAGE.totalTokens, `budget: ${runId} overspent by more than one call`);
    if ((cancels && root.status === "cancelled") || absorbedMishap(tree) || (overlaps && reference.cutShort)) continue;
    const [actual, expected] = [outcomeOf(root, tree, seen), reference.outcome].map((one) => JSON.stringify(one));
    assert(
      actual === expected,
      `result: ${runId} came to\n${actual?.slice(0, 600)}\nand not\n${expected?.slice(0, 600)}`,
    );
    compared = true;
  }

  const tasks = histories.reduce((sum, { run }) => sum + run.settled, 0);
  if (expires || (sweeps && random.chance(0.05))) {
    const ledgerRows = world.store.itemsOf("ledger").length;
    injectFaults();
    if (expires) await world.pass(DAY / 2);
    else for (const { run } of histories) if (!run.parent) void operator.request((engine) => deleteRun(engine, run));
    await trial.settle(true);
    checks.checkErased(world, ledgerRows);
  }
  return {
    struck,
    compared,
    tasks,
    digest: JSON.stringify([world.timeline.now, world.store.meter, histories[0]?.run]),
  };
}
