import { afterAll, expect, it } from "vitest";
import type { Redeployable } from "../support/backend.ts";
import { gate, manifestOf, say, sayEach } from "../support/manifests.ts";
import { atOnce, until } from "../support/waiting.ts";
import { holdCalls } from "./flow.ts";
import { suite } from "./suite.ts";

const MOCK = { driver: "openai-compatible", baseURL: { env: "MODEL_URL" }, apiKey: { env: "MODEL_KEY" } } as const;

/** A call of 10 tokens in and 5 out costs 1,000 micro-dollars. */
const models = { "mock/small": { inputUsdPerMillion: 100, outputUsdPerMillion: 0 } };
const priced = (steps: object[]) => ({ manifest: manifestOf(steps, { model: "mock/small" }) });

export const hostLimits = suite<Redeployable>("a host's limits and prices", (t) => {
  afterAll(() => t.redeploy({}));

  it("share a provider's calls among tenants in turn, and refuse a submit past the queue's length", async () => {
    const limits = { concurrency: 1, tokensPerMinute: 100_000 };
    await t.redeploy({ providers: { mock: { ...MOCK, limits } }, limits: { queueLength: 4 } });
    const held = holdCalls(t);
    const burst = await atOnce(5, () => t.api.submit({ manifest: manifestOf([say("burst")]) }));
    const lengthOf = async (api) => (await api.get("/v1/queues")).queues[0]?.length;
    await until(async () => (await lengthOf(t.api)) === 4);
    const other = await t.admin.newTenant();
    const late = await other.submit({ manifest: manifestOf([say("late")]) });
    await until(() => lengthOf(other));
    expect((await other.get(`/v1/runs/${late}`)).waits).toMatchObject([{ kind: "provider", reason: "limit" }]);
    held.open();
    await Promise.all([other.settled(late), ...burst.map((runId) => t.api.settled(runId))]);
    expect(held.most).toBe(1);
    expect(t.model.calls.findIndex(({ prompt }) => prompt === "late")).toBeLessThan(4);
    const types = (await other.events(late)).map(({ type }) => type);
    expect(types.filter((type) => /^model\.(started|retry)/.test(type))).toEqual(["model.started"]);

    const request = { manifest: manifestOf([gate("ask")], { flow: { concurrency: { limit: 1 } } }) };
    for (let n = 0; n < 5; n++) await other.submit(request);
    const { status, headers, body } = await other.call("POST", "/v1/runs", request);
    expect([status, body.error.code, headers.get("retry-after")]).toEqual([429, "QUEUE_FULL", "5"]);
  });

  it("charge for model cost on the host's key alone, against credit too, and stop at the month's limit", async () => {
    await t.redeploy({ pricing: { stepMicroUsd: 100, modelMultiplier: 1.5, models } });
    expect((await t.api.run(priced([say("a")]))).chargedMicroUsd).toBe(1600);
    const unpriced = await t.api.call("POST", "/v1/runs", {
      manifest: manifestOf([say("a")], { model: "mock/large" }),
    });
    expect(unpriced.body.error.message).toContain("mock/large has no price");

    await t.admin.ok("PATCH", `/v1/tenants/${t.api.id}`, { limits: { monthlyModelCostUsd: 0.003 } });
    const stopped = await t.api.run(priced(sayEach(5)));
    expect(stopped).toMatchObject({ error: { code: "MONTHLY_LIMIT_REACHED" }, usage: { steps: 2 } });
    expect((await t.api.call("POST", "/v1/runs", priced([say("a")]))).status).toBe(402);
    await t.api.ok("PUT", "/v1/provider-keys/mock", { apiKey: "sk-own" });
    expect((await t.api.run(priced([say("a")]))).chargedMicroUsd).toBe(100);
    expect(await t.api.get("/v1/usage")).toMatchObject({ chargedMicroUsd: 4900, monthModelCostMicroUsd: 3000 });

    const prepaid = await t.admin.newTenant({ creditMicroUsd: 3000 });
    const starved = await prepaid.run(priced(sayEach(5)));
    expect(starved).toMatchObject({ stopReason: "credit_exhausted", usage: { steps: 2 } });
    expect(await prepaid.get("/v1/usage")).toMatchObject({ balanceMicroUsd: -200, reservedMicroUsd: 0 });
    await t.admin.ok("POST", `/v1/tenants/${prepaid.id}/credits`, { microUsd: 7000 });
    expect((await prepaid.settled(starved.runId)).status).toBe("completed");
    expect((await prepaid.get("/v1/usage")).balanceMicroUsd).toBe(2000);
  });
});
