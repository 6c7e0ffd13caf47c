import { once } from "node:events";
import net, { type AddressInfo } from "node:net";
import { expect, it } from "vitest";
import { askDesk, declare, forEach, manifestOf, proposes, say, use } from "../support/manifests.ts";
import type { Rule } from "../support/model.ts";
import { barrier, never, until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

const mail = use("mail", { to: "ana" });

/** A model that asks for one call twice, and then answers with both results. */
const insists =
  (call: typeof mail): Rule =>
  ({ toolResults }) =>
    toolResults.length < 2 ? { tools: [call] } : { text: toolResults.join("\n") };

export const doubts = suite("calls in doubt", (t) => {
  const post = (more: object = {}) => ({
    id: "pay",
    type: "webhook",
    url: `${t.web.url}/pay`,
    body: { n: 1 },
    ...more,
  });
  const resume = (runId: string, body: object, headers?: Record<string, string>) =>
    t.api.call("POST", `/v1/runs/${runId}/resume`, body, headers);

  it("refuse an answer that was meant for an earlier stop, though it is the same as the one that was given", async () => {
    t.web.rule = () => ({ drop: true });
    const { runId, attempt, error } = await t.api.run({ manifest: manifestOf([post()]) });
    const again = { callId: error.details.callId, retry: true, ifAttempt: attempt };
    expect((await t.api.resume(runId, again)).stopReason).toBe("outcome_unknown");
    expect([(await resume(runId, again)).body.error?.code, t.web.requests.length]).toEqual(["RUN_CHANGED", 2]);
  });

  it.each([
    ["times out", use("wire"), undefined],
    ["loses its reply", mail, { drop: true }],
    ["meets a gateway's error", mail, { status: 504 }],
  ])("stop the run when a tool %s, and go on with what an operator says", async (_, call, answer) => {
    t.model.rule = proposes(call);
    t.web.rule = () => answer;
    const { runId, stopReason, error, callsInDoubt } = await t.api.run(askDesk());
    const details = { toolName: call.name, input: call.input, stepId: "answer", runId };
    expect([stopReason, error.details, callsInDoubt]).toMatchObject(["outcome_unknown", details, [details]]);
    expect((await resume(runId, {})).body.error.code).toBe("OUTCOME_REQUIRED");

    const { callId } = error.details;
    const done = await t.api.resume(runId, { callId, outcome: { output: "sent" }, decidedBy: "support" });
    expect([done.output, done.callsInDoubt, t.web.requests.length]).toEqual(["sent", [], answer ? 1 : 0]);
    const resolved = (await t.api.events(runId)).filter(({ type }) => type === "call.resolved");
    const { keyId } = await t.api.get("/v1/me");
    expect(resolved).toMatchObject([{ data: { callId, answer: "output", decidedBy: "support", keyId } }]);
  });

  it.each([
    ["an irreversible tool that throws", mail, 500, 1],
    ["one that says it did not act", mail, 429, 2],
    ["an idempotent tool that throws", use("reserve", { order: "A" }), 500, 2],
  ])("let a model call %s (%j, %i) %i times", async (_, call, status, times) => {
    t.model.rule = insists(call);
    t.web.rule = () => ({ status });
    const { output } = await t.api.run(askDesk());
    expect([t.web.requests.length, output.includes("was not run")]).toEqual([times, times === 1]);
  });

  it("refuse a call that threw in a later step and in a sub-run too, but not with other arguments", async () => {
    t.model.rule = (call, response) => proposes(use("mail", { to: call.prompt }))(call, response);
    t.web.rule = () => ({ status: 500 });
    const send = (id: string, prompt: string) => say(id, { prompt, tools: ["mail"] });
    const sub = { id: "sub", type: "sub-run", manifest: manifestOf([send("c", "ana")]) };
    await t.api.run({ manifest: manifestOf([send("a", "ana"), send("b", "ana"), sub, send("d", "bo")]) });
    expect(t.web.requests.map(({ body }) => body.input.to)).toEqual(["ana", "bo"]);
  });

  it.each([
    ["times out", never],
    ["loses its reply", () => ({ drop: true })],
    ["gets a 502", () => ({ status: 502 })],
    ["is sent to another page", () => ({ status: 303 })],
  ])("stop the run when a plain POST %s, whatever onError says", async (_, rule) => {
    t.web.rule = rule;
    const step = post({ timeoutMs: 500, policies: { onError: "continue" } });
    const { runId, stopReason, error } = await t.api.run({ manifest: manifestOf([step]) });
    const idempotencyKey = t.web.requests[0]?.headers["idempotency-key"];
    expect([stopReason, error.details]).toMatchObject([
      "outcome_unknown",
      { idempotencyKey, input: { method: "POST", url: step.url, body: '{"n":1}' } },
    ]);
    const done = await t.api.resume(runId, { callId: error.details.callId, outcome: { output: { id: 7 } } });
    expect([done.output, t.web.requests.length]).toEqual([{ id: 7 }, 1]);
  });

  it.each([
    [{ method: "PUT" }, 502, 1],
    [{ idempotencyKey: "k" }, 502, 1],
    [{ retries: 1 }, 502, 2],
    [{ effect: "irreversible", retries: 1 }, 503, 2],
    [{ effect: "irreversible", retries: 1 }, 500, 1],
  ])("leave out a step with %j that gets a %i, and is sent %i times", async (fields, status, times) => {
    t.web.rule = () => ({ status });
    const { error } = await t.api.run({ manifest: manifestOf([post(fields)]) });
    expect([error.code, t.web.requests.length]).toEqual(["WEBHOOK_FAILED", times]);
  });

  it("leave out a POST that never connected", async () => {
    const server = net.createServer().listen(0, "127.0.0.1");
    await once(server, "listening");
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
    await once(server.close(), "close");
    expect((await t.api.run({ manifest: manifestOf([post({ url })]) })).error.code).toBe("NETWORK_ERROR");
  });

  it("take one answer each, so that a repeated retry does not pay again", async () => {
    t.web.rule = () => ({ drop: true });
    const { runId, error } = await t.api.run({ manifest: manifestOf([post()]) });
    const retry = { callId: error.details.callId, retry: true };
    const again = await t.api.resume(runId, retry);
    expect(again.error.details.callId).not.toBe(retry.callId);
    expect((await t.api.resume(runId, retry)).error).toEqual(again.error);
    const refusals = [
      await resume(runId, { callId: retry.callId, outcome: { output: 1 } }),
      await resume(runId, { callId: "call_9_0@other", retry: true }),
    ];
    expect(refusals.map(({ body }) => body.error.code)).toEqual(["CALL_SETTLED", "NO_UNKNOWN_OUTCOME"]);
    expect(t.web.requests).toHaveLength(2);
  });

  it("refuse an answer with no callId that may be a repeat, and know one with a key", async () => {
    t.web.rule = () => ({ drop: true });
    const { runId } = await t.api.run({ manifest: manifestOf([post()]) });
    await t.api.resume(runId, { retry: true });
    expect((await resume(runId, { retry: true })).body.error.code).toBe("CALL_ID_REQUIRED");
    for (const _ of [1, 2]) {
      expect((await resume(runId, { retry: true }, { "idempotency-key": "third" })).status).toBeLessThan(300);
      await t.api.settled(runId);
    }
    expect(t.web.requests).toHaveLength(3);
  });

  const payEach = (inSubRun: boolean) => {
    const pay = post({ body: { order: "{{ item }}" } });
    const sub = { id: "sub", type: "sub-run", manifest: manifestOf([pay], declare({ item: "" })) };
    return manifestOf([forEach("orders", [inSubRun ? sub : pay], { concurrency: 2 })], declare({ orders: ["A", "B"] }));
  };
  const orderOf = ({ input }: any) => JSON.parse(input.body).order;

  it.each([false, true])("are all listed, and settled in any order (in sub-runs: %s)", async (inSubRun) => {
    const both = barrier(2);
    t.web.rule = () => both().then(() => ({ drop: true }));
    const { runId, callsInDoubt } = await t.api.run({ manifest: payEach(inSubRun) });
    expect(callsInDoubt.map(orderOf).sort()).toEqual(["A", "B"]);
    for (const call of callsInDoubt.toReversed()) {
      const outcome = { output: `paid ${orderOf(call)}` };
      await t.api.ok("POST", `/v1/runs/${runId}/resume`, { callId: call.callId, outcome });
    }
    const run = await t.api.settled(runId);
    expect([run.output, t.web.requests.length]).toEqual([["paid A", "paid B"], 2]);
  });

  it.each([false, true])("include those that a cancel cuts off (in sub-runs: %s)", async (inSubRun) => {
    t.web.rule = never;
    const runId = await t.api.submit({ manifest: payEach(inSubRun) });
    await until(() => t.web.requests.length === 2);
    await t.api.ok("POST", `/v1/runs/${runId}/cancel`);
    const listed = await until(async () => {
      const { callsInDoubt } = await t.api.get(`/v1/runs/${runId}`);
      return callsInDoubt.length === 2 && callsInDoubt;
    });
    expect(listed.map((call: any) => `${orderOf(call)} ${call.abandoned}`).sort()).toEqual(["A true", "B true"]);
  });
});
