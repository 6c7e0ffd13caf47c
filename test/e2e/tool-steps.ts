import { expect, it } from "vitest";
import { askDesk, call, declare, forEach, gate, manifestOf, proposes, say, use } from "../support/manifests.ts";
import { until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

const runOf = (t, steps, more = {}) => t.api.run({ manifest: manifestOf(steps, more) });

export const toolSteps = suite("tool steps", (t) => {
  const answers = (...statuses) => {
    t.web.rule = () => ({ status: statuses.shift() ?? 200 });
  };
  const keys = () => t.web.at("/tools").map(({ body }) => body.idempotencyKey);

  it("call a tool with no model, keep the types of their values, and cost one step", async () => {
    t.web.rule = ({ body }) => ({ body: { found: body.input } });
    const run = await runOf(
      t,
      [call("lookup", { order: "{{ order.id }}", n: "{{ order.n }}" })],
      declare({ order: { id: "A", n: 2 } }),
    );
    expect(run).toMatchObject({ output: { found: { order: "A", n: 2 } }, usage: { steps: 1 }, chargedMicroUsd: 100 });
    expect(t.model.calls).toEqual([]);
  });

  it("are held to the schema, the policy and the tenant's grants", async () => {
    expect((await runOf(t, [call("lookup", { order: 7 })])).error.code).toBe("TOOL_INPUT_INVALID");
    const denied = await runOf(t, [call("refund", { order: "A", amount: 900 }, { policies: { onError: "continue" } })]);
    expect(denied).toMatchObject({ stopReason: "policy_denied", usage: { steps: 0 } });
    const stranger = await t.admin.newTenant({ tools: ["lookup"] });
    const refused = await stranger.call("POST", "/v1/runs", { manifest: manifestOf([call("mail", { to: "a" })]) });
    expect(refused.body.error.code).toBe("TOOL_NOT_GRANTED");
    const misspelt = await t.api.call("POST", "/v1/runs", { manifest: manifestOf([call("lokup")]) });
    expect(misspelt.body.error.message).toContain('Did you mean "lookup"?');
    expect(t.web.at("/tools")).toEqual([]);
  });

  it("retry a tool under one key, and charge only its last try", async () => {
    answers(500);
    expect(await runOf(t, [call("fetch_rate")])).toMatchObject({ status: "completed", usage: { steps: 1 } });
    expect([keys().length, new Set(keys()).size]).toEqual([2, 1]);
  });

  it("retry an irreversible tool only when it says that it has not acted, and leave the rest to the operator", async () => {
    answers(429, 500);
    const failed = await runOf(t, [call("charge", { order: "A" })]);
    expect([failed.error.code, keys().length]).toEqual(["TOOL_FAILED", 2]);
    const doubted = await t.api.resume(failed.runId);
    expect([doubted.stopReason, keys().length]).toEqual(["outcome_unknown", 2]);
    const done = await t.api.resume(failed.runId, { callId: doubted.error.details.callId, retry: true });
    expect([done.status, keys().length, new Set(keys()).size]).toEqual(["completed", 3, 1]);
  });

  it("keep an approver's correction through a resume, so that a call which may have acted is in doubt", async () => {
    answers(500);
    const run = await runOf(t, [call("refund", { order: "A", amount: 90 })]);
    await t.api.decide(run, { approved: true, input: { order: "A", amount: 40 } });
    expect((await t.api.settled(run.runId)).error.code).toBe("TOOL_FAILED");
    const { error } = await t.api.resume(run.runId);
    expect([error.code, error.details.input.amount, keys().length]).toEqual(["OUTCOME_UNKNOWN", 40, 1]);
  });

  it("fail the run on a fatal error, which no model, retry or onError gets past", async () => {
    answers(403, 403);
    t.model.rule = proposes(use("lookup", { order: "A" }));
    const [asked, stepped] = [
      await t.api.run(askDesk()),
      await runOf(t, [call("fetch_rate", {}, { policies: { onError: "continue" } }), say("after")]),
    ];
    for (const { error } of [asked, stepped])
      expect(error).toMatchObject({ code: "TOOL_FATAL", message: expect.stringContaining("account is closed") });
    expect([t.model.calls.length, keys().length]).toEqual([1, 2]);
    t.model.rule = () => ({ text: "On" });
    expect(await t.api.resume(stepped.runId)).toMatchObject({ status: "completed", output: "On" });
  });

  it("take an approver's arguments once they pass the schema and the policy, and show them to the model", async () => {
    t.model.rule = proposes(use("refund", { order: "A", amount: 100 }));
    const run = await t.api.run(askDesk());
    const correct = (amount) => t.api.decide(run, { approved: true, input: { order: "A", amount, card: "4242" } });
    expect((await correct("forty")).body.error.message).toContain("amount must be number");
    expect((await correct(900)).body.error.message).toContain("denied by policy");
    expect([(await correct(40)).status, (await correct(40)).status, (await correct(41)).status]).toEqual([
      200, 200, 409,
    ]);

    expect((await t.api.settled(run.runId)).status).toBe("completed");
    expect(t.web.at("/tools").map(({ body }) => body.input)).toMatchObject([{ amount: 40 }]);
    expect(JSON.stringify(t.model.calls.at(-1).body.messages)).toMatch(/amount\\":40/);
    expect(JSON.stringify(await t.api.events(run.runId))).not.toContain("4242");
    const plain = await runOf(t, [gate("check")]);
    expect((await t.api.decide(plain, { approved: true, input: {} })).status).toBe(400);
  });
});

export const skippedItems = suite("a loop's bad items", (t) => {
  const rows = declare({ rows: ["a", "bad", "c"] });
  const body = [call("lookup", { order: "{{ item }}" })];
  const breakOnBad = () => {
    t.web.rule = ({ body }) =>
      body.input.order === "bad" ? { status: 500, body: "No such order" } : { body: body.input };
  };

  it.each([1, 3])("are skipped and listed, %i at a time", async (concurrency) => {
    breakOnBad();
    const loop = forEach("rows", body, { onItemError: "skip", errorsVariable: "bad", concurrency });
    const { runId, output } = await runOf(t, [loop], rows);
    expect(output).toEqual([{ order: "a" }, { order: "c" }]);
    expect((await t.api.get(`/v1/runs/${runId}/result`)).variables.bad).toEqual([
      {
        index: 1,
        item: "bad",
        error: { code: "TOOL_FAILED", stepId: "lookup", message: expect.stringContaining("No such order") },
      },
    ]);
  });

  it("are named, with the step and the answer, when they fail the loop", async () => {
    t.model.rule = ({ prompt }) => ({ text: prompt === "bad" ? "I would rather not" : "{}" });
    const { error } = await runOf(
      t,
      [forEach("rows", [say("rate", { prompt: "{{ item }}", outputSchema: { type: "object" } })], {})],
      {
        ...rows,
        policies: { outputRepair: { maxAttempts: 0 } },
      },
    );
    expect(error.message).toMatch(/loop "each", the step "rate" failed at index 1.*I would rather not/);
    expect(error.details).toMatchObject({ stepId: "rate", index: 1 });
  });

  it("never include a call in doubt", async () => {
    const run = await runOf(t, [forEach("rows", [call("wire")], { onItemError: "skip" })], rows);
    expect(run.stopReason).toBe("outcome_unknown");
  });
});

export const detached = suite("a detached sub-run", (t) => {
  it("is a run of its own, which outlives its starter and is billed apart", async () => {
    const later = {
      id: "later",
      type: "sub-run",
      detach: true,
      manifest: manifestOf([gate("hold"), say("{{ who }}")], declare({ who: "" })),
    };
    const starter = await runOf(t, [later], declare({ who: "Ada" }));
    expect(starter).toMatchObject({ status: "completed", usage: { steps: 0 } });
    await until(async () => (await t.api.call("DELETE", `/v1/runs/${starter.runId}`)).status === 204);

    const own = await t.api.settled(starter.output.runId);
    expect([own.parentRunId, own.metadata]).toEqual([undefined, { startedBy: starter.runId }]);
    await t.api.decide(own, { approved: true });
    expect(await t.api.settled(own.runId)).toMatchObject({ output: "echo(Ada)", chargedMicroUsd: 100 });
  });
});
