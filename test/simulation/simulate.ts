import assert from "node:assert/strict";
import type { RunRequest } from "../../packages/core/schema/request.ts";
import type { Config } from "../../packages/engine/host/config.ts";
import { deleteRun } from "../../packages/engine/runs/delete.ts";
import * as checks from "./checks.ts";
import { FAULTS, type Fault, MILD_FAULTS, randomFaults } from "./faults.ts";
import { type History, readHistories } from "./history.ts";
import { Operator, STEP_PRICE } from "./operator.ts";
import { absorbedMishap, type Outcome, outcomeOf, treeOf, wasCutShort } from "./outcome.ts";
import { CALLBACK_URL, outsideOf, Seen, USAGE } from "./outside.ts";
import { Random } from "./random.ts";
import { DAY } from "./timeline.ts";
import { sequential, workloadFor } from "./workload.ts";
import { World, type WorldOptions } from "./world.ts";

/** Neighbouring seeds share a workload, so that its fault-free run is made once for all of them. */
const SEEDS_PER_WORKLOAD = 10;

/** Far more than any workload needs. A world that is still busy after so many timers is going in circles. */
const MAX_TIMERS = 20_000;

class Trial {
  readonly seen = new Seen();
  readonly world: World;
  readonly operator: Operator;
  readonly #problems: string[] = [];

  constructor(options: Omit<WorldOptions, "outside">, retention?: Config["retention"]) {
    const config: Config = { code: { languages: ["javascript"] }, pricing: { stepMicroUsd: STEP_PRICE }, retention };
    this.world = new World({ ...options, outside: outsideOf(() => this.world, config, this.seen) });
    this.operator = new Operator(this.world, this.seen);
    this.world.store.observers.push((item, replaced) => {
      const problem = checks.problemWith(item, replaced);
      if (problem) this.#problems.push(problem);
    });
  }

  /** Runs until nothing more can happen, or until all that is left is for finished runs to expire. */
  async settle(expire = false): Promise<void> {
    const { world, operator } = this;
    const isOver = () =>
      [...world.store.runs.values()].every(({ stop, dueAt, expiresAt }) => stop && dueAt === expiresAt);
    let timers = 0;
    await world.timeline.run(
      () => ++timers > MAX_TIMERS || this.#problems.length > 0 || (!expire && world.idle && isOver()),
    );
    assert(!this.#problems.length, this.#problems[0]);
    assert(!operator.refusals.length, `requests: ${operator.refusals[0]}`);
    const crash = world.logs
      .map((line) => JSON.stringify(line))
      .find((line) => /INTERNAL_ERROR|REDUCER_FAILED/.test(line));
    assert(!crash, `errors: ${crash}`);
    assert(timers <= MAX_TIMERS, "progress: the world never comes to rest");
  }

  async check(): Promise<History[]> {
    const { world, seen, operator } = this;
    const histories = await readHistories(world);
    for (const history of histories) checks.checkFinished(history);
    checks.checkEffects(world, seen, operator);
    await checks.checkNothingHidden(world, histories, seen);
    await checks.checkBill(world, histories, operator);
    for (const history of histories) {
      checks.checkEvents(history, seen);
      checks.checkCallbacks(history, seen);
    }
    return histories;
  }
}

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

/** `compared` says that the result was held against the fault-free one. `digest` stands for the whole history. */
export type Report = { struck: Fault[]; compared: boolean; tasks: number; digest: string };

/** One seed. Throws when a promise is broken. `show` is given the world, to say what happened in it. */
export async function simulate(seed: number, show?: (world: World, request: RunRequest) => void): Promise<Report> {
  const reference = await referenceFor(Math.floor(seed / SEEDS_PER_WORKLOAD));
  const random = new Random("trial", seed);
  const sweeps = reference.hasDeadlines || random.chance(0.75);
  const expires = sweeps && random.chance(0.1);
  const platform = random.pick(["lambda", "lambda", "laptop"] as const);
  const trial = new Trial(
    { seed, platform, sweeps, latencyMs: random.pick([3, 30]) },
    expires ? { days: 1 } : undefined,
  );
  const { world, operator, seen } = trial;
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
