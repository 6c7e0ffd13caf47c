import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Stage } from "../simulation/stage.ts";

/** The table of a stage of version 0.1.0 whose runs made their calls, and then failed on the word BROKEN. */
const { now, items, manifests } = JSON.parse(
  readFileSync(new URL("../fixtures/midway/0.1.0-failed.json", import.meta.url), "utf8"),
);

async function upgraded() {
  const stage = new Stage({
    seed: 2,
    tools: { pay: {} },
    model: ({ prompt, turn }) => (prompt.startsWith("pay") && !turn ? { calls: ["pay"] } : { text: prompt }),
  });
  stage.timeline.now = now;
  for (const put of items) await stage.store.table.write([{ put }]);
  return stage;
}

const fixed = (runId: string) =>
  JSON.parse(JSON.stringify(manifests[runId]).replaceAll('"outputExcludes":"BROKEN"', ""));
const fork = (stage: Stage, runId: string, more = {}) =>
  stage.call("POST", `/v1/runs/${runId}/fork`, { manifest: fixed(runId), ...more });

test.each([
  ["simple", "BROKEN pay A", 1, []],
  ["midstep", "pay BROKEN", 1, []],
  ["loop", ["a".repeat(60), "BROKEN", "c"], 3, ['{"item":"c"}']],
  ["below", "BROKEN pay C", 1, []],
])("the run %s of 0.1.0 is taken over, and may then be deleted", async (runId, output, steps, posted) => {
  const stage = await upgraded();
  const made = (await fork(stage, runId)).body;
  expect((await stage.call("DELETE", `/v1/runs/${runId}`)).status).toBe(204);
  stage.redeploy();
  expect(await stage.stopped(made.runId)).toMatchObject({ status: "completed", output, usage: { steps } });
  expect([stage.executed, stage.posted.map(({ body }) => body)]).toEqual([[], posted]);
});

test("a run of 0.1.0 is run again from a step, unless that needs a variable which it did not save", async () => {
  const stage = await upgraded();
  expect((await fork(stage, "simple", { from: "pay", dryRun: true })).body.repeats).toMatchObject([
    { toolName: "pay" },
  ]);
  expect((await stage.stopped((await fork(stage, "simple", { from: "mail" })).body.runId)).output).toBe("BROKEN pay A");
  expect((await fork(stage, "overwritten", { from: "first" })).body.error.message).toMatch(/"order".*Give it a value/);
  expect((await fork(stage, "overwritten", { from: "first", variables: { order: "D" } })).status).toBe(202);
});

test("runs of 0.1.0 are found by their metadata, beside later ones", async () => {
  const stage = await upgraded();
  await stage.run({ runId: "later", manifest: { schemaVersion: "1.0", steps: [] }, metadata: { order: "A" } });
  const { runs } = await stage.get("/v1/runs?metadata.order=A");
  expect(runs.map(({ runId }: any) => runId)).toEqual(["later", "simple"]);
});
