import { expect, test } from "vitest";
import { StepwellError } from "../../packages/core/values/errors.ts";
import { logging, Stage, usesTools } from "../simulation/stage.ts";
import { manifestOf, say } from "../support/manifests.ts";

/** A run whose model calls one tool in each of its turns but the last. */
async function converse(turns: number, tools: Stage["script"]["tools"] = {}) {
  const stage = new Stage({ tools, model: ({ turn }) => (turn < turns ? { calls: ["read"] } : { text: "done" }) });
  const run = await stage.run({ manifest: manifestOf([say("work", { tools: ["*"], maxSteps: turns + 1 })]) });
  expect(run).toMatchObject({ status: "completed", output: "done", usage: { steps: 2 * turns + 1 } });
  return stage;
}

test("15 turns with 40 KB results pass under 1 KB to the state machine, and keep the record under 2 KB", async () => {
  const stage = await converse(15, { read: { effect: "read", output: "x".repeat(40_000) } });
  expect(stage.asked.at(-1)?.results).toEqual(Array(15).fill("x".repeat(40_000)));
  expect(Math.max(...stage.platform.invocations.map((payload) => JSON.stringify(payload).length))).toBeLessThan(1024);
  expect(stage.store.meter.largestRecord).toBeLessThan(2048);
});

test("twice the turns write twice the bytes", async () => {
  const written = async (turns: number) =>
    (await converse(turns, { read: { effect: "read", output: "x".repeat(2000) } })).store.meter.bytesWritten;
  expect((await written(100)) / (await written(50))).toBeCloseTo(2, 1);
});

test("the schemas of 60 tools are not stored in any of 20 turns", async () => {
  const input = { type: "object", description: "schema-marker" };
  const tools = Object.fromEntries(Array.from({ length: 59 }, (_, n) => [`tool${n}`, { input }]));
  const { store } = await converse(20, { ...tools, read: { effect: "read", input } });
  expect([...store.items.values()].filter(({ data }) => data.includes("schema-marker"))).toEqual([]);
  expect(store.blobKeys.size).toBe(0);
});

test("a write that the store refuses as invalid gives one model call and one clear failure", async () => {
  const stage = new Stage();
  const { table } = stage.store;
  const { write } = table;
  table.write = async (writes) => {
    if (!logging("model.completed")({ call: "write", writes })) return write(writes);
    throw new StepwellError("invalid", "WRITE_INVALID", "The item is too large.");
  };
  const run = await stage.run({ manifest: manifestOf([say("hello")]) });
  expect(run).toMatchObject({ status: "failed", error: { code: "WRITE_INVALID" }, usage: { steps: 0 } });
  expect(stage.asked).toHaveLength(1);
  expect(await stage.events(run.runId, "run.failed")).toHaveLength(1);
});

test("five parallel 100 KB tools, killed after three, give the transcript of the run that was not killed", async () => {
  const names = ["a", "b", "c", "d", "e"];
  const play = async (killed: boolean) => {
    const props = names.map((name, at) => [name, { effect: "read", ms: 500 - at * 100, output: name.repeat(100_000) }]);
    const stage = new Stage({ tools: Object.fromEntries(props), model: usesTools(...names) });
    let settled = 0;
    if (killed) stage.inject("crashBefore", (site) => logging("model.tool.completed")(site) && ++settled > 3, 2);
    const run = await stage.run({ manifest: manifestOf([say("work", { tools: names })]) });
    expect(run.usage.steps).toBe(7);
    return stage;
  };
  const [whole, killed] = [await play(false), await play(true)];
  expect([whole.executed.length, killed.executed.length]).toEqual([5, 7]);
  expect(killed.asked.at(-1)?.messages).toEqual(whole.asked.at(-1)?.messages);
});

test("a blob that is missing fails the run by name, reruns nothing, and a resume goes on once it is back", async () => {
  const stage = new Stage({ model: ({ prompt }) => ({ text: prompt === "write" ? "x".repeat(50_000) : "read it" }) });
  const { get } = stage.store.blobs;
  const steps = [
    say("write", { outputVariable: "essay" }),
    { id: "gate", type: "approval", prompt: "Go on?" },
    say("read", { prompt: "{{essay}}" }),
  ];
  const { runId, approvals } = await stage.run({ manifest: manifestOf(steps) });
  stage.store.blobs.get = async () => undefined;
  stage.redeploy();
  await stage.approve(runId, approvals[0].id);
  expect(await stage.stopped(runId)).toMatchObject({ status: "failed", error: { code: "STORED_VALUE_MISSING" } });
  expect(stage.asked).toHaveLength(1);

  stage.store.blobs.get = get;
  await stage.call("POST", `/v1/runs/${runId}/resume`);
  expect(await stage.stopped(runId)).toMatchObject({ output: "read it", usage: { steps: 2 } });
});
