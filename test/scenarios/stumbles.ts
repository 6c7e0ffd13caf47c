import { expect, test } from "vitest";
import { sweep } from "../../packages/engine/driver/sweep.ts";
import { calling, logging, Stage, usesTools } from "../simulation/stage.ts";
import { HOUR, MINUTE, SECOND } from "../simulation/timeline.ts";
import { manifestOf, say } from "../support/manifests.ts";

const paying = (output: unknown) => new Stage({ tools: { pay: { ms: 100, output } }, model: usesTools("pay") });
const PAY = { manifest: manifestOf([say("work", { tools: ["pay"] })]) };

test.each([2, 15, 45])("an outage of %i s after a payment only delays its run", async (seconds) => {
  const stage = paying("paid");
  const runId = await stage.submit(PAY);
  await stage.until(() => stage.executed.length);
  stage.beginOutage(seconds * SECOND);
  expect(await stage.stopped(runId)).toMatchObject({ output: '["paid"]', usage: { steps: 3 } });
  expect(stage.executed).toHaveLength(1);
});

test("an outage that outlasts the lease leaves the payment in doubt", async () => {
  const stage = paying("paid");
  const runId = await stage.submit(PAY);
  await stage.until(() => stage.executed.length);
  stage.beginOutage(5 * MINUTE);
  expect([(await stage.stopped(runId)).stopReason, stage.executed.length]).toEqual(["outcome_unknown", 1]);
});

test("errors from the blob store do not throw a large result away", async () => {
  const stage = paying("x".repeat(100_000));
  stage.inject("throttle", calling("put blob"), 5);
  expect([(await stage.run(PAY)).status, stage.executed.length]).toEqual(["completed", 1]);
});

test("a claim that landed unseen in an outage puts nothing in doubt", async () => {
  const stage = paying("paid");
  stage.inject("unacknowledged", logging("model.tool.started"));
  stage.onFault = () => stage.beginOutage(12 * SECOND);
  expect([(await stage.run(PAY)).status, stage.executed.length]).toEqual(["completed", 1]);
});

test("the sweeper reaches a run behind 10,500 items that stay due, and reports them as late", async () => {
  const stage = new Stage({ sweeps: false, latencyMs: 0 });
  const dueAt = stage.timeline.now - HOUR;
  const stuck = Array.from({ length: 10_500 }, (_, n) => ({
    pk: `unknown#${n}`,
    sk: "item",
    data: "{}",
    version: 1,
    dueAt,
  }));
  for (const put of stuck) await stage.store.table.write([{ put }]);
  stage.inject("lostDriver", () => true);
  const runId = await stage.submit({ manifest: manifestOf([say("hello")]) });
  await stage.pass(MINUTE);
  expect(stage.record(runId).status).toBe("queued");
  const swept = await stage.during(stage.platform.invoke(sweep));
  expect((await stage.stopped(runId)).output).toBe("hello");
  expect([swept.overdue, swept.lateMs > HOUR]).toEqual([10_501, true]);
});

test("runs that wait for credit go on in order of arrival, and only as many are woken as it pays for", async () => {
  const stage = new Stage({ sweeps: false });
  const topUp = (microUsd: number) => stage.call("POST", "/v1/tenants/default/credits", { microUsd });
  await topUp(100);
  const runIds = ["z", "m", "b", "y", "a"];
  stage.script.model = () => ({ ms: 10_000 });
  await stage.submit({ runId: "first", manifest: manifestOf([say("first")]) });
  for (const runId of runIds) await stage.submit({ runId, manifest: manifestOf([say(runId)]) });
  await stage.pass(MINUTE);
  const versions = runIds.map((runId) => stage.record(runId).version);
  await topUp(300);
  await stage.pass(MINUTE);
  expect(runIds.filter((runId) => stage.record(runId).status === "completed")).toEqual(["z", "m", "b"]);
  expect(["y", "a"].map((runId) => stage.record(runId).version)).toEqual(versions.slice(3));
});

test("a call that its run's time-out cuts off again and again is not given up as one whose worker dies", async () => {
  const stage = new Stage({ model: () => ({ text: "late", ms: MINUTE }) });
  const { runId } = await stage.run({ manifest: manifestOf([say("slow")]), timeoutMs: SECOND });
  for (let n = 0; n < 5; n++) {
    await stage.call("POST", `/v1/runs/${runId}/resume`, {});
    expect((await stage.stopped(runId)).stopReason).toBe("timeout");
  }
  expect([stage.asked.length, await stage.events(runId, "model.failed")]).toEqual([6, []]);
});

test("a resend that arrives frees the callbacks behind it, long before the next try", async () => {
  let status = 503;
  const stage = new Stage({ web: () => ({ status }) });
  const callback = { url: "https://app.test/", events: ["run.*"] };
  const runId = await stage.submit({ manifest: manifestOf([say("hello")]), callback });
  await stage.pass(10 * HOUR);
  status = 200;
  const before = stage.posted.length;
  await stage.call("POST", `/v1/runs/${runId}/callbacks/1:1/resend`);
  await stage.pass(SECOND);
  expect(stage.posted.slice(before).map(({ body = "" }) => JSON.parse(body).type)).toEqual([
    "run.started",
    "run.completed",
  ]);
  await stage.pass(100 * HOUR);
  expect(stage.posted).toHaveLength(before + 2);
});
