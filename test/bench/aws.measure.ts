// Counts what real runs ask of the AWS stand-ins, and measures the functions themselves. aws.mjs prices the counts.
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type AwsBackend, startAwsBackend } from "../aws/backend.ts";
import { startMeter } from "../aws/stand-ins/meter.ts";
import { forEach, manifestOf, say, use } from "../support/manifests.ts";
import { measureLoading } from "./loading.ts";
import { chain } from "./workload.mjs";

const CALL_MS = 5000;
const MB = 2 ** 20;

const figures: Record<string, unknown> = {};
let t: AwsBackend;

beforeAll(async () => {
  t = await startAwsBackend({ sweeping: false });
});

afterAll(async () => {
  writeFileSync(process.env.BENCH_FIGURES!, JSON.stringify(figures));
  await t.stop();
});

const kilobyte = () => randomBytes(768).toString("base64");

async function* slowly() {
  for (let piece = 0; piece < 64; piece++) yield await sleep(CALL_MS / 64, randomBytes(12).toString("base64"));
}

/** What some runs have asked for, from their submission on. The stand-ins are slow, so of an invocation's time only whole calls count. */
async function count(request: object, { runs = 1, isWatched = false } = {}) {
  const { step, api } = t.cloud.functions;
  const [read, before] = [startMeter(t.cloud), t.model.calls.length];
  for (const one of [step!, api!]) one.durationsMs = [];
  const runIds: string[] = [];
  while (runIds.length < runs) runIds.push(await t.admin.submit(request));
  if (isWatched)
    await (
      await t.admin.fetch("GET", `/v1/runs/${runIds[0]}/events`, undefined, { accept: "text/event-stream" })
    ).text();
  const running = async () => (await read()).executions.filter(({ ended }) => !ended);
  await expect.poll(running, { interval: 2000, timeout: 280_000 }).toEqual([]);

  const { calls, requests, writeUnits, readUnits, executions } = await read();
  const standard = executions.filter(({ lane }) => lane === "standard");
  const timeOf = (name: string, { durationsMs }: { durationsMs: number[] }) => ({
    [`${name}Invocations`]: durationsMs.length,
    [`${name}Requests`]: calls.filter(({ caller }) => caller === name).length,
    [`${name}Waiting`]: durationsMs.reduce((sum, ms) => sum + (Math.floor(ms / CALL_MS + 0.2) * CALL_MS) / 1000, 0),
  });
  const counts = {
    ...{ ...timeOf("step", step!), ...timeOf("api", api!), write: writeUnits, read: readUnits },
    transactions: requests["dynamodb:TransactWriteItems"] ?? 0,
    put: requests["s3:PutObject"] ?? 0,
    get: requests["s3:GetObject"] ?? 0,
    transition: standard.reduce((sum, execution) => sum + execution.transitions, 0),
    express: executions.length - standard.length,
  };
  for (const runId of runIds) expect(await t.admin.settled(runId)).toMatchObject({ status: "completed" });
  return { modelCalls: t.model.calls.length - before, counts };
}

const chainOf = (steps: number, more = {}) => ({ manifest: manifestOf(chain(steps).steps), ...more });
const fanOut = (count: number, concurrency: number) => ({
  manifest: manifestOf([
    forEach("", [say("ask", { prompt: "Describe item {{ index }}." })], { maxIterations: count, concurrency }),
  ]),
});

test("requests", async () => {
  figures.memoryMb = Object.fromEntries(
    ["step", "api"].map((name) => [name, t.cloud.functions[name]!.resource.inputs.memorySize]),
  );
  t.model.rule = () => ({ text: kilobyte() });
  figures.short = await count(chainOf(20));
  figures.plain = await count(chainOf(100));
  figures.fast = await count(chainOf(4));
  t.model.rule = ({ toolResults }) =>
    toolResults.length < 19 ? { tools: [use("lookup", { order: "A" })] } : { text: kilobyte() };
  const limits = { providerTimeoutMs: 300_000 };
  figures.toolLoop = await count({
    manifest: manifestOf([say("work", { tools: ["lookup"], maxSteps: 20 })], { limits }),
  });

  t.model.rule = () => ({ text: slowly() });
  figures.slow = await count(chainOf(4));
  figures.watched = await count(chainOf(4, { stream: true }), { isWatched: true });
  figures.called = await count(chainOf(4, { callback: { url: `${t.web.url}/hook`, events: ["step.completed"] } }));
  figures.oneStep = await count(chainOf(1), { runs: 3 });
  t.model.rule = () => ({ text: kilobyte(), hold: sleep(CALL_MS) });
  figures.fanOut8 = await count(fanOut(32, 8));
  figures.fanOut64 = await count(fanOut(128, 64));
}, 900_000);

const make = (name: string, bytes: number) => say(name, { prompt: `SIZE ${bytes}`, outputVariable: name });
const each = (count: number, step: object) =>
  forEach("", [step], { maxIterations: count, concurrency: count, outputMode: "final" });

/** Runs at the limits that take most memory. */
const LARGEST = {
  "A value of 32 MB, answered and read": [make("a", 32 * MB - 2)],
  "A step that reads 64 MB": [...["a", "b", "c"].map((name) => make(name, 21 * MB)), say("z", { when: "a && b && c" })],
  "Eight prompts of 30 MB at once": [make("a", 30 * MB), each(8, say("ask", { prompt: "{{ index }}{{ a }}" }))],
  "Eight answers of 8 MB at once": [each(8, make("a", 8 * MB))],
  "An answer of 2,000,000 nodes": [say("a", { prompt: "NODES", outputSchema: {} })],
};

test.each(Object.entries(LARGEST))(
  "memory: %s",
  async (name, steps) => {
    const { step, api } = t.cloud.functions;
    for (const one of [step!, api!]) one.kill();
    t.model.rule = ({ prompt }) => {
      t.model.calls = [];
      return {
        text:
          prompt === "NODES"
            ? `[${"{},".repeat(1_999_998)}{}]`
            : "x".repeat(Number(/^SIZE (\d+)/.exec(prompt)?.[1] ?? 1)),
      };
    };
    const runId = await t.admin.submit({ manifest: manifestOf(steps) });
    await expect
      .poll(() => t.admin.get(`/v1/runs/${runId}?wait=20`), { timeout: 280_000 })
      .toMatchObject({ status: "completed" });
    for (const path of ["output", "result"])
      expect(
        (await t.admin.fetch("GET", `/v1/runs/${runId}/${path}`).then(async (got) => (await got.arrayBuffer()) && got))
          .status,
      ).toBe(200);
    expect((await t.admin.events(runId)).filter(({ type }) => type === "model.retry")).toEqual([]);
    figures.peaks = { ...(figures.peaks as object), [name]: { step: step!.peakMb(), api: api!.peakMb() } };
    t.cloud.gateway.calls.length = 0;
  },
  300_000,
);

test("bundle", async () => {
  figures.bundle = await measureLoading();
}, 300_000);
