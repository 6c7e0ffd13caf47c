import assert from "node:assert";
import { startBare, startRestate } from "./contenders/peers.mjs";
import { startStepwell } from "./contenders/stepwell.mjs";
import { source } from "./counted.mjs";
import { folder, median, timed } from "./processes.mjs";

const ROUNDS = 5;
const LENGTHS = [200, 2000];
const FUNCTIONS = ["step.prompt", "step.run"];

async function besideRestate(modelUrl, report) {
  const contenders = {
    "bare loop": await startBare(modelUrl),
    "step.prompt": await startStepwell(modelUrl, [], "prompts"),
    "step.run": await startStepwell(modelUrl, [], "runs"),
    Restate: await startRestate(modelUrl),
  };
  const samples = Object.fromEntries(Object.keys(contenders).map((name) => [name, { 200: [], 2000: [] }]));
  for (let round = -1; round < ROUNDS; round++) {
    for (const [name, { run }] of Object.entries(contenders)) {
      for (const steps of LENGTHS) {
        const ms = await timed(async () => assert.equal((await run(steps)).length, 1024));
        if (round >= 0) samples[name][steps].push(ms / steps);
      }
    }
  }
  await Promise.all(Object.values(contenders).map(({ stop }) => stop()));
  const of = (name, steps) => median(samples[name][steps]);
  const overhead = (name, steps) => of(name, steps) - of("bare loop", steps);
  report.table(
    ["", ...LENGTHS.map((steps) => `ms a step, ${steps} steps`)],
    Object.keys(contenders).map((name) => [name, ...LENGTHS.map((steps) => of(name, steps).toFixed(2))]),
  );
  for (const name of FUNCTIONS) {
    report.target(`${name}: time at 2,000 steps over that at 200`, of(name, 2000) / of(name, 200), { atMost: 1.5 });
    for (const steps of LENGTHS) {
      const share = overhead(name, steps) / overhead("Restate", steps);
      report.target(`${name}: overhead as a share of Restate's, ${steps} steps`, share, { atMost: 1 });
    }
  }
}

/**
 * A function of 1 KB steps, with a new engine for each invocation, so that nothing is remembered. The clock moves on by
 * `stepMs` in each step, which makes invocations hand over as they would on AWS. `waitEvery` steps, it sleeps.
 */
async function coldRun(steps, { stepMs = 0, waitEvery }) {
  const [
    { createEngine },
    { manifestsOf },
    { systemClock },
    { step },
    { submit },
    { loadRun },
    { diskStore },
    { execute },
  ] = await Promise.all(
    [
      ...["host/engine", "host/agents", "host/clock", "driver/step", "submit/submit", "runs/records"].map(
        (file) => `engine/${file}`,
      ),
      ...["local/store", "local/machine"],
    ].map(source),
  );
  const store = diskStore(folder());
  const counts = { reads: 0, invocations: 0 };
  const counted =
    (port, name) =>
    (...given) => {
      counts.reads += 1;
      return port[name](...given);
    };
  const { table: t, blobs: b } = store;
  const table = { get: counted(t, "get"), query: counted(t, "query"), write: (writes) => t.write(writes) };
  const blobs = { get: counted(b, "get"), put: (key, bytes) => b.put(key, bytes) };
  let aheadMs = 0;
  const clock = { ...systemClock, now: () => Date.now() + aheadMs };
  const work = (n) => {
    aheadMs += stepMs;
    return `${n}`.padEnd(1024, ".");
  };
  async function run({ step }) {
    for (let n = 1; n <= steps; n++) {
      await step.run("work", () => work(n));
      if (n % waitEvery === 0) await step.sleep("pause", "30s");
    }
  }
  const agents = [{ id: "long", run }];
  const host = { config: {}, env: {}, agents: manifestsOf(agents), module: { agents } };
  const hops = [];
  const drivers = { maxWaitMs: 60_000, start: async (hop) => void hops.push(hop) };
  const cold = () => createEngine({ table, blobs, drivers, clock, log() {}, masterKey: "bench" }, host);
  const invoke = (invocation) => {
    counts.invocations += 1;
    return step(cold(), invocation);
  };
  const skip = async (ms) => {
    aheadMs += ms;
  };

  const key = { tenant: "default", runId: "long" };
  const ms = await timed(async () => {
    await submit(cold(), { tenant: "default", request: { runId: "long", agent: { ref: "long" } } });
    while (hops.length) await execute(hops.shift(), invoke, new AbortController().signal, skip);
  });
  const { status, usage } = await loadRun(t, key);
  assert.deepEqual([status, usage.steps], ["completed", steps]);
  store.close();
  return { ms: ms / steps, reads: counts.reads / steps, invocations: counts.invocations };
}

const COLD = {
  "Steps that take no time": {},
  "Steps of 5 s": { stepMs: 5000 },
  "A sleep after every 20 steps": { waitEvery: 20 },
};

async function whenCold(report) {
  const rows = [];
  for (const [name, shape] of Object.entries(COLD)) {
    const samples = { 200: [], 2000: [] };
    for (let round = 0; round < 3; round++)
      for (const steps of LENGTHS) samples[steps].push(await coldRun(steps, shape));
    const of = (steps, figure) => median(samples[steps].map((one) => one[figure]));
    const both = (figure, digits) => LENGTHS.map((steps) => of(steps, figure).toFixed(digits)).join(", ");
    rows.push([name, both("invocations", 0), both("ms", 2), both("reads", 2)]);
    for (const [figure, what] of [
      ["ms", "time"],
      ["reads", "reads"],
    ])
      report.target(
        `Cold, ${name.toLowerCase()}: ${what} at 2,000 steps over 200`,
        of(2000, figure) / of(200, figure),
        { atMost: 1.5 },
      );
  }
  report.table(["Every invocation cold, at 200 and 2,000 steps", "Invocations", "ms a step", "Reads a step"], rows);
}

export async function functions(modelUrl, report) {
  await besideRestate(modelUrl, report);
  await whenCold(report);
}
