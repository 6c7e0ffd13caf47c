import { expect, it } from "vitest";
import { declare, forEach, gate, manifestOf, say, sleep, waitFor } from "../support/manifests.ts";
import { atOnce, until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

const runOf = (t, steps, more = {}, request = {}) => t.api.run({ manifest: manifestOf(steps, more), ...request });

export const sleeps = suite("sleeps", (t) => {
  it("of up to a minute leave the run running, and are free", async () => {
    const runId = await t.api.submit({ manifest: manifestOf([sleep("400ms"), say("up")]) });
    expect(await t.api.settled(runId)).toMatchObject({ output: "echo(up)", attempt: 1, usage: { steps: 1 } });
    const events = await t.api.events(runId);
    const { until } = events.find(({ type }) => type === "wait.started").data;
    expect(events.find(({ type }) => type === "step.completed").timestamp >= until).toBe(true);
  });

  it("that are longer suspend it, in a sub-run too, until it is cancelled", async () => {
    const dueAt = "2090-01-31T09:00:00+01:00";
    const inner = manifestOf([sleep(undefined, { until: "{{ dueAt }}" })], declare({ dueAt }));
    const run = await runOf(t, [{ id: "sub", type: "sub-run", manifest: inner }]);
    expect(run).toMatchObject({ status: "suspended", stopReason: "sleeping" });
    expect(run.waits).toMatchObject([{ kind: "sleep", stepId: "pause", until: "2090-01-31T08:00:00.000Z" }]);
    expect(await t.api.ok("POST", `/v1/runs/${run.runId}/cancel`)).toMatchObject({ status: "cancelled", waits: [] });
  });

  it.each([
    [sleep("3 fortnights"), "steps[0].duration", "such as 500ms"],
    [sleep("30"), "steps[0].duration", "its unit"],
    [sleep(undefined, { until: "2030-01-31T09:00" }), "steps[0].until", "with its zone"],
    [sleep("1s", { until: "2030-01-31" }), "steps[0]", "exactly one"],
    [waitFor("paid", "1", { timeout: "1M" }), "steps[0].timeout", "not a duration"],
    [waitFor("{{ name }}"), "steps[0].signal", "fixed text"],
  ])("refuse %j before anything is stored", async (step, path, fix) => {
    const { status, body } = await t.api.call("POST", "/v1/runs", { manifest: manifestOf([step]) });
    expect([status, body.error.message]).toEqual([400, expect.stringContaining(path)]);
    expect(body.error.message).toContain(fix);
    expect((await t.api.get("/v1/runs")).runs).toEqual([]);
  });
});

export const signals = suite("signals", (t) => {
  const send = (name, key, data?, headers?) => t.api.ok("POST", "/v1/signals", { name, key, data }, headers);
  const ended = async ({ runId }) => {
    await until(async () => (await t.api.get(`/v1/runs/${runId}?wait=5`)).stopReason === "completed");
    return (await t.api.get(`/v1/runs/${runId}`)).output;
  };
  const got = (data, name = "paid") => ({ received: true, name, data });

  it("reach every run of the tenant that waits for the key, as text, and no other", async () => {
    const waiting = () => runOf(t, [waitFor("paid", "{{ id }}")], declare({ id: 123 }));
    const [runs, otherKey] = [await atOnce(18, waiting), await runOf(t, [waitFor("paid", "124")])];
    expect(runs[0]).toMatchObject({
      stopReason: "awaiting_signal",
      waits: [{ kind: "signal", signal: "paid", key: "123" }],
    });

    const stranger = await t.admin.newTenant();
    await stranger.ok("POST", "/v1/signals", { name: "paid", key: "123", data: "theirs" });
    expect((await stranger.call("POST", `/v1/runs/${otherKey.runId}/signals/paid`)).status).toBe(404);
    await send("paid", "123", "ours");
    for (const run of runs) expect(await ended(run)).toEqual(got("ours"));
    expect(await t.api.get(`/v1/runs/${otherKey.runId}`)).toMatchObject({
      stopReason: "awaiting_signal",
      chargedMicroUsd: 0,
    });
  });

  it("that come first are taken in order, each once, and a repeat of one is not sent", async () => {
    const thrice = forEach("", [waitFor(["paid", "void"], "A", { timeout: 0, onTimeout: "continue" })], {
      maxIterations: 3,
    });
    await send("paid", "A", "too early");
    const run = await runOf(t, [gate("hold"), { ...thrice, loop: { source: "rows" } }], declare({ rows: [1, 2, 3] }));
    const first = await send("void", "A", 1, { "idempotency-key": "one" });
    expect(await send("void", "A", 1, { "idempotency-key": "one" })).toEqual(first);
    await send("paid", "A", 2);
    await t.api.decide(run, { approved: true });
    expect((await t.api.settled(run.runId)).output).toEqual([got(1, "void"), got(2), { received: false }]);
  });

  it("from before the run are taken with lookback, even after later ones", async () => {
    await send("paid", "B", "old");
    const flagged = (id, more) => waitFor("paid", "B", { id, includeInFinalOutput: true, ...more });
    const run = await runOf(t, [flagged("now", {}), flagged("back", { lookback: "1h" })]);
    await send("paid", "B", "new");
    expect(await ended(run)).toEqual([got("new"), got("old")]);
  });

  it("to one run reach its sub-runs, whatever the key, and are refused once it has ended", async () => {
    const run = await runOf(t, [{ id: "sub", type: "sub-run", manifest: manifestOf([waitFor("paid", "C")]) }]);
    const direct = (headers?) => t.api.call("POST", `/v1/runs/${run.runId}/signals/paid`, { data: 7 }, headers);
    expect((await direct({ "idempotency-key": "k" })).status).toBe(202);
    expect((await t.api.settled(run.runId)).output).toEqual(got(7));
    expect([(await direct()).status, (await direct({ "idempotency-key": "k" })).status]).toEqual([409, 202]);
  });

  it("are shared out among the iterations that wait side by side", async () => {
    const rows = [1, 2, 3];
    const run = await runOf(t, [forEach("rows", [waitFor("paid", "D")], { concurrency: 3 })], declare({ rows }));
    await atOnce(3, (n) => send("paid", "D", rows[n]));
    expect((await ended(run)).map(({ data }) => data).sort()).toEqual(rows);
  });

  it("that do not come fail the run, which a resume lets take one that came late", async () => {
    const { runId } = await runOf(t, [waitFor("paid", "E", { timeout: "200ms" })]);
    await until(async () => (await t.api.get(`/v1/runs/${runId}`)).error?.code === "SIGNAL_NOT_RECEIVED");
    await send("paid", "E", "late");
    expect((await t.api.resume(runId)).output).toEqual(got("late"));
  });

  it("need a whole key, and have a limit of size", async () => {
    const { error } = await runOf(t, [waitFor("paid", "order-{{ order.id }}")], declare({ order: {} }));
    expect(error).toMatchObject({
      code: "WAIT_INVALID",
      message: expect.stringContaining("{{ order.id }} has no value"),
    });
    const refused = async (body) => (await t.api.call("POST", "/v1/signals", { name: "paid", ...body })).status;
    expect([
      await refused({ key: "" }),
      await refused({ key: {} }),
      await refused({ data: "x".repeat(262_144) }),
    ]).toEqual([400, 400, 413]);
  });
});
