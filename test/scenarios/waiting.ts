import { expect, test } from "vitest";
import { calling, OVERLOADED, Stage, usesTools } from "../simulation/stage.ts";
import { HOUR, MINUTE, SECOND } from "../simulation/timeline.ts";
import { gate, manifestOf, say, sayEach } from "../support/manifests.ts";

const hello = { manifest: manifestOf([say("hello")]) };
const work = { manifest: manifestOf([say("work", { tools: ["pay"] })]) };

test("an approval given the instant that it is visible resumes the run, with no sweeper", async () => {
  for (let seed = 0; seed < 10; seed++) {
    const stage = new Stage({ seed, sweeps: false });
    const runId = await stage.submit({ manifest: manifestOf([say("before"), gate("ask"), say("after")]) });
    await stage.until(() => stage.record(runId).waits.length);
    const asked = stage.timeline.now;
    await stage.approve(runId, `apr_${stage.record(runId).waits[0]?.id}`);
    expect((await stage.stopped(runId)).output).toBe("after");
    expect(stage.record(runId).stoppedAt).toBeLessThan(asked + SECOND);
  }
});

test("of an approval and its deadline exactly one wins, and no wait is left behind", async () => {
  const outcomes = new Set<string>();
  for (let earlyMs = 0; earlyMs <= 30; earlyMs += 3) {
    const stage = new Stage({ seed: earlyMs });
    const { runId, approvals } = await stage.run({ manifest: manifestOf([gate("ask", { timeoutMs: HOUR })]) });
    await stage.pass(Date.parse(approvals[0].expiresAt) - earlyMs - stage.timeline.now);
    const { status } = await stage.approve(runId, approvals[0].id);
    await stage.pass(2 * MINUTE);
    outcomes.add(`${status} ${(await stage.stopped(runId)).status}`);
    expect(await stage.events(runId, "approval.resolved")).toHaveLength(1);
    expect(stage.record(runId).waits).toEqual([]);
    expect(stage.record(runId).dueAt).toBeUndefined();
  }
  expect(outcomes).toEqual(new Set(["200 completed", "409 failed"]));
});

test("an hour's wait makes no invocation, read, write or charge", async () => {
  const stage = new Stage();
  const { runId } = await stage.run({ manifest: manifestOf([say("before"), gate("ask")]) });
  const spent = () => JSON.stringify([stage.platform.invocations.length, stage.store.meter]);
  const before = spent();
  await stage.pass(HOUR);
  expect(spent()).toBe(before);
  expect(await stage.get(`/v1/runs/${runId}`)).toMatchObject({ status: "suspended", chargedMicroUsd: 100 });
});

test("Retry-After: 90 is waited out by the driver and not in a function, and is not billed", async () => {
  const stage = new Stage({
    model: () => (stage.asked.length > 1 ? { text: "ok" } : { error: OVERLOADED, retryAfterMs: 90 * SECOND }),
  });
  const runId = await stage.submit(hello);
  await stage.pass(SECOND);
  const invocations = stage.platform.invocations.length;
  await stage.pass(88 * SECOND);
  expect([stage.asked.length, stage.platform.invocations.length, stage.platform.busy]).toEqual([1, invocations, 0]);
  await stage.pass(3 * SECOND);
  expect(await stage.get(`/v1/runs/${runId}`)).toMatchObject({ output: "ok", usage: { steps: 1 } });
});

test("a wait on a run whose driver was dropped times out, and the sweeper then settles the run", async () => {
  const stage = new Stage();
  stage.inject("lostDriver", calling("hop"));
  const runId = await stage.submit(hello);
  expect((await stage.get(`/v1/runs/${runId}?wait=3`)).status).toBe("queued");
  await stage.pass(MINUTE);
  expect((await stage.get(`/v1/runs/${runId}`)).status).toBe("completed");
});

test("a run that waits through 25 deployments goes on with the agent that it started with", async () => {
  const agent = (word: string) => manifestOf([say(word)]);
  const stage = new Stage({ agents: { helper: agent("first") } });
  const steps = [gate("ask"), { id: "sub", type: "sub-run", manifestRef: "helper" }];
  const { runId, approvals } = await stage.run({ manifest: manifestOf(steps) });
  for (let deployment = 1; deployment <= 25; deployment++) {
    stage.redeploy({ agents: { helper: agent(`version${deployment}`) } });
    expect((await stage.run({ agent: { ref: "helper" } })).output).toBe(`version${deployment}`);
  }
  await stage.approve(runId, approvals[0].id);
  expect((await stage.stopped(runId)).output).toBe("first");
});

test("a tool that is removed while its call waits fails the run by name", async () => {
  const tools = { pay: { requiresApproval: true } };
  const stage = new Stage({ tools, model: usesTools("pay") });
  const { runId, approvals } = await stage.run(work);
  stage.redeploy({ tools: {} });
  await stage.approve(runId, approvals[0].id);
  const { error } = await stage.stopped(runId);
  expect(error).toMatchObject({ code: "TOOL_NOT_DEPLOYED", message: expect.stringContaining('"pay"') });

  stage.redeploy({ tools });
  await stage.call("POST", `/v1/runs/${runId}/resume`);
  expect((await stage.stopped(runId)).status).toBe("completed");
});

test("a run that failed at step 7 resumes there, and steps 1 to 6 are neither run nor billed again", async () => {
  const broken = { error: { ...OVERLOADED, retryable: false } };
  const stage = new Stage({ model: ({ prompt }) => (prompt === "s7" ? broken : { text: prompt }) });
  const { runId, status } = await stage.run({ manifest: manifestOf(sayEach(8)) });
  expect(status).toBe("failed");
  stage.redeploy({ model: undefined });
  await stage.call("POST", `/v1/runs/${runId}/resume`);
  expect((await stage.stopped(runId)).output).toBe("s8");
  expect(stage.asked.map(({ prompt }) => prompt).join(" ")).toBe("s1 s2 s3 s4 s5 s6 s7 s7 s8");
  expect((await stage.get("/v1/usage")).steps).toBe(8);
});

test("a cancel one second into a 30-second tool reaches the tool of a sub-run within two seconds", async () => {
  const stage = new Stage({ tools: { pay: { ms: 30 * SECOND, timeoutMs: MINUTE } }, model: usesTools("pay") });
  const runId = await stage.submit({ manifest: manifestOf([{ id: "sub", type: "sub-run", ...work }]) });
  await stage.until(() => stage.executed.length);
  await stage.pass(SECOND);
  await stage.call("POST", `/v1/runs/${runId}/cancel`);
  await stage.pass(2 * SECOND);
  expect(stage.executed[0]?.signal.aborted).toBe(true);
  expect([...stage.store.runs.values()].map(({ status }) => status)).toEqual(["cancelled", "cancelled"]);
  expect((await stage.get("/v1/usage")).steps).toBe(1);
});

test("a model that calls tools for ever stops at the token budget, with what it has so far", async () => {
  const stage = new Stage({ tools: { pay: {} }, model: ({ turn }) => ({ text: `note ${turn}`, calls: ["pay"] }) });
  const run = await stage.run({ ...work, maxSteps: 1000, budget: { maxTotalTokens: 30 } });
  expect(run).toMatchObject({ stopReason: "budget_exhausted", usage: { totalTokens: 30 } });
  expect(JSON.stringify((await stage.get(`/v1/runs/${run.runId}/result`)).transcript)).toContain("note 2");
});
