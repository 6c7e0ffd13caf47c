import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
// A turn loads this on demand, which takes real time that a stage does not wait for.
import "../../packages/engine/sessions/tasks/perform.ts";
import { Stage, usesTools } from "../simulation/stage.ts";
import { MINUTE } from "../simulation/timeline.ts";
import { until } from "../support/waiting.ts";

/** The table of a stage of version 0.1.0 whose processes all died in the middle of their work. */
const { now, items, sentKey } = JSON.parse(
  readFileSync(new URL("../fixtures/midway/0.1.0.json", import.meta.url), "utf8"),
);

async function upgraded() {
  const stage = new Stage({
    seed: 2,
    tools: { pay: {} },
    model: (asked) => (asked.prompt === "pay" ? usesTools("pay")(asked) : { text: "Done" }),
  });
  stage.timeline.now = now;
  for (const put of items) await stage.store.table.write([{ put }]);
  return stage;
}

test.each(["doubt", "doubt-below"])(
  "the run %s of 0.1.0 names its call, and is settled by that name",
  async (runId) => {
    const stage = await upgraded();
    const { error, callsInDoubt } = await stage.get(`/v1/runs/${runId}`);
    const { callId } = error.details;
    expect(callsInDoubt).toMatchObject([{ callId, toolName: "pay", stepId: "pay", input: {} }]);
    expect((await stage.call("POST", `/v1/runs/${runId}/resume`, {})).body.error.code).toBe("OUTCOME_REQUIRED");
    await stage.call("POST", `/v1/runs/${runId}/resume`, { callId, outcome: { output: "paid" } });
    expect([(await stage.stopped(runId)).output, stage.executed]).toEqual(['["paid"]', []]);
  },
);

test("a webhook that was under way is sent again with the key that it had", async () => {
  const stage = await upgraded();
  expect((await stage.stopped("sending")).status).toBe("completed");
  const keys = stage.posted.flatMap(({ url, headers }) => (url.includes("shop") ? headers["idempotency-key"] : []));
  expect([keys[0], new Set(keys).size]).toEqual([sentKey, 2]);
});

test("a run goes on that would now be refused for a name and for a grant", async () => {
  const stage = await upgraded();
  const asShop = (method: string, path: string, body?: object) =>
    stage.call(method, `/v1/runs/unchecked${path}`, body, { "stepwell-tenant": "shop" });
  await asShop("POST", `/approvals/${(await asShop("GET", "")).body.approvals[0].id}`, { approved: true });
  await stage.pass(MINUTE);
  expect((await asShop("GET", "")).body.output).toEqual(["Done", '["pay"]']);
  expect(stage.asked.map(({ prompt }) => prompt)).toContain("<>");
});

test("an approval that was open in a sub-run can be given", async () => {
  const stage = await upgraded();
  await stage.approve("asking-below", (await stage.get("/v1/runs/asking-below")).approvals[0].id);
  expect((await stage.stopped("asking-below")).output).toBe("Done");
});

test("a run that was out of credit goes on after a top-up, and leaves the list of those that wait", async () => {
  const stage = await upgraded();
  await stage.call("POST", "/v1/tenants/poor/credits", { microUsd: 100 });
  await stage.pass(MINUTE);
  expect([stage.record("starved").status, stage.store.itemsOf("waiters")]).toEqual(["completed", []]);
});

test("the callbacks that were owed arrive", async () => {
  const stage = await upgraded();
  expect((await stage.get("/v1/runs/owing")).callbacksOwed).toBeGreaterThan(0);
  await stage.pass(10 * MINUTE);
  const types = stage.posted.flatMap(({ url, body = "" }) => (url.includes("app") ? JSON.parse(body).type : []));
  expect([types, (await stage.get("/v1/runs/owing")).callbacksOwed]).toEqual([["run.started", "run.completed"], 0]);
});

test("a turn that was under way ends, the one that waited follows, and both go with their session", async () => {
  const stage = await upgraded();
  const session = "/v1/sessions/shop/ines/busy";
  const texts = async () => (await stage.get(session)).events.map(({ content }: any) => content.parts[0].text);
  await until(async () => (await stage.pass(MINUTE).then(texts)).length === 4);
  expect(await texts()).toEqual(["First", "Done", "Second", "Done"]);
  const before = stage.store.runs.size;
  await stage.call("DELETE", session);
  expect(stage.store.runs.size).toBe(before - 2);
});
