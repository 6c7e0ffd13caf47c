import { expect, test } from "vitest";
import type { Key } from "../../packages/engine/host/ports.ts";
import { readHistory } from "../../packages/engine/sessions/store/history.ts";
import { overwrite } from "../../packages/engine/sessions/store/items.ts";
import { ordinal } from "../../packages/engine/sessions/store/keys.ts";
import type { Head } from "../../packages/engine/sessions/store/session-head.ts";
import { NO_FAULTS } from "../simulation/faults.ts";
import { Process } from "../simulation/process.ts";
import { calling, logging, Stage, usesTools } from "../simulation/stage.ts";
import { MINUTE, SECOND } from "../simulation/timeline.ts";
import { gate, manifestOf, say } from "../support/manifests.ts";

const sub = (steps: object[]) => ({ id: "sub", type: "sub-run", manifest: manifestOf(steps) });

test("with two calls in doubt, an operator's outcome goes to the call that the error names", async () => {
  const stage = new Stage({
    tools: { slow: { ms: 500 }, quick: { ms: 100 } },
    model: (asked) => usesTools(asked.prompt)(asked),
  });
  stage.inject("crashBefore", logging("model.tool.completed"), 2);
  const steps = ["slow", "quick"].map((name) => say(name, { tools: [name], includeInFinalOutput: true }));
  let run = await stage.run({ manifest: manifestOf(steps), execution: { mode: "parallel" } });
  for (const toolName of ["quick", "slow"]) {
    expect(run.error.details).toMatchObject({ toolName });
    await stage.call("POST", `/v1/runs/${run.runId}/resume`, { outcome: { output: `${toolName} acted` } });
    run = await stage.stopped(run.runId);
  }
  expect(run.output).toEqual(['["slow acted"]', '["quick acted"]']);
});

test("a worker that stalls past its lease does not begin an irreversible call", async () => {
  const stage = new Stage({ tools: { mail: {} }, model: usesTools("mail") });
  stage.zombieMs = 20 * MINUTE;
  stage.inject("zombie", (site) => site.call === "after write" && logging("model.tool.started")(site));
  const run = await stage.run({ manifest: manifestOf([say("work", { tools: ["mail"] })]) });
  expect(run.stopReason).toBe("outcome_unknown");
  expect(stage.executed).toEqual([]);
});

test("a decision whose write lands and reports failure still wakes the run, with no sweeper", async () => {
  const stage = new Stage({ sweeps: false });
  const { runId, approvals } = await stage.run({ manifest: manifestOf([gate("ask"), say("after")]) });
  stage.inject("unacknowledged", logging("approval.resolved"));
  expect((await stage.approve(runId, approvals[0].id)).status).toBe(200);
  expect((await stage.stopped(runId)).output).toBe("after");
});

test("a sub-run that began just before its parent's deadline has the whole time after a resume", async () => {
  const stage = new Stage({ model: ({ prompt }) => ({ text: prompt, ms: 9 * SECOND }) });
  const { runId, stopReason } = await stage.run({
    manifest: manifestOf([say("a"), sub([say("b")])]),
    timeoutMs: 10 * SECOND,
  });
  expect(stopReason).toBe("timeout");
  expect(stage.asked[1]?.signal.aborted).toBe(true);
  await stage.call("POST", `/v1/runs/${runId}/resume`);
  expect((await stage.stopped(runId)).output).toBe("b");
});

test("a cancelled run's usage includes what its grandchild had used", async () => {
  const stage = new Stage({ model: ({ prompt }) => ({ text: prompt, ms: prompt === "long" ? MINUTE : 0 }) });
  const runId = await stage.submit({ manifest: manifestOf([sub([sub([say("short"), say("long")])])]) });
  await stage.until(() => stage.asked.length === 2);
  await stage.call("POST", `/v1/runs/${runId}/cancel`);
  expect([(await stage.stopped(runId)).usage.steps, (await stage.get("/v1/usage")).steps]).toEqual([1, 1]);
});

test("a report that is sent twice adds nothing to the log of a parent that has failed", async () => {
  const stage = new Stage({ model: () => ({ text: "x".repeat(100) }) });
  stage.inject("crashAfter", logging("sub-run.failed"));
  const run = await stage.run({ manifest: manifestOf([sub([say("a", { contract: { outputIncludes: "y" } })])]) });
  expect((await stage.events(run.runId)).at(-1)?.type).toBe("run.failed");
});

test("a worker of a deleted run cannot overwrite a new run that has the same id and version", async () => {
  const stage = new Stage({ model: ({ prompt }) => ({ text: prompt, ms: prompt === "new" ? MINUTE : 0 }) });
  stage.zombieMs = 30 * SECOND;
  stage.inject("zombie", logging("model.completed"));
  await stage.submit({ manifest: manifestOf([say("old")]), runId: "job" });
  await stage.pass(SECOND);
  await stage.call("POST", "/v1/runs/job/cancel");
  await stage.call("DELETE", "/v1/runs/job");
  const run = await stage.run({ manifest: manifestOf([say("new")]), runId: "job" });
  expect(run).toMatchObject({ output: "new", usage: { steps: 1 } });
});

test("a worker that stalls while it starts a sub-run cannot start it again after a delete", async () => {
  const stage = new Stage({ tools: { mail: {} }, model: usesTools("mail") });
  stage.zombieMs = 20 * MINUTE;
  const runId = await stage.submit({ manifest: manifestOf([sub([say("work", { tools: ["mail"] })])]) });
  stage.inject("zombie", (site) => calling("write")(site) && logging("run.started")(site));
  await stage.until(() => stage.record(runId).stopReason);
  await stage.pass(SECOND);
  expect((await stage.call("DELETE", `/v1/runs/${runId}`)).status).toBe(204);
  await stage.pass(30 * MINUTE);
  expect([stage.executed.length, stage.store.runs.size]).toEqual([1, 0]);
});

test("one throttled read between an irreversible call and its commit leaves no doubt", async () => {
  const stage = new Stage({ tools: { mail: {} }, model: usesTools("mail") });
  stage.inject("throttle", (site) => calling("get")(site) && stage.executed.length);
  const run = await stage.run({ manifest: manifestOf([say("work", { tools: ["mail"] })]) });
  expect(run).toMatchObject({ output: '["mail"]', usage: { steps: 3 } });
});

test("a parent fails by name, and does not wait for ever, when its sub-run's output is missing", async () => {
  const stage = new Stage({ model: () => ({ text: "x".repeat(50_000) }) });
  stage.store.blobs.get = async () => undefined;
  const runId = await stage.submit({ manifest: manifestOf([sub([say("write")])]) });
  await stage.pass(5 * SECOND);
  expect(await stage.get(`/v1/runs/${runId}`)).toMatchObject({
    status: "failed",
    error: { code: "STORED_VALUE_MISSING" },
  });
});

/** As on DynamoDB, each item whose sort key matches shows a moment after the rest of its transaction. */
function showLate(stage: Stage, sortKey: RegExp): void {
  const { table } = stage.store;
  const { get, query } = table;
  const seen = new Set<string>();
  const shows = ({ pk, sk }: Key) => !sortKey.test(sk) || seen.size === seen.add(`${pk} ${sk}`).size;
  table.get = (key) => get(key).then((item) => (item && shows(item) ? item : undefined));
  table.query = async (range) => (await query(range)).filter(shows);
}

test("a log item that shows a moment after its record fails nothing", async () => {
  const stage = new Stage({ tools: { mail: {} }, model: usesTools("mail") });
  showLate(stage, /^\d{6}\./);
  const runId = await stage.submit({ manifest: manifestOf([say("work", { tools: ["mail"] })]) });
  expect(await stage.stopped(runId)).toMatchObject({ status: "completed", output: '["mail"]' });
  expect((await stage.events(runId)).at(-1)?.type).toBe("run.completed");
});

test("an event that shows a moment after its session's head is not left out", async () => {
  const stage = new Stage();
  showLate(stage, /^event\//);
  const store = new Process(stage, "api").engine;
  const head = { home: "session#one", count: 1 } as Head;
  await stage.store.table.write([overwrite({ pk: head.home, sk: `event/${ordinal(0)}` }, { value: { id: "one" } })]);
  expect(await stage.during(readHistory(store, head))).toEqual([{ id: "one" }]);
});

test("the repeat of a submit that was stored but failed starts the run, with no sweeper", async () => {
  const stage = new Stage({ sweeps: false });
  const request = { runId: "once", manifest: manifestOf([say("hello")]) };
  stage.inject("unacknowledged", logging("run.started"));
  stage.inject("throttle", (site) => site.call === "get" && stage.record("once"), Number.POSITIVE_INFINITY);
  expect((await stage.call("POST", "/v1/runs", request)).status).toBe(503);
  stage.faults = NO_FAULTS;
  await stage.call("POST", "/v1/runs", request);
  expect((await stage.stopped("once")).output).toBe("hello");
});

async function starved() {
  const stage = new Stage({ sweeps: false });
  const topUp = () => stage.call("POST", "/v1/tenants/default/credits", { microUsd: 100 });
  await topUp();
  const { runId, stopReason } = await stage.run({ manifest: manifestOf([say("a"), say("b")]) });
  expect(stopReason).toBe("credit_exhausted");
  return { stage, topUp, runId };
}

test("a top-up wakes a run although the account is contended, with no sweeper", async () => {
  const { stage, topUp, runId } = await starved();
  stage.inject("conflict", logging("run.resumed"), 4);
  await topUp();
  expect(await stage.stopped(runId)).toMatchObject({ status: "completed", output: "b" });
});

test("a run goes on when the write that woke it landed unseen and the store then stumbled, with no sweeper", async () => {
  const { stage, topUp, runId } = await starved();
  stage.inject("unacknowledged", logging("run.resumed"));
  stage.inject("throttle", (site) => site.call === "get" && !stage.record(runId).stopReason, 2);
  expect((await topUp()).status).toBe(200);
  expect((await stage.stopped(runId)).output).toBe("b");
});

test("a driver that takes a task which its own claim has funded leaves no other behind, with no sweeper", async () => {
  const stage = new Stage({ sweeps: false, model: () => ({ text: "late", ms: MINUTE }) });
  await stage.call("POST", "/v1/tenants/default/credits", { microUsd: 100 });
  stage.inject("conflict", logging("run.started"), 4);
  const runId = await stage.submit({ manifest: manifestOf([say("a")]) });
  await stage.until(() => stage.asked.length);
  await stage.call("POST", `/v1/runs/${runId}/cancel`);
  await stage.stopped(runId);
  expect(stage.record(runId).tasks).toEqual([]);
});
