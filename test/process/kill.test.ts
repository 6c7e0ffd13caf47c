import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { jobSurvivesKills } from "../e2e/killed.ts";
import { askDesk, declare, forEach, manifestOf, proposes, say, sayEach, use } from "../support/manifests.ts";
import { echoRule } from "../support/model.ts";
import { atOnce, never, until } from "../support/waiting.ts";
import { startCluster } from "./cluster.ts";

const seed = Number(process.env.SEED ?? 1);

describe("kill -9", () => {
  it("at each stage of a job that waits loses nothing of it, and no time of a schedule", async () => {
    const { model, web, serve } = await startCluster();
    let server = await serve();
    await jobSurvivesKills({ api: server.api, model, web }, async () => {
      await server.kill();
      server = await serve();
      return server.api;
    });
  }, 120_000);

  it(`at random under 50 runs loses none, and charges each step once (seed ${seed})`, async () => {
    const { model, web, serve } = await startCluster();
    const reserve = proposes(use("reserve", { order: "A" }));
    model.rule = (call, response) => (call.prompt === "act" ? reserve(call, response) : echoRule(call));
    const flagged = [say("act", { tools: ["reserve"] }), ...sayEach(3)].map((step) => ({
      ...step,
      includeInFinalOutput: true,
    }));
    const request = {
      manifest: manifestOf(flagged),
      callback: { url: `${web.url}/callbacks`, events: ["run.completed"] },
    };

    let server = await serve();
    const runIds = await atOnce(50, () => server.api.submit(request));
    // The 50 runs need 250 model calls, so each kill lands on work in flight.
    for (const calls of fc.sample(fc.integer({ min: 1, max: 60 }), { seed, numRuns: 3, unbiased: true })) {
      const target = Math.min(model.calls.length + calls, 250);
      await until(() => model.calls.length >= target);
      await server.kill();
      server = await serve();
    }

    const output = ['{"ok":true}', "echo(s1)", "echo(s2)", "echo(s3)"];
    let lostAttempts = 0;
    for (const runId of runIds) {
      expect(await server.api.settled(runId)).toMatchObject({ status: "completed", output, usage: { steps: 6 } });
      const events = await server.api.events(runId);
      expect(events.map(({ sequence }) => sequence)).toEqual(events.map((_, at) => at + 1));
      lostAttempts += events.filter(({ data }) => data?.error?.code === "WORKER_LOST").length;
    }
    expect(lostAttempts).toBeGreaterThan(0);
    expect(await server.api.get("/v1/usage")).toMatchObject({ steps: 300, chargedMicroUsd: 30_000 });
    expect(new Set(web.at("/tools").map(({ body }) => body.idempotencyKey)).size).toBe(50);
    await until(() => new Set(web.at("/callbacks").map(({ body }) => body.data.runId)).size === 50);
    expect(new Set(web.at("/callbacks").map(({ headers }) => headers["webhook-id"])).size).toBe(50);
  }, 180_000);

  it("after a tool's effect repeats an idempotent call with its key, and leaves an irreversible one to the operator", async () => {
    const { model, web, serve } = await startCluster();
    model.rule = (call, response) => proposes(use(call.prompt, { order: "A", to: "B" }))(call, response);
    web.rule = never;
    const first = await serve();
    const callback = { url: `${web.url}/callbacks`, events: ["run.failed"] };
    const goals = ["reserve", "mail", "mail"];
    const [reserved, supplied, retried] = await Promise.all(
      goals.map((goal) => first.api.submit(askDesk({ goal, callback }))),
    );
    await until(() => web.requests.length === 3);
    await first.kill();

    web.rule = () => undefined;
    const { api } = await serve();
    const keysOf = (runId?: string) =>
      web.requests.flatMap(({ body }) => (body.runId === runId ? body.idempotencyKey : []));
    expect(await api.settled(reserved!)).toMatchObject({ status: "completed", usage: { steps: 3 } });
    expect(keysOf(reserved)).toEqual(Array(2).fill(keysOf(reserved)[0]));

    for (const runId of [supplied!, retried!]) {
      expect(await api.settled(runId)).toMatchObject({ status: "failed", stopReason: "outcome_unknown" });
      expect((await api.call("POST", `/v1/runs/${runId}/resume`, {})).status).toBe(409);
      expect(keysOf(runId)).toHaveLength(1);
    }
    expect((await api.get("/v1/runs?stopReason=outcome_unknown")).runs).toHaveLength(2);
    expect((await until(() => web.at("/callbacks")[0])).body.data.stopReason).toBe("outcome_unknown");
    expect(await api.resume(supplied!, { outcome: { output: { sent: true } } })).toMatchObject({
      output: '{"sent":true}',
    });
    expect(keysOf(supplied)).toHaveLength(1);
    expect(await api.resume(retried!, { retry: true })).toMatchObject({ output: '{"ok":true}' });
    expect(keysOf(retried)).toEqual(Array(2).fill(keysOf(retried)[0]));
  });

  it("leaves a loop suspended at B to handle A, B and C once each, and a run in flight to go on with no lease expiring", async () => {
    const { model, web, serve } = await startCluster();
    const refund = (order: string) => proposes(use(order === "B" ? "refund" : "reserve", { order, amount: 1 }));
    model.rule = (call, response) => (call.prompt === "slow" ? never() : refund(call.prompt)(call, response));
    const first = await serve();
    const loop = forEach("orders", [say("act", { prompt: "{{ item }}", tools: ["refund", "reserve"] })]);
    const suspended = await first.api.run({ manifest: manifestOf([loop], declare({ orders: [..."ABC"] })) });
    // This lease is good for a quarter of an hour, far longer than the test may take.
    const slow = await first.api.submit({
      manifest: manifestOf([say("slow")], { limits: { providerTimeoutMs: 870_000 } }),
    });
    await until(() => model.calls.at(-1)?.prompt === "slow");
    await first.kill();

    model.rule = (call, response) => (call.prompt === "slow" ? echoRule(call) : refund(call.prompt)(call, response));
    const { api } = await serve();
    await until(() => model.calls.filter(({ prompt }) => prompt === "slow").length === 2);
    expect(await api.settled(slow)).toMatchObject({ output: "echo(slow)", usage: { steps: 1 } });
    await api.decide(suspended, { approved: true });
    expect(await api.settled(suspended.runId)).toMatchObject({ status: "completed", usage: { steps: 9 } });
    expect(web.requests.map(({ body }) => body.input.order)).toEqual(["A", "B", "C"]);
  });
});

describe("SIGTERM", () => {
  it("lets an irreversible call finish long after other work has been given up", async () => {
    const { model, web, serve } = await startCluster();
    model.rule = (call, response) => proposes(use(call.prompt, { order: "A", to: "B" }))(call, response);
    const first = await serve();
    // This is logged when the grace for ordinary work has ended.
    const graceIsOver = () => first.printed().includes("Waiting for irreversible calls");
    web.rule = ({ path }) => (path === "/tools/mail" ? until(graceIsOver).then(() => undefined) : never());
    const runIds = await Promise.all(["mail", "reserve"].map((goal) => first.api.submit(askDesk({ goal }))));
    await until(() => web.requests.length === 2);
    expect(await first.kill("SIGTERM")).toBe(0);

    web.rule = () => undefined;
    const { api } = await serve();
    for (const runId of runIds) expect((await api.settled(runId)).output).toBe('{"ok":true}');
    expect([web.at("/tools/mail").length, web.at("/tools/reserve").length]).toEqual([1, 2]);
  });
});
