// A run in each kind of wait, for a release's store, and what takes each further.
import { expect, vi } from "vitest";
import { defineAgent } from "../../packages/sdk/index.ts";
import type { Client } from "../support/client.ts";
import { gate, manifestOf, say, sayEach, sleep, waitFor } from "../support/manifests.ts";

export const patient = defineAgent({
  id: "patient",
  async run({ step }) {
    const before = await step.run("before", () => "stored");
    await step.wait("go", { signal: "go" });
    return before;
  },
});

export const LIMITED = { providers: { limited: { limits: { requestsPerMinute: 1 } } } };

const job = (steps: object[], more = {}) => ({ manifest: manifestOf(steps, { model: "echo/echo", ...more }) });
const oneAtATime = { id: "single", flow: { concurrency: { limit: 1 } } };

/** By run id: its request, and its stop reason or the kind of its wait. */
const RUNS: Record<string, [object, string]> = {
  approval: [job([gate("ask"), say("a")]), "awaiting_approval"],
  sleep: [job([sleep("1d"), say("a")]), "sleeping"],
  signal: [job([waitFor("go"), say("a")], oneAtATime), "awaiting_signal"],
  queue: [job([say("a")], oneAtATime), "queue"],
  debounce: [job([say("a")], { id: "calm", flow: { debounce: { period: "1d" } } }), "queue"],
  provider: [job(sayEach(2), { model: "limited/limited" }), "provider"],
  budget: [{ ...job(sayEach(2)), budget: { maxTotalTokens: 1 } }, "budget_exhausted"],
  function: [{ agent: { ref: "patient" } }, "awaiting_signal"],
  credit: [job(sayEach(2)), "credit_exhausted"],
};

export type Waiting = { keys: Record<"depot" | "poor", string>; views: Record<string, object> };
type As = (key: string) => Client;

const ownerOf = (as: As, { keys }: Pick<Waiting, "keys">, runId: string) =>
  as(runId === "credit" ? keys.poor : keys.depot);

export async function beginWaits(as: As): Promise<Waiting> {
  const keyOf = async (tenant: object) => (await as("admin").ok("POST", "/v1/tenants", tenant)).apiKey;
  const keys = { depot: await keyOf({ id: "depot" }), poor: await keyOf({ id: "poor", creditMicroUsd: 100 }) };
  const views = {};
  for (const [runId, [request, state]] of Object.entries(RUNS)) {
    const owner = ownerOf(as, { keys }, runId);
    await owner.submit({ ...request, runId });
    views[runId] = await vi.waitFor(async () => {
      const { stopReason, waits, approvals, usage } = await owner.get(`/v1/runs/${runId}`);
      expect(stopReason ?? waits[0]?.kind, runId).toBe(state);
      return { stopReason, waits: waits.map(({ kind, stepId }) => ({ kind, stepId })), approvals, usage };
    }, 10_000);
  }
  await as(keys.depot).ok("PUT", "/v1/schedules/daily", { cron: "0 9 * * *", agent: "patient" });
  return JSON.parse(JSON.stringify({ keys, views }));
}

export async function expectWaiting(as: As, waiting: Waiting) {
  for (const [runId, view] of Object.entries(waiting.views))
    expect(await ownerOf(as, waiting, runId).get(`/v1/runs/${runId}`), runId).toMatchObject(view);
}

/** `as` is of an engine whose clock is over a day later. */
export async function endWaits(as: As, waiting: Waiting) {
  const depot = as(waiting.keys.depot);
  await depot.decide(await depot.get("/v1/runs/approval"), { approved: true });
  await depot.ok("POST", "/v1/signals", { name: "go" });
  await depot.ok("POST", "/v1/runs/budget/resume", { budget: { maxTotalTokens: 1000 } });
  await as("admin").ok("POST", "/v1/tenants/poor/credits", { microUsd: 100 });
  const steps = { provider: 2, budget: 2, credit: 2 };
  for (const runId of Object.keys(waiting.views)) {
    const ended = { status: "completed", usage: { steps: steps[runId] ?? 1 } };
    const view = () => ownerOf(as, waiting, runId).get(`/v1/runs/${runId}`);
    await expect.poll(view, { timeout: 20_000, message: runId }).toMatchObject(ended);
  }
  await expect
    .poll(async () => (await depot.get("/v1/schedules/daily")).last?.outcome, { timeout: 20_000 })
    .toBeDefined();
}
