import { expect, it } from "vitest";
import { SECRETS } from "../support/backend.ts";
import { declare, forEach, gate, manifestOf, QUICK_RETRIES, say, sayEach } from "../support/manifests.ts";
import { echoRule } from "../support/model.ts";
import { atOnce, latch, never, until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

export const runs = suite("runs", (t) => {
  const prompts = () => t.model.calls.map(({ prompt }) => prompt);
  const hello = { manifest: manifestOf([say("hello")]) };

  it("completes 20 steps with one model call each, and gives the full result", async () => {
    const run = await t.api.run({ manifest: manifestOf(sayEach(20)) });
    expect(run).toMatchObject({
      status: "completed",
      stopReason: "completed",
      output: "echo(s20)",
      usage: { steps: 20, inputTokens: 200, outputTokens: 100, totalTokens: 300 },
      approvals: [],
    });
    expect(prompts()).toEqual(sayEach(20).map(({ id }) => id));
    const { stepResults } = await t.api.get(`/v1/runs/${run.runId}/result`);
    expect(stepResults.map(({ output }: any) => output)).toEqual(prompts().map((prompt) => `echo(${prompt})`));
  });

  it("shows what a run was given, though a step has overwritten it, and each iteration's item and result", async () => {
    const steps = [forEach("Rows", [say("a", { prompt: "{{ item }}" })]), say("b", { outputVariable: "Rows" })];
    const manifest = manifestOf(steps, declare({ Rows: [], unused: 1 }));
    const { runId } = await t.api.run({ manifest, variables: { Rows: ["x"] } });
    expect(await t.api.get(`/v1/runs/${runId}/input`)).toEqual({ variables: { Rows: ["x"] } });
    const iterations = (await t.api.events(runId)).filter(({ type }) => type.startsWith("loop.iteration."));
    expect(iterations.map(({ data }) => data.item ?? data.output)).toEqual(["x", "echo(x)"]);
  });

  it("shows a turn's session, and its message unless a plugin may have changed that", async () => {
    const session = { appName: "shop", userId: "u", sessionId: "s" };
    await t.admin.ok("POST", "/v1/sessions", { ...session, sessionId: t.api.id });
    const newMessage = { role: "user", parts: [{ text: "Hello" }] };
    async function inputWith(plugins?: string[]) {
      const turn = { agent: { ref: "desk" }, newMessage, plugins };
      const { runId } = await t.admin.ok("POST", `/v1/sessions/shop/u/${t.api.id}/turns`, turn);
      await t.admin.settled(runId);
      return t.admin.get(`/v1/runs/${runId}/input`);
    }
    expect(await inputWith()).toMatchObject({ session: { ...session, sessionId: t.api.id }, newMessage });
    expect(JSON.stringify(await inputWith(["stamp"]))).not.toContain("Hello");
  });

  it("passes an output over 1 MB to the next step, and shows it by its URL", async () => {
    const large = "長い".repeat(200_000);
    t.model.rule = () => ({ text: large });
    const run = await t.api.run({
      manifest: manifestOf([say("write", { outputVariable: "text" }), say("read", { prompt: "{{ text }}" })]),
    });
    expect(prompts()[1] === large).toBe(true);
    expect(JSON.stringify(run).length).toBeLessThan(2000);
    expect((await t.api.get(run.outputUrl)) === large).toBe(true);
    expect((await t.api.get(`/v1/runs/${run.runId}/result`)).output === large).toBe(true);
  });

  it("makes one run of submissions that share an idempotency key, and refuses the key for another body", async () => {
    const headers = { "idempotency-key": "order 17" };
    const answers = await atOnce(5, () => t.api.call("POST", "/v1/runs", hello, headers));
    const { runId } = answers[0]!.body;
    expect(answers.map(({ status, body }) => [status, body.runId])).toEqual(Array(5).fill([202, runId]));
    await t.api.settled(runId);
    expect(prompts()).toEqual(["hello"]);
    expect((await t.api.call("POST", "/v1/runs", { ...hello, stream: true }, headers)).status).toBe(409);
  });

  it.each([
    ["a body that is not JSON", "{", /JSON/],
    ["no manifest and no agent", {}, /manifest.*agent/],
    ["a misspelt field", { manifest: manifestOf([say("a", { promt: "x" })]) }, /steps\[0\].*promt.*prompt/s],
    ["an unknown agent", { agent: { ref: "triag" } }, /triag.*triage/],
    ["a missing variable", { agent: { ref: "triage" } }, /"title" is required/],
    ["an unknown provider", { manifest: manifestOf([say("a", { model: { provider: "nope", model: "m" } })]) }, /nope/],
    ["an unknown profile", { manifest: manifestOf([say("a", { model: { ref: "slow" } })]) }, /slow/],
    ["an unknown tool", { manifest: manifestOf([say("a", { tools: ["lokup"] })]) }, /lokup.*lookup/],
    ["an unknown connection", { manifest: manifestOf([say("a")], { connections: [{ ref: "crm" }] }) }, /crm/],
    ["an unknown sub-run", { manifest: manifestOf([{ id: "a", type: "sub-run", manifestRef: "gone" }]) }, /gone/],
    ["a broken condition", { manifest: manifestOf([say("a", { when: "1 +" })]) }, /steps\[0\]\.when/],
    ["provider settings", { ...hello, configuration: { providers: {} } }, /configuration/],
    ["workspaces", { manifest: manifestOf([], { workspaces: [{ ref: "w" }] }) }, /workspaces/],
    [
      "a language that is off",
      { manifest: manifestOf([{ id: "a", type: "code", language: "python", code: "1" }]) },
      /code\.languages/,
    ],
  ])("refuses %s before a run exists", async (_, request, cause) => {
    const { status, body } = await t.api.call("POST", "/v1/runs", request);
    expect([status, body.error?.message]).toEqual([400, expect.stringMatching(cause)]);
    expect((await t.api.get("/v1/runs")).runs).toEqual([]);
  });

  it("refuses a request over 4 MB", async () => {
    const manifest = manifestOf([say("a")], declare({ text: "x".repeat(4 * 1024 * 1024) }));
    expect((await t.api.call("POST", "/v1/runs", { manifest })).status).toBe(413);
  });

  it("lists runs newest first, by page, status and agent", async () => {
    const triaged = await t.api.run({ agent: { ref: "triage" }, variables: [{ key: "title", value: "Crash" }] });
    const waiting = await t.api.run({ manifest: manifestOf([gate("ask")]) });
    const last = await t.api.run(hello);
    const ids = async (query: string) => (await t.api.get(`/v1/runs?${query}`)).runs.map(({ runId }: any) => runId);
    const { next } = await t.api.get("/v1/runs?limit=2");
    expect(await ids("limit=2")).toEqual([last.runId, waiting.runId]);
    expect(await ids(`limit=2&after=${encodeURIComponent(next)}`)).toEqual([triaged.runId]);
    expect(await ids("status=suspended")).toEqual([waiting.runId]);
    expect(await ids("agent=triage")).toEqual([triaged.runId]);
  });

  it("retries a provider's passing faults for free", async () => {
    const faults = [{ status: 500 }, { status: 429, headers: { "retry-after": "1" } }];
    t.model.rule = (call) => faults.shift() ?? echoRule(call);
    const run = await t.api.run({ manifest: manifestOf([say("hello")], QUICK_RETRIES) });
    expect(run).toMatchObject({ output: "echo(hello)", usage: { steps: 1 } });
    const retries = (await t.api.events(run.runId)).filter(({ type }) => type === "model.retry");
    expect(retries.map(({ data }) => data.delayMs)).toEqual([0, 1000]);
  });

  it("resumes a failed run from its failed step, and neither reruns nor rebills the rest", async () => {
    const refusal = { status: 401, error: { message: `Bad key ${SECRETS.MODEL_KEY}` } };
    t.model.rule = (call) => (call.prompt === "s3" ? refusal : echoRule(call));
    const failed = await t.api.run({ manifest: manifestOf(sayEach(4)) });
    expect(failed).toMatchObject({ status: "failed", stopReason: "error", usage: { steps: 2 } });
    expect(JSON.stringify([failed, await t.api.events(failed.runId)])).not.toContain(SECRETS.MODEL_KEY);
    t.model.rule = echoRule;
    expect(await t.api.resume(failed.runId)).toMatchObject({ output: "echo(s4)", usage: { steps: 4 } });
    expect(prompts()).toEqual(["s1", "s2", "s3", "s3", "s4"]);
    expect((await t.api.call("POST", `/v1/runs/${failed.runId}/resume`, {})).status).toBe(409);
  });

  it("goes on past a failed step under onError: continue", async () => {
    t.model.rule = (call) => (call.prompt === "risky" ? { status: 400 } : echoRule(call));
    const risky = say("risky", { outputVariable: "result", policies: { onError: "continue" } });
    const run = await t.api.run({ manifest: manifestOf([risky, say("next", { when: "result.error.code" })]) });
    expect(run).toMatchObject({ status: "completed", output: "echo(next)" });
  });

  it("turns to the fallback model once retries run out", async () => {
    t.model.rule = (call) => (call.body.model === "echo" ? { status: 503 } : echoRule(call));
    const run = await t.api.run({
      manifest: manifestOf([say("hello")], { ...QUICK_RETRIES, fallbackModel: { ref: "fast" } }),
    });
    expect(run).toMatchObject({ output: "echo(hello)", usage: { steps: 1 } });
    expect(t.model.calls.map(({ body }) => body.model)).toEqual(["echo", "echo", "echo", "small"]);
  });

  it("aborts the model's request on a cancel, and bills no further step", async () => {
    t.model.rule = (call) => (call.prompt === "s2" ? { text: "Once upon", hold: never() } : echoRule(call));
    const runId = await t.api.submit({ manifest: manifestOf(sayEach(3)), stream: true });
    const call = await until(() => t.model.calls[1]);
    await t.api.ok("POST", `/v1/runs/${runId}/cancel`);
    await call.closed;
    expect(await t.api.settled(runId)).toMatchObject({ status: "cancelled", usage: { steps: 1 } });
    expect((await t.api.events(runId)).at(-1).type).toBe("run.cancelled");
    expect(prompts()).toEqual(["s1", "s2"]);
  });

  it("submits and waits in one request, and stores nothing when the wait is not a number", async () => {
    expect((await t.api.call("POST", "/v1/runs?wait=soon", hello)).body.error.message).toContain("wait");
    const { status, body } = await t.api.call("POST", "/v1/runs?wait=30", hello);
    expect([status, body.status, body.usage.steps]).toEqual([202, "completed", 1]);
    expect((await t.api.get("/v1/runs")).runs).toHaveLength(1);
  });

  it("answers a wait with the run as it stands when the time is up, and deletes only a finished run", async () => {
    const { open, opened } = latch();
    t.model.rule = () => ({ text: "done", hold: opened });
    const path = `/v1/runs/${await t.api.submit({ ...hello, runId: "mine" })}`;
    await until(() => t.model.calls.length);
    expect(await t.api.get(`${path}?wait=1`)).toMatchObject({ runId: "mine", status: "running" });
    expect((await t.api.call("DELETE", path)).status).toBe(409);
    open();
    await t.api.settled("mine");
    expect(await t.api.ok("POST", `${path}/cancel`)).toMatchObject({ status: "completed" });
    await t.api.ok("DELETE", path);
    for (const part of ["", "/events", "/result"]) expect((await t.api.call("GET", path + part)).status).toBe(404);
    expect((await t.api.get("/v1/runs")).runs).toEqual([]);
    expect(await t.api.get("/v1/usage")).toMatchObject({ steps: 1, chargedMicroUsd: 100 });
  });
});
