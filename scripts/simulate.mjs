// Runs the simulation on every core: `--seeds N [--from N] [--step N]`, `--seed N` to replay one with a trace, or
// `--fences [--without A,B]` to show that it fails once any fence is removed. `--record` keeps the seed that showed each,
// which is then tried first.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import { Worker } from "node:worker_threads";
import { bundle } from "../test/simulation/bundle.mjs";
import { FENCES, SEEDS_OF } from "../test/simulation/fences.mjs";

const MAX_FAILURES = 20;
const RANGE = 50;
const SHOWING = new URL("../test/simulation/fence-seeds.json", import.meta.url);

const text = { type: "string" };
const { values: flags } = parseArgs({
  options: {
    seeds: text,
    from: text,
    step: text,
    seed: text,
    workers: text,
    without: text,
    fences: { type: "boolean" },
    record: { type: "boolean" },
  },
});

function whole(flag, fallback) {
  if (flags[flag] === undefined) return fallback;
  if (/^\d+$/.test(flags[flag])) return Number(flags[flag]);
  console.error(`--${flag} takes a whole number, such as 1000.`);
  process.exit(2);
}

const folder = fs.mkdtempSync(path.join(os.tmpdir(), "stepwell-simulation-"));
process.on("exit", () => fs.rmSync(folder, { recursive: true, force: true }));

async function build(fence) {
  const file = path.join(folder, `${fence ?? "intact"}.mjs`);
  await bundle("test/simulation/batch.ts", file, FENCES[fence]);
  return file;
}

/** Hands out seeds in ranges until they are used up, or `enough` of them have failed. */
async function run(file, from, count, enough, { step = 1, onProgress } = {}) {
  const total = { seeds: 0, compared: 0, tasks: 0, faults: 0, failures: [] };
  const trace = flags.seed !== undefined;
  let next = from;
  const work = () =>
    new Promise((resolve, reject) => {
      const worker = new Worker(file, { workerData: { trace }, resourceLimits: { maxYoungGenerationSizeMb: 192 } });
      const feed = () => {
        if (next >= from + count || total.failures.length >= enough) return resolve(worker.terminate());
        const range = { from: next, to: Math.min(next + RANGE * step, from + count), step, enough };
        next = range.to;
        worker.postMessage(range);
      };
      worker.on("error", reject).on("message", ({ failures, ...counts }) => {
        for (const [name, value] of Object.entries(counts)) total[name] += value;
        total.failures.push(...failures);
        onProgress?.(total, failures);
        feed();
      });
      feed();
    });
  const workers = Math.min(whole("workers", 0) || os.availableParallelism(), Math.ceil(count / RANGE));
  await Promise.all(Array.from({ length: workers }, work));
  total.failures.sort((a, b) => a.seed - b.seed);
  return total;
}

/** A seed counts against a missing fence only if it passes with the fence in place. */
async function showFences() {
  const intact = await build();
  const showing = JSON.parse(fs.readFileSync(SHOWING, "utf8"));
  for (const fence of flags.without?.split(",") ?? Object.keys(FENCES)) {
    const { step, first: from = 0 } = SEEDS_OF[fence] ?? {};
    const file = await build(fence);
    const known = fence in showing ? await run(file, showing[fence], 1, 1) : undefined;
    const { seeds, failures } = known?.failures.length
      ? known
      : await run(file, whole("from", from), whole("seeds", 20_000), 1, { step });
    const [first] = failures;
    const isShown = first && !(await run(intact, first.seed, 1, 1)).failures.length;
    const found = first ? `seed ${first.seed}, ${first.message.split("\n")[0].slice(0, 110)}` : `${seeds} seeds passed`;
    console.log(`${fence.padEnd(18)} ${isShown ? found : `NOT SHOWN: ${found}`}`);
    if (isShown) showing[fence] = first.seed;
    else process.exitCode = 1;
  }
  if (flags.record) fs.writeFileSync(SHOWING, `${JSON.stringify(showing, null, 2)}\n`);
}

async function showSeeds() {
  const { without } = flags;
  if (without !== undefined && !Object.hasOwn(FENCES, without)) {
    console.error(`--without takes one of: ${Object.keys(FENCES).join(", ")}.`);
    process.exit(2);
  }
  const [from, count] = flags.seed === undefined ? [whole("from", 0), whole("seeds", 1000)] : [whole("seed"), 1];
  const onProgress = ({ seeds }, failures) => {
    for (const { seed, message } of failures) {
      const replay = `npm run simulate -- --seed ${seed}${without ? ` --without ${without}` : ""}`;
      console.log(`Seed ${seed} failed. Replay it with: ${replay}\n  ${message.replaceAll("\n", "\n  ")}`);
    }
    if (seeds % 2000 === 0 && seeds < count) console.error(`${seeds} seeds, ${Math.round(process.uptime())} s`);
  };
  const total = await run(await build(without), from, count, MAX_FAILURES, { step: whole("step", 1), onProgress });
  const { seeds, failures, tasks, faults, compared } = total;
  const cpuMs = (process.cpuUsage().user + process.cpuUsage().system) / 1000;
  console.log(
    `${seeds} seeds from ${from}, ${failures.length} failed. ${tasks} tasks settled, ${faults} faults injected, ` +
      `${compared} results compared with the fault-free one. ` +
      `${Math.round(process.uptime())} s, ${(cpuMs / seeds).toFixed(1)} ms of CPU a seed.`,
  );
  if (failures.length) process.exitCode = 1;
}

await (flags.fences ? showFences() : showSeeds());
