import assert from "node:assert/strict";
import type { RunRequest } from "../../packages/core/schema/request.ts";
import { forkRun } from "../../packages/engine/forks/fork.ts";
import { deleteRun } from "../../packages/engine/runs/delete.ts";
import { sendSignal } from "../../packages/engine/signals/send.ts";
import * as checks from "./checks.ts";
import { FAULTS, type Fault, type Faults, MILD_FAULTS, randomFaults } from "./faults.ts";
import { LOST_RACE } from "./forks.ts";
import { agentsOf, edited, has, type Part, partOf } from "./function-code.ts";
import type { History } from "./history.ts";
import { isMishap, TENANT } from "./operator.ts";
import { absorbedMishap } from "./outcome.ts";
import { CALLBACK_URL, timeless, USAGE } from "./outside.ts";
import { Random } from "./random.ts";
import { type Report, Trial } from "./trial.ts";
import type { World, WorldOptions } from "./world.ts";

/** A trial whose module has a generated function. It fails if a replay ever comes to another result than before. */
export function functionTrial(options: Omit<WorldOptions, "outside">, code: () => Part): Trial {
  const results = new Map<Part, Map<string, string>>();
  const note = (part: Part) => (name: string, result: unknown) => {
    const known = results.get(part) ?? results.set(part, new Map()).get(part)!;

    const [before, now] = [known.get(name), timeless(result)];
    trial.note(before !== undefined && before !== now ? `replay: ${name} gave ${before}, and then ${now}` : undefined);
    known.set(name, now);
  };
  const trial: Trial = new Trial(options, {}, (act) => agentsOf(code, act, note));
  trial.world.platform.hasScript = options.platform === "laptop" && trial.world.sweeps && options.seed % 60 === 10;
  return trial;
}

export const requestOf = (signals = 0): RunRequest => ({ agent: { ref: "main" }, variables: { signals } });

/** What the newest run came to, and all the effects on the way. */
export function resultOf({ seen }: Trial, histories: History[]) {
  const { run, output } = histories.find((one) => !one.run.parent && !one.run.forkedTo)!;
  const effects = [...new Set(seen.effects.map(({ ticket }) => ticket))].sort();
  return { stopReason: run.stopReason, result: (output as unknown[])?.[1], effects };
}

export async function runFunction(part: Part, faults?: Faults, platform: WorldOptions["platform"] = "laptop") {
  const trial = functionTrial({ seed: 1, platform, latencyMs: 0 }, () => part);
  if (faults) trial.world.faults = faults;
  void trial.operator.submit("first", requestOf());
  await trial.settle();
  const histories = await trial.check();
  return {
    ...resultOf(trial, histories),
    isCutShort: histories.some(({ events }) => events.some(({ type }) => type === "step.failed")),
  };
}

/** One seed in which a generated function meets faults, deploys, signals, take-overs and cancels. */
export async function simulateFunction(seed: number, show?: (world: World, request: object) => void): Promise<Report> {
  const random = new Random("functions", seed);
  const first = partOf(random);
  const deploys = random.chance(0.3);
  const expected = deploys || has(first, "race") ? undefined : await runFunction(first);
  let code = first;
  const sweeps = has(first, "sleep") || has(first, "wait") || deploys || random.chance(0.6);
  const platform = random.pick(["lambda", "lambda", "laptop"] as const);
  const trial = functionTrial({ seed, platform, sweeps, latencyMs: random.pick([3, 30]) }, () => code);
  const { world, operator } = trial;
  const signals = sweeps && random.chance(0.3) ? random.int(1, 4) : 0;
  const request: RunRequest = {
    ...requestOf(signals),
    execution: random.chance(0.2) ? { mode: "parallel", maxConcurrency: random.int(1, 2) } : undefined,
    stream: random.chance(0.2),
    budget: random.chance(0.2) ? { maxTotalTokens: random.int(1, 3 * USAGE.totalTokens) } : undefined,
    timeoutMs: sweeps && random.chance(0.15) ? 60_000 : undefined,
    callback: random.chance(0.15) ? { url: CALLBACK_URL } : undefined,
  };
  show?.(world, { request, first });
  if (random.chance(0.25)) {
    void operator.topUp(random.pick([1, 4, 500]), "first");
    await trial.settle();
  }
  let forks = 0;
  if (sweeps && random.chance(0.3)) {
    operator.onFailure = async (run, resume, isInDoubt) => {
      if (!isMishap(run.stop?.error?.code)) return;
      if (isInDoubt || random.chance(0.3)) return resume();
      const key = `${++forks}`;
      if (operator.creditMicroUsd) await operator.topUp(200, `fork ${key}`);
      const made = await operator.request((engine) => forkRun(engine, run, { request: {}, key }), ...LOST_RACE);
      if (!made) await resume();
    };
  }

  const struck: Fault[] = [];
  world.faults = randomFaults(random, sweeps ? FAULTS : MILD_FAULTS, struck);
  const submitted = operator.submit("first", request);
  const cancels = random.chance(0.1);
  if (cancels) void submitted.then(() => operator.cancel("first", random.int(0, 50) ** 2));
  if (deploys) {
    const next = edited(first, random);
    world.timeline.after(random.int(0, 80) ** 2, () => {
      code = next;
    });
  }
  void submitted.then(async () => {
    for (let data = 0; data < signals; data++) {
      await world.timeline.sleep(random.pick([0, 280, 300, 600, 900]) + random.int(0, 99));
      const signal = { tenant: TENANT, name: "note", data };
      await operator.request((engine) => sendSignal(engine, signal, { key: `${data}`, scope: [] }));
    }
  });
  await trial.settle();
  const histories = await trial.check();
  checks.checkCauses(histories, struck);

  const roots = histories.filter(({ run }) => !run.parent);
  const { run, output } = roots.find((one) => !one.run.forkedTo)!;
  assert(
    !/^(FUNCTION_|STEP_(?!FAILED|TIMEOUT))/.test(`${run.stop?.error?.code}`),
    `function: it failed with ${run.stop?.error?.message}`,
  );
  const taken = run.status === "completed" && (output as unknown[][])[0]!.join();
  assert(taken === false || taken === [...Array(signals).keys()].join(), `signals: the function took ${taken}`);
  const isExcused = (cancels && run.status === "cancelled") || absorbedMishap(histories) || expected?.isCutShort;
  const compared = expected !== undefined && !isExcused;
  if (compared)
    assert.deepEqual(
      { ...resultOf(trial, histories), isCutShort: false },
      expected,
      "result: the function came to another",
    );

  const digest = JSON.stringify([world.timeline.now, world.store.meter, run]);
  if (sweeps && random.chance(0.1)) {
    const ledgerRows = world.store.itemsOf("ledger").length;
    for (const root of roots) void operator.request((engine) => deleteRun(engine, root.run));
    await trial.settle(true);
    checks.checkErased(world, ledgerRows);
  }
  return { struck, compared, tasks: histories.reduce((sum, one) => sum + one.run.settled, 0), digest };
}
