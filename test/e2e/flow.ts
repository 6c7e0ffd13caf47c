import { expect, it } from "vitest";
import { declare, gate, manifestOf, say } from "../support/manifests.ts";
import { echoRule } from "../support/model.ts";
import { atOnce, latch, until } from "../support/waiting.ts";
import { type Stage, suite } from "./suite.ts";

const job = (flow: object, steps = [say("work", { prompt: "{{ name }}" })] as object[]) =>
  manifestOf(steps, { id: "job", flow, ...declare({ customer: "a", name: "", rank: 0 }) });

/** Holds every model call until it is opened, and counts how many were under way at once. */
export function holdCalls({ model }: Pick<Stage, "model">) {
  const held = { ...latch(), now: 0, most: 0 };
  model.rule = async (call) => {
    held.most = Math.max(held.most, ++held.now);
    await held.opened;
    held.now -= 1;
    return echoRule(call);
  };
  return held;
}

export const flow = suite("flow control", (t) => {
  const submit = (manifest: object, variables = {}) => t.api.submit({ manifest, variables });
  const show = (runId: string) => t.api.get(`/v1/runs/${runId}`);
  const ends = (runIds: string[]) => Promise.all(runIds.map((runId) => t.api.settled(runId)));
  const prompts = () => t.model.calls.map(({ prompt }) => prompt);
  const queues = async () => (await t.api.get("/v1/queues")).queues;

  it("runs one at a time for each key, by priority and then by arrival, and shows who waits", async () => {
    const held = holdCalls(t);
    const manifest = job({ concurrency: { key: "customer", limit: 1 }, priority: "rank" });
    const runIds = [await submit(manifest, { name: "first" })];
    await until(() => held.now === 1);
    for (const [name, rank] of [
      ["early", 0],
      ["late", 0],
      ["urgent", 5],
    ])
      runIds.push(await submit(manifest, { name, rank }));
    runIds.push(await submit(manifest, { name: "other", customer: "b" }));
    await until(() => held.now === 2);
    expect(await show(runIds[1])).toMatchObject({ status: "queued", waits: [{ kind: "queue", queue: "concurrency" }] });
    expect(await queues()).toMatchObject([
      { tenant: t.api.id, kind: "concurrency", agent: "job", key: "a", length: 3, oldestRunId: runIds[1] },
    ]);
    const stranger = await t.admin.newTenant();
    expect((await stranger.get("/v1/queues")).queues).toEqual([]);
    expect((await stranger.call("GET", "/v1/queues?all=true")).status).toBe(403);
    expect((await t.admin.get("/v1/queues?all=true")).queues).toContainEqual(expect.objectContaining({ length: 3 }));
    held.open();
    await ends(runIds);
    expect(prompts()).toEqual(["first", "other", "urgent", "early", "late"]);
    expect(await queues()).toEqual([]);
  });

  it("holds a limit through a burst, and passes over a waiter that is cancelled", async () => {
    const held = holdCalls(t);
    const runIds = await atOnce(8, (n) => submit(job({ concurrency: { limit: 2 } }), { name: `n${n}` }));
    await until(() => held.now === 2);
    const [{ oldestRunId, length }] = await queues();
    await t.api.ok("POST", `/v1/runs/${oldestRunId}/cancel`);
    held.open();
    const statuses = (await ends(runIds)).map(({ status }) => status);
    expect([length, held.most, statuses.toSorted()]).toEqual([6, 2, ["cancelled", ...Array(7).fill("completed")]]);
  });

  it.each([
    ["skip", ["suspended", "cancelled"], "FLOW_SKIPPED"],
    ["cancel", ["cancelled", "suspended"], "FLOW_REPLACED"],
  ])("with whenFull %s, one run gives way and says why", async (whenFull, statuses, code) => {
    const manifest = job({ concurrency: { limit: 1, whenFull } }, [gate("ask")]);
    const first = await t.api.run({ manifest });
    const second = await t.api.run({ manifest });
    const runs = [await show(first.runId), second];
    expect(runs.map(({ status }) => status)).toEqual(statuses);
    expect(runs.flatMap(({ error }) => error?.code ?? [])).toEqual([code]);
  });

  it("keeps a place through a wait, unless it is released, and then queues for it again", async () => {
    const keeping = job({ concurrency: { key: "'kept'", limit: 1 } }, [gate("ask")]);
    await t.api.run({ manifest: keeping });
    expect((await show(await submit(keeping))).status).toBe("queued");

    const held = holdCalls(t);
    const steps = [gate("ask", { when: "name == 'waits'" }), say("work", { prompt: "{{ name }}" })];
    const manifest = job({ concurrency: { limit: 1, releaseWhileWaiting: true } }, steps);
    const waiting = await t.api.run({ manifest, variables: { name: "waits" } });
    const passing = await submit(manifest, { name: "passes" });
    await until(() => held.now === 1);
    await t.api.decide(waiting, { approved: true });
    expect((await show(waiting.runId)).status).toBe("queued");
    held.open();
    await ends([waiting.runId, passing]);
    expect([prompts(), held.most]).toEqual([["passes", "waits"], 1]);
  });

  it("lets a sub-run use its ancestor's place, and its tenant's", async () => {
    await t.admin.ok("PATCH", `/v1/tenants/${t.api.id}`, { limits: { concurrentRuns: 1 } });
    const limit = { concurrency: { limit: 1 } };
    const manifest = job(limit, [{ id: "sub", type: "sub-run", manifest: job(limit, [say("inner")]) }]);
    expect((await t.api.run({ manifest })).output).toBe("echo(inner)");
  });

  it("spaces starts by its throttle", async () => {
    const runIds = await atOnce(3, () => submit(job({ throttle: { limit: 2, per: "2s" } }, [gate("ask")])));
    const times = (await ends(runIds)).map(({ approvals }) => Date.parse(approvals[0].requestedAt)).sort();
    expect(times[2] - times[0]).toBeGreaterThanOrEqual(2000);
  });

  it("runs only the last of a debounced burst", async () => {
    const manifest = job({ debounce: { key: "customer", period: "4s" } });
    const runIds = [await submit(manifest, { name: "old" }), await submit(manifest, { name: "new" })];
    expect(await show(runIds[1])).toMatchObject({ status: "queued", waits: [{ queue: "debounce" }] });
    expect(await ends(runIds)).toMatchObject([
      { status: "cancelled", error: { code: "FLOW_DEBOUNCED", details: { runId: runIds[1] } }, chargedMicroUsd: 0 },
      { output: "echo(new)" },
    ]);
  });

  it.each([
    [{ concurrency: { limit: 0 } }, "flow.concurrency.limit"],
    [{ concurrency: { key: "custmer", limit: 1 } }, 'Did you mean "customer"'],
    [{ throttle: { key: "customer.id", limit: 1, per: "1m" } }, "customer.id gives nothing"],
    [{ debounce: { period: 0 } }, "longer than zero"],
    [{ priority: "customer" }, "makes a number"],
  ])("refuses %j, and stores nothing", async (flow, cause) => {
    const { status, body } = await t.api.call("POST", "/v1/runs", { manifest: job(flow) });
    expect([status, body.error.message]).toEqual([400, expect.stringContaining(cause)]);
    expect((await t.api.get("/v1/runs")).runs).toEqual([]);
  });

  it("holds a tenant to its runs at once, and lets those that wait go when the limit is removed", async () => {
    const held = holdCalls(t);
    const limit = (concurrentRuns: number | null) =>
      t.admin.ok("PATCH", `/v1/tenants/${t.api.id}`, { limits: { concurrentRuns } });
    expect((await limit(1)).limits).toEqual({ concurrentRuns: 1 });
    await t.api.run({ manifest: manifestOf([gate("ask")]) });
    const runIds = await atOnce(3, () => submit(manifestOf([say("work")])));
    await until(() => held.now === 1);
    expect(await queues()).toMatchObject([{ kind: "tenant", length: 2 }]);
    await limit(null);
    await until(() => held.now === 3);
    held.open();
    await ends(runIds);
  });

  it("waits out a rate limit past three tries, and stays running meanwhile", async () => {
    t.model.rule = (call) => (t.model.calls.length > 3 ? echoRule(call) : { status: 429 });
    const runId = await submit(manifestOf([say("work")]));
    const waiting = await until(async () => {
      const run = await show(runId);
      return run.waits.length > 0 && run;
    });
    expect(waiting).toMatchObject({
      status: "running",
      waits: [{ kind: "provider", provider: "mock", reason: "rate_limited", stepId: "work" }],
    });
    expect(await t.api.settled(runId)).toMatchObject({ output: "echo(work)", usage: { steps: 1 } });
  });

  it("calls with a tenant's own key, which nothing shows, and with the host's for everyone else", async () => {
    const apiKey = "sk-the-tenants-own-key";
    await t.api.ok("PUT", "/v1/provider-keys/mock", { apiKey });
    t.model.rule = () => ({ status: 400, error: { message: `Not with ${apiKey}` } });
    const failed = await t.api.run({ manifest: manifestOf([say("own")]) });
    const shown = [failed, await t.api.events(failed.runId), await t.api.get("/v1/provider-keys")];
    expect(shown[2].providerKeys).toMatchObject([{ provider: "mock" }]);
    expect(JSON.stringify([shown, await t.admin.get(`/v1/tenants/${t.api.id}`)])).not.toContain(apiKey);
    t.model.rule = echoRule;
    await (await t.admin.newTenant()).run({ manifest: manifestOf([say("other")]) });
    await t.api.ok("DELETE", "/v1/provider-keys/mock");
    await t.api.resume(failed.runId);
    const keys = t.model.calls.map(({ headers }) => headers.authorization.slice("Bearer ".length));
    expect(keys).toEqual([apiKey, "model-key-for-tests", "model-key-for-tests"]);
    expect((await t.api.call("PUT", "/v1/provider-keys/echo", { apiKey })).body.error.code).toBe(
      "PROVIDER_KEY_UNSUPPORTED",
    );
  });
});
