import { afterEach, expect, it } from "vitest";
import type { Redeployable } from "../support/backend.ts";
import { askDesk, gate, manifestOf, proposes, say, use } from "../support/manifests.ts";
import { atOnce, until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

const NEXT = { module: "./next.ts" };

export const redeployed = suite<Redeployable>("a new deployment", (t) => {
  afterEach(() => t.redeploy({}));

  it("charges a run at the price in force when it began", async () => {
    const waiting = await t.api.run({ manifest: manifestOf([gate("ask"), say("after")]) });
    await t.redeploy({ pricing: { stepMicroUsd: 7 } });
    await t.api.decide(waiting, { approved: true });
    expect((await t.api.settled(waiting.runId)).chargedMicroUsd).toBe(100);
    await t.api.run({ manifest: manifestOf([say("new")]) });
    expect((await t.api.get("/v1/usage")).chargedMicroUsd).toBe(107);
  });

  it("answers 429 with Retry-After past a tenant's rate, and leaves other tenants alone", async () => {
    await t.redeploy({ limits: { submissionsPerSecond: 1 } });
    const request = { manifest: manifestOf([]) };
    const answers = await atOnce(20, () => t.api.call("POST", "/v1/runs", request));
    expect(answers.find(({ status }) => status === 429)?.headers.get("retry-after")).toBe("1");
    expect((await t.api.get("/v1/runs")).runs).toHaveLength(answers.filter(({ status }) => status === 202).length);
    await (await t.admin.newTenant()).submit(request);
  });

  it("keeps callbacks and webhook steps from a loopback address that egress.allow does not name", async () => {
    const manifest = manifestOf([gate("ask"), { id: "call", type: "webhook", url: t.web.url, retries: 2 }]);
    const request = { manifest, callback: { url: t.web.url, events: ["run.failed"] } };
    const waiting = await t.api.run(request);
    await t.redeploy({ egress: {} });
    expect(await t.api.call("POST", "/v1/runs", request)).toMatchObject({
      status: 400,
      body: { error: { message: expect.stringMatching(/^callback.url: .*egress.allow/) } },
    });
    await t.api.decide(waiting, { approved: true });
    const run = await t.api.settled(waiting.runId);
    const attempt = await until(async () => (await t.api.get(`/v1/runs/${run.runId}/callbacks`)).attempts[0]);
    expect([run.error.code, attempt.error.code, t.web.requests]).toEqual(["EGRESS_REFUSED", "EGRESS_REFUSED", []]);
  });

  it("logs a delivery that is refused because the trigger's secret is not set", async () => {
    await t.redeploy({ triggers: { issue: { source: "github", secret: { env: "UNSET_SECRET" }, agent: "triage" } } });
    expect((await t.admin.call("POST", "/v1/hooks/issue", {})).body.error.code).toBe("SECRET_MISSING");
    expect((await t.admin.get("/v1/triggers/issue/deliveries")).deliveries).toMatchObject([
      { outcome: "failed", reason: expect.stringContaining("UNSET_SECRET") },
    ]);
  });

  it("does not run an approved call that a newer policy denies, though a mask rule matched it too", async () => {
    t.model.rule = proposes(use("refund", { order: "A", amount: 40, card: "visa" }));
    const run = await t.api.run(askDesk());
    await t.redeploy({ policy: [{ tool: "refund", effect: "deny", reason: "Refunds are frozen" }] });
    await t.api.decide(run, { approved: true });
    expect(JSON.stringify(await t.api.settled(run.runId))).toContain("Refunds are frozen");
    expect(t.web.requests).toEqual([]);
  });

  async function answerOf(name: string, input: object) {
    await t.redeploy(NEXT);
    t.model.rule = proposes(use(name, input));
    return (await t.api.run({ manifest: manifestOf([say("ask", { tools: [name] })]) })).output;
  }

  it("gives a tool the dates and big integers that its schema makes, under a mask rule that hides nothing", async () => {
    expect(await answerOf("convert", { day: "2026-01-01", cents: "5" })).toBe("2026 6");
  });

  it("tells the model the message of a plain object that a tool throws", async () => {
    expect(await answerOf("reject", {})).toContain("The tool failed: No such row");
  });

  it("names a tool that was removed while its call waited, and tells the model on a resume that it did not run", async () => {
    t.model.rule = proposes(use("refund", { order: "A", amount: 40 }));
    const run = await t.api.run(askDesk());
    await t.redeploy(NEXT);
    await t.api.decide(run, { approved: true });
    const failed = await t.api.settled(run.runId);
    expect(failed).toMatchObject({ status: "failed", error: { message: expect.stringContaining("refund") } });
    await t.redeploy({});
    const told = expect.stringContaining("refund");
    expect(await t.api.resume(run.runId)).toMatchObject({ status: "completed", output: told });
    expect(t.web.requests).toEqual([]);
  });
});
