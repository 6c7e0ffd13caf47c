import { expect, test } from "vitest";
import { logging, Stage } from "../simulation/stage.ts";
import { forEach, manifestOf, say, sayEach } from "../support/manifests.ts";

/** The calls to the store that a run makes, less those of a run with no steps. */
async function roundTrips(steps: object[]): Promise<number> {
  const count = async (manifest: object) => {
    const stage = new Stage({ platform: "laptop" });
    await stage.run({ manifest });
    return stage.store.meter.reads + stage.store.meter.writes;
  };
  return (await count(manifestOf(steps))) - (await count(manifestOf([])));
}

test("50 instant steps wait on no timer, and each takes one read and one write", async () => {
  const stage = new Stage({ latencyMs: 0 });
  const { runId } = await stage.run({ manifest: manifestOf(sayEach(50)) });
  expect(stage.record(runId)).toMatchObject({ status: "completed", activeMs: 0 });
  expect((await roundTrips(sayEach(50))) - (await roundTrips(sayEach(5)))).toBeLessThanOrEqual(45 * 2);
});

test("the round trips of a step do not grow with its events", async () => {
  const skipped = sayEach(200).map((step) => ({ ...step, when: "false" }));
  expect(await roundTrips([say("first"), ...skipped, say("last")])).toBe(await roundTrips([say("first"), say("last")]));
});

test("with streaming on, a result is committed at once and not on the timer of the deltas", async () => {
  const stage = new Stage({ latencyMs: 0, model: () => ({ text: ["a", "b", "c"], ms: 1 }) });
  const { runId } = await stage.run({ manifest: manifestOf(sayEach(10)), stream: true });
  expect(stage.record(runId)).toMatchObject({ status: "completed", activeMs: 10 * 3 });
});

test("streams that are cut every 2 s give the exact text of a 10 s run", async () => {
  const text = Array.from({ length: 100 }, (_, n) => `${n} `);
  const stage = new Stage({ model: () => ({ text, ms: 100 }), app: { maxStreamMs: 2000 } });
  const runId = await stage.submit({ manifest: manifestOf([say("story")]), stream: true });
  const events: { type: string; attempt: number; sequence: number; data: { delta?: string } }[] = [];
  let streams = 0;
  for (let last = events.at(-1); last?.type !== "run.completed"; last = events.at(-1), streams++) {
    const headers = { accept: "text/event-stream", "last-event-id": last ? `${last.attempt}:${last.sequence}` : "" };
    const response = await stage.during(stage.fetch("GET", `/v1/runs/${runId}/events`, undefined, headers));
    for (const [, data = ""] of (await stage.during(response.text())).matchAll(/^data: (.*)$/gm))
      events.push(JSON.parse(data));
  }
  expect(streams).toBeGreaterThanOrEqual(4);
  expect(events.map(({ data }) => data.delta ?? "").join("")).toBe(text.join(""));
});

test.each([
  [265_000, 5],
  [255_000, 12_000],
])("a call that may take %i ms is made, though each driver starts %i ms late", async (providerTimeoutMs, lateMs) => {
  const stage = new Stage({ latencyMs: 0 });
  const start = stage.platform.start.bind(stage.platform);
  let started = 0;
  stage.platform.start = (...given) => void (++started < 20 && stage.timeline.after(lateMs, () => start(...given)));
  const run = await stage.run({ manifest: manifestOf(sayEach(2), { limits: { providerTimeoutMs } }) });
  expect([run.status, started <= 4]).toEqual(["completed", true]);
});

test("calls that outlive their Express drivers go on at once, with no sweeper", async () => {
  const stage = new Stage({ latencyMs: 0, sweeps: false, model: () => ({ text: "late", ms: 400_000 }) });
  const { runId } = await stage.run({ manifest: manifestOf(sayEach(3), { limits: { providerTimeoutMs: 600_000 } }) });
  expect(stage.record(runId)).toMatchObject({ status: "completed", activeMs: 3 * 400_000 });
  expect(stage.platform.invocations.map(({ hop }) => hop.lane)).toEqual(["express", "express", "express"]);
});

const fanOut = (count: number, concurrency: number) => ({
  manifest: manifestOf([forEach("", [say("a")], { maxIterations: count, concurrency })]),
});

test("a loop's model calls share one invocation, and each begins as soon as there is room", async () => {
  const stage = new Stage({ latencyMs: 0, sweeps: false, model: () => ({ text: "ok", ms: 5000 }) });
  const { runId } = await stage.run(fanOut(64, 8));
  expect([stage.record(runId).activeMs, stage.platform.invocations.length]).toEqual([8 * 5000, 1]);
});

test("a fan-out that outlasts its invocation is handed on, and no call is made twice", async () => {
  const stage = new Stage({ sweeps: false, model: () => ({ text: "ok", ms: 100_000 }) });
  expect((await stage.run(fanOut(40, 4))).usage.steps).toBe(40);
  expect(stage.asked).toHaveLength(40);
});

test("calls whose shared invocation was lost are each made again alone", async () => {
  const stage = new Stage({ latencyMs: 0, model: () => ({ text: "ok", ms: 5000 }) });
  stage.inject("crashBefore", logging("model.completed"), 1);
  expect((await stage.run(fanOut(4, 4))).usage.steps).toBe(4);
  expect(stage.asked).toHaveLength(4 + 4);
  expect(stage.platform.invocations.length).toBeGreaterThanOrEqual(1 + 4);
});
