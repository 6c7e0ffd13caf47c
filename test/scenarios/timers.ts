import { expect, test } from "vitest";
import { Stage } from "../simulation/stage.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../simulation/timeline.ts";
import { call, declare, forEach, gate, manifestOf, say, sleep, waitFor } from "../support/manifests.ts";

const spentBy = (stage) => JSON.stringify([stage.platform.invocations.length, stage.store.meter]);

test.each([500, 59 * SECOND, 61 * SECOND, 91 * SECOND, 10 * MINUTE + 1, 3 * DAY + 29 * SECOND])(
  "a sleep of %i ms ends within 2 s of its time, with a sweep each minute, and timeoutMs counts only a brief one",
  async (ms) => {
    const stage = new Stage();
    const runId = await stage.submit({ manifest: manifestOf([sleep(ms)]), timeoutMs: MINUTE + SECOND });
    await stage.pass(ms + 2 * MINUTE);
    const { status, createdAt, stoppedAt } = stage.record(runId);
    expect(status).toBe("completed");
    expect(stoppedAt - createdAt - ms).toBeGreaterThanOrEqual(0);
    expect(stoppedAt - createdAt - ms).toBeLessThan(2 * SECOND);
  },
);

test.each([sleep("3d"), waitFor("paid", "A", { timeout: "3d" })])(
  "a $type of days makes no invocation, read or write",
  async (step) => {
    const stage = new Stage();
    await stage.run({ manifest: manifestOf([step]) });
    const before = spentBy(stage);
    await stage.pass(3 * DAY - 3 * MINUTE);
    expect(spentBy(stage)).toBe(before);
  },
);

test("a signal whose sender dies is taken at the deadline, although the sweeper has not come", async () => {
  const stage = new Stage({ sweeps: false });
  const runId = await stage.submit({ manifest: manifestOf([waitFor("paid", "A", { timeout: "20s" })]) });
  await stage.pass(SECOND);
  stage.inject("crashAfter", ({ writes }) => writes?.some(({ put }: any) => put?.sk.startsWith("signal/")));
  void stage.fetch("POST", "/v1/signals", { name: "paid", key: "A", data: 1 });
  expect((await stage.stopped(runId)).output).toEqual({ received: true, name: "paid", data: 1 });
});

test("64 waits for 8 signals each are listed and unlisted within the limit of a transaction", async () => {
  const stage = new Stage();
  const names = [..."abcdefgh"];
  const each = forEach("rows", [waitFor(names, "{{ item }}")], { concurrency: 64 });
  const { runId, waits } = await stage.run({ manifest: manifestOf([each], declare({ rows: [...Array(64).keys()] })) });
  expect([waits.length, stage.store.itemsOf("signal").length]).toEqual([64, 512]);
  await stage.call("POST", `/v1/runs/${runId}/cancel`);
  await stage.call("DELETE", `/v1/runs/${runId}`);
  await stage.pass(HOUR);
  expect([stage.store.itemsOf("signal"), stage.store.runs.size]).toEqual([[], 0]);
});

test("a signal is kept for 30 days, and a later one on its key is still new to a run that took it", async () => {
  const stage = new Stage();
  const { runId } = await stage.run({
    manifest: manifestOf([waitFor("paid", "A"), waitFor("paid", "A", { id: "again" })]),
  });
  await stage.call("POST", "/v1/signals", { name: "paid", key: "A", data: 1 });
  await stage.pass(30 * DAY + HOUR);
  expect(stage.store.itemsOf("signal").map(({ sk }) => sk)).toEqual([expect.stringMatching(/^listener/)]);
  await stage.call("POST", "/v1/signals", { name: "paid", key: "A", data: 2 });
  expect((await stage.stopped(runId)).output.data).toBe(2);
});

test("signals past the tenant's rate are refused", async () => {
  const stage = new Stage({ config: { limits: { signalsPerSecond: 2 } }, latencyMs: 0 });
  const sent = await stage.during(
    Promise.all([1, 2, 3].map(() => stage.fetch("POST", "/v1/signals", { name: "paid" }))),
  );
  expect(sent.map(({ status }) => status).sort()).toEqual([202, 202, 429]);
});

test("a turn that sleeps leaves its session, and goes on in it", async () => {
  const stage = new Stage({ tools: { look: { effect: "read" } } });
  await stage.call("POST", "/v1/sessions", { appName: "a", userId: "u", sessionId: "s" });
  const manifest = manifestOf([call("look"), sleep("1h"), say("up")]);
  const { body } = await stage.call("POST", "/v1/sessions/a/u/s/turns", {
    manifest,
    newMessage: { parts: [{ text: "Hi" }] },
  });
  expect((await stage.stopped(body.runId)).stopReason).toBe("sleeping");
  await stage.pass(2 * HOUR);
  expect((await stage.get("/v1/sessions/a/u/s")).events.map(({ content }) => content.role)).toEqual(["user", "model"]);
});

test.each(["crashBefore", "crashAfter"] as const)(
  "%s each write in turn leaves a job with one mail, one wait and one follow-up",
  async (fault) => {
    const later = { id: "later", type: "sub-run", detach: true, manifest: manifestOf([say("later")]) };
    const manifest = manifestOf([call("mail"), sleep("2m"), later, waitFor("paid", "A", { timeout: "1h" })]);
    for (let [nth, struck] = [0, true]; struck; nth++) {
      const stage = new Stage({ tools: { mail: { effect: "idempotent" } } });
      const runId = await stage.submit({ manifest });
      let seen = 0;
      stage.inject(fault, ({ call }) => call === "write" && seen++ === nth);
      await stage.pass(10 * MINUTE);
      const signal = () => stage.fetch("POST", "/v1/signals", { name: "paid", key: "A" }, { "idempotency-key": "k" });
      // The sender may be the one that dies, and then sends it again.
      for (let tries = 0; tries < 2; tries++) {
        void signal();
        await stage.pass(5 * MINUTE);
      }
      expect(await stage.get(`/v1/runs/${runId}`)).toMatchObject({ output: { received: true }, usage: { steps: 1 } });
      expect([new Set(stage.executed.map((one) => one.idempotencyKey)).size, stage.store.runs.size]).toEqual([1, 2]);
      struck = seen > nth;
    }
  },
);

test("an approval's deadline is kept to the second too", async () => {
  const stage = new Stage();
  const runId = await stage.submit({ manifest: manifestOf([gate("ask", { timeoutMs: 5 * MINUTE + SECOND })]) });
  await stage.until(() => stage.record(runId).status === "failed");
  expect(stage.record(runId).stoppedAt - stage.record(runId).createdAt).toBeLessThan(5 * MINUTE + 3 * SECOND);
});

test("a schedule fires within 2 s of its time, with a sweep each minute, and after a redeploy that mends it", async () => {
  const agents = { job: manifestOf([say("work")]) };
  const stage = new Stage({ agents });
  await stage.call("PUT", "/v1/schedules/job", { cron: "17 */10 * * * *", agent: "job" });
  const lateness = () =>
    [...stage.store.runs.values()].map(({ createdAt }) => (createdAt - 17 * SECOND) % (10 * MINUTE));
  await stage.until(() => stage.store.runs.size === 3);
  expect(Math.max(...lateness())).toBeLessThan(2 * SECOND);

  await stage.pass(MINUTE);
  stage.redeploy({ agents: {} });
  await stage.pass(12 * MINUTE);
  expect((await stage.get("/v1/schedules/job")).last).toMatchObject({
    outcome: "failed",
    reason: expect.stringContaining('no agent "job"'),
  });
  stage.redeploy({ agents });
  await stage.pass(3 * MINUTE);
  expect(stage.store.runs.size).toBe(4);
});

test("a delivery stays known when its trigger's action moves into routes, and out again", async () => {
  const [source, action] = [{ source: "any" }, { agent: "job" }];
  const stage = new Stage({ agents: { job: manifestOf([say("work")]) } });
  async function deliver(hook, id) {
    stage.redeploy({ config: { triggers: { hook } } });
    return (await stage.call("POST", "/v1/hooks/hook", { id })).body.outcome;
  }
  const [alone, routed] = [
    { ...source, ...action },
    { ...source, routes: [action] },
  ];
  const outcomes = [
    await deliver(alone, 1),
    await deliver(routed, 1),
    await deliver(routed, 2),
    await deliver(alone, 2),
  ];
  expect(outcomes).toEqual(["started", "duplicate", "started", "duplicate"]);
});

test("an Express driver whose first invocation comes late hands a long task to another", async () => {
  const stage = new Stage({ sweeps: false });
  const start = stage.platform.start.bind(stage.platform);
  const drivers = [];
  stage.platform.start = (hop, starter) =>
    stage.timeline.after(drivers.push(hop) === 1 ? 4 * MINUTE : 0, () => start(hop, starter));
  const runId = await stage.submit({ manifest: manifestOf([say("long")]) });
  await stage.pass(5 * MINUTE);
  expect([stage.record(runId).status, drivers.length]).toEqual(["completed", 2]);
});
