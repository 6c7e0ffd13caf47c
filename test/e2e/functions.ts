import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, it } from "vitest";
import { PROJECT, type Redeployable } from "../support/backend.ts";
import { manifestOf, proposes, say, use } from "../support/manifests.ts";
import { never, until } from "../support/waiting.ts";
import { type Stage, suite } from "./suite.ts";

export const ofCase = (name: string, data?: unknown, more: object = {}) => ({
  agent: { ref: "cases" },
  variables: { name, data },
  ...more,
});

const posted = ({ web }: Stage) => web.at("/steps/").map(({ path }) => path.slice("/steps/".length));
const keysAt = ({ web }: Stage, name: string) => web.at(`/steps/${name}`).map(({ body }) => body.idempotencyKey);

async function approve({ api }: Stage, run: any) {
  expect((await api.decide(run, { approved: true })).status).toBeLessThan(300);
  return api.settled(run.runId);
}

const stepsOf = async ({ api }: Stage, runId: string) =>
  (await api.get(`/v1/runs/${runId}/steps`)).steps.map(({ stepPath, status }) => `${stepPath} ${status}`);

/** The web answers so at one step, until the test says otherwise. */
function failAt(t: Stage, name: string, answer: object = { status: 402, body: "No funds" }) {
  t.web.rule = ({ path }) => (path === `/steps/${name}` ? answer : undefined);
  return () => {
    t.web.rule = () => undefined;
  };
}

export const functions = suite("an agent that is a function", (t) => {
  it("takes each kind of step, reads no text as a template, and is billed for its calls alone", async () => {
    const text = "{{ name }} {{prompt}}";
    const asking = await t.api.run(ofCase("everything", text));
    expect(asking.approvals).toMatchObject([{ stepId: "check", prompt: text }]);
    const waiting = await approve(t, asking);
    expect(waiting.waits).toEqual([{ kind: "signal", stepId: "paid", signal: "paid", key: text }]);
    await t.api.ok("POST", "/v1/signals", { name: "paid", key: text, data: 5 });
    const { runId, output, chargedMicroUsd } = await t.api.settled(asking.runId);
    expect([output, chargedMicroUsd]).toEqual([
      {
        made: { at: "1970-01-01T00:00:00.000Z", text },
        ...{ isNothing: true, said: `echo(${text})`, found: { ok: true }, approved: true, paid: 5 },
        greeting: `Hello ${text}`,
      },
      500,
    ]);
    expect(t.web.at("/tools/lookup").map(({ body }) => body.input)).toEqual([{ order: text }]);
    const { stepResults, variables, transcript } = await t.api.get(`/v1/runs/${runId}/result`);
    expect([stepResults.map(({ stepId }) => stepId).join(), variables, transcript.length]).toEqual([
      "create,nothing,draft,find,check,pause,paid,hello",
      { name: "everything", data: text },
      1,
    ]);
    const draft = (await t.api.events(runId)).find(({ stepId }) => stepId === "draft");
    const { messages } = await t.api.get(`/v1/runs/${runId}/transcripts/${draft.attempt}:${draft.sequence}`);
    expect(messages.map(({ content }) => content[0].text)).toEqual([text, text, `echo(${text})`]);
  });

  it("refuses variables that do not fit its input, and applies the schema's defaults", async () => {
    const refusal = async (variables: object) =>
      (await t.api.call("POST", "/v1/runs", { agent: { ref: "greet" }, variables })).body.error;
    expect(await refusal({ name: "A" })).toMatchObject({
      code: "VARIABLES_INVALID",
      message: expect.stringMatching(/Too small.*\n.*name/),
    });
    expect((await refusal({ name: "Al", time: 2 })).message).toContain('Did you mean "times"?');
    expect((await t.api.run({ agent: { ref: "greet" }, variables: { name: "Al" } })).output).toBe("Hello Al");
  });

  it("cannot be named by a manifest that a request sends, or hold a session's turn", async () => {
    const manifest = { ...manifestOf([]), function: { name: "greet" } };
    expect((await t.api.call("POST", "/v1/runs", { manifest })).status).toBe(400);
    await t.api.ok("POST", "/v1/sessions", { appName: "a", userId: "u", sessionId: "s" });
    const turn = { agent: { ref: "cases" }, newMessage: { role: "user", parts: [{ text: "Hi" }] } };
    const { body } = await t.api.call("POST", "/v1/sessions/a/u/s/turns", turn);
    expect(body.error.message).toContain("is a function");
  });

  it("gives a prompt's answer as its zod schema makes it", async () => {
    t.model.rule = () => ({ text: '{"stars": 4}' });
    expect((await t.api.run(ofCase("schema"))).output).toEqual({ stars: 4, note: "none" });
  });

  it("has the governed tool loop, with approvals and other functions as tools", async () => {
    t.model.rule = proposes(use("refund", { order: "A", amount: 9 }), use("greet", { name: "Bo" }));
    const run = await t.api.run(ofCase("desk", ["refund", "greet"]));
    expect([run.approvals[0].toolName, t.web.requests]).toEqual(["refund", []]);
    expect((await approve(t, run)).output).toMatch(/ok.*\n.*Hello Bo/);
  });

  it("is a manifest's sub-run, and has sub-runs of each kind", async () => {
    const steps = [
      say("a", { outputVariable: "who" }),
      { id: "b", type: "sub-run", manifestRef: "greet", variableMappings: { name: "who" } },
    ];
    expect((await t.api.run({ manifest: manifestOf(steps) })).output).toBe("Hello echo(a)");
    expect((await t.api.run(ofCase("inline"))).output).toBe("echo(a)");
    const { output } = await t.api.run(ofCase("detached"));
    expect((await t.api.settled(output.runId)).output).toBe("Hello Ann");
  });

  it("waits for its place under flow control", async () => {
    let isHeld = true;
    t.web.rule = async () => void (await until(() => !isHeld));
    const submit = () => t.api.submit({ agent: { ref: "greet" }, variables: { name: "Al" } });
    const [, second] = [await submit(), await submit()];
    await until(() => posted(t).length);
    expect((await t.api.get(`/v1/runs/${second}`)).waits).toEqual([{ kind: "queue", queue: "concurrency" }]);
    isHeld = false;
    expect([(await t.api.settled(second)).status, posted(t).length]).toEqual(["completed", 2]);
  });

  it("counts a repeated id, and replays a loop after a wait", async () => {
    const run = await approve(t, await t.api.run(ofCase("loop", 40)));
    expect([run.output, run.usage.steps]).toEqual([780, 40]);
    expect((await stepsOf(t, run.runId)).slice(0, 2)).toEqual(["add completed", "add#2 completed"]);
  });

  it("runs Promise.all side by side, within the run's width", async () => {
    let [now, most] = [0, 0];
    t.web.rule = async ({ path }) => {
      most = Math.max(most, ++now);
      await until(() => most >= 3);
      now -= 1;
      return { body: [path.at(-1)] };
    };
    const run = await t.api.run(ofCase("all", 7, { execution: { mode: "parallel", maxConcurrency: 3 } }));
    expect([run.output.join(""), most, new Set(keysAt(t, "all")).size]).toEqual(["0123456", 3, 7]);
  });

  it("replays a race as it went, though both steps have since settled", async () => {
    t.web.rule = async ({ path }) => void (path.endsWith("slow") && (await until(() => posted(t).includes("noted"))));
    expect((await approve(t, await t.api.run(ofCase("race")))).output).toBe("quick");
  });

  it("closes the waits that lose a race, so that a later one gets the signal", async () => {
    const run = await t.api.run(ofCase("losers"));
    expect([run.approvals, run.waits.map(({ stepId }) => stepId)]).toEqual([[], ["again"]]);
    await t.api.ok("POST", "/v1/signals", { name: "paid", data: 7 });
    expect((await t.api.settled(run.runId)).output).toBe(7);
  });

  it("asks once for an approval that runs in several races", async () => {
    const run = await approve(t, await t.api.run(ofCase("nudges")));
    const asked = (await t.api.events(run.runId)).filter(({ type }) => type === "approval.requested");
    expect([run.output, asked.length, posted(t)]).toEqual([true, 1, ["nudge", "nudge"]]);
  });

  it("ends only once an irreversible call that lost a race has settled", async () => {
    t.web.rule = async () => void (await until(async () => (await stepsOf(t, "outrun")).includes("soon completed")));
    const runId = await t.api.submit(ofCase("outrun", null, { runId: "outrun" }));
    expect(await t.api.settled(runId)).toMatchObject({ output: "late", callsInDoubt: [] });
    expect(await stepsOf(t, runId)).toEqual(["slow completed", "soon completed"]);
  });

  it("gives a step's error to catch, and the same one in a replay", async () => {
    failAt(t, "charge");
    const run = await approve(t, await t.api.run(ofCase("caught")));
    expect([run.output, posted(t)]).toEqual([[true, "No funds", "declined", "charge"], ["charge"]]);
    const failures = (await t.api.events(run.runId)).filter(({ type }) => type === "step.failed");
    expect(failures).toMatchObject([{ stepId: "charge", data: { handled: true } }]);
  });

  it("lets the other branches of a failed Promise.all end, and closes its waits", async () => {
    failAt(t, "bad");
    const { output, approvals } = await t.api.run(ofCase("siblings"));
    expect([output, approvals, posted(t).sort()]).toEqual(["caught", [], ["bad", "credit", "debit"]]);
  });

  it("shows the operator where its code threw, and shows that to nobody else", async () => {
    const callback = { url: `${t.web.url}/told`, events: ["*"] };
    const { runId } = await t.api.run(ofCase("slip", undefined, { callback }));
    const line =
      readFileSync(join(PROJECT, "functions.ts"), "utf8")
        .split("\n")
        .findIndex((one) => one.includes("order.total")) + 1;
    const asAdmin = async (path: string) =>
      (await t.admin.call("GET", `/v1/runs/${runId}${path}`, undefined, { "stepwell-tenant": t.api.id })).body;
    const { data, attempt, sequence } = (await asAdmin("/events")).events.find(
      ({ type }) => type === "function.completed",
    );
    expect(data.stack).toMatch(new RegExp(`^at totalOf \\((.*/)?functions.ts:${line}:\\d+\\)\\n`));
    expect(data.stack).not.toMatch(/packages\/|chunk-|node:/);
    expect((await asAdmin("/steps")).steps[0].threw.stack).toBe(data.stack);

    await until(() => t.web.at("/told").some(({ body }) => body.type === "run.failed"));
    const paths = ["", "/events", "/steps", "/result", `/events/${attempt}:${sequence}/stack`];
    const seen = await Promise.all(
      paths.map(async (path) => (await t.api.call("GET", `/v1/runs/${runId}${path}`)).body),
    );
    expect(JSON.stringify([seen, t.web.at("/told").map(({ body }) => body)])).not.toContain("functions.ts");
  });

  it("survives a branch that fails before it is awaited", async () => {
    failAt(t, "bad");
    expect((await t.api.run(ofCase("lateCatch"))).output).toBe("No funds");
  });

  it("lets no catch or finally see a doubt, a denial or a cancel", async () => {
    failAt(t, "charge", { drop: true });
    const doubting = await t.api.run(ofCase("guarded"));
    expect(doubting).toMatchObject({ stopReason: "outcome_unknown", callsInDoubt: [{ stepId: "charge" }] });
    const { runId } = doubting;
    const resumed = await t.api.resume(runId, { callId: doubting.error.details.callId, outcome: { output: 1 } });
    expect(resumed.stopReason).toBe("policy_denied");

    t.web.rule = never;
    const cancelled = await t.api.submit(ofCase("guarded"));
    await until(() => posted(t).length > 1);
    await t.api.ok("POST", `/v1/runs/${cancelled}/cancel`);
    expect(await t.api.settled(cancelled)).toMatchObject({ status: "cancelled", callsInDoubt: [{ abandoned: true }] });
    expect(posted(t)).toEqual(["charge", "charge"]);
  });

  it("suspends for budget and for credit, and needs none to return", async () => {
    t.model.rule = proposes(use("lookup", { order: "A" }));
    const over = await t.api.run(ofCase("desk", ["lookup"], { budget: { maxTotalTokens: 1 } }));
    expect(over.stopReason).toBe("budget_exhausted");
    expect((await t.api.resume(over.runId, { budget: { maxTotalTokens: 99 } })).status).toBe("completed");

    const poor = await t.admin.newTenant({ creditMicroUsd: 200 });
    const { runId, stopReason } = await poor.run(ofCase("plain"));
    expect([stopReason, posted(t)]).toEqual(["credit_exhausted", ["first", "second"]]);
    await t.admin.ok("POST", `/v1/tenants/${poor.id}/credits`, { microUsd: 100 });
    await until(async () => (await poor.get(`/v1/runs/${runId}`)).status === "completed");
  });

  it("never repeats an irreversible step that threw, unless an operator allows it", async () => {
    const mend = failAt(t, "second");
    const { runId, error } = await t.api.run(ofCase("plain", { retries: 3 }));
    expect(error).toMatchObject({ code: "STEP_FAILED", message: 'The step "second" failed: No funds' });
    expect(await stepsOf(t, runId)).toEqual(["first completed", "second failed"]);
    mend();
    const asking = await t.api.resume(runId);
    expect([asking.stopReason, posted(t)]).toEqual(["outcome_unknown", ["first", "second"]]);
    expect((await t.api.resume(runId, { callId: asking.error.details.callId, retry: true })).status).toBe("completed");
    expect([posted(t).length, new Set(keysAt(t, "second")).size]).toEqual([4, 1]);
  });

  it.each([
    [{ effect: "idempotent", retries: 1 }, 402],
    [{ retries: 1 }, 429],
  ])("retries a step with %j after a %i, and again on a resume, under one key", async (options, status) => {
    const mend = failAt(t, "second", { status });
    const { runId } = await t.api.run(ofCase("plain", options));
    mend();
    expect((await t.api.resume(runId)).status).toBe("completed");
    expect([posted(t).join(), new Set(keysAt(t, "second")).size]).toEqual(["first,second,second,second,third", 1]);
  });

  it("does not try again a step whose failure it has made up for", async () => {
    const mend = failAt(t, "flight");
    const { runId, error } = await t.api.run(ofCase("saga"));
    expect(error.message).toContain('Fork from "flight"');
    mend();
    expect([(await t.api.resume(runId)).status, posted(t)]).toEqual(["failed", ["flight", "undo"]]);
  });

  it("fails on a refusal, and asks again after a resume", async () => {
    const run = await t.api.run(ofCase("refused"));
    await t.api.decide(run, { approved: false });
    expect((await t.api.settled(run.runId)).error.code).toBe("APPROVAL_REJECTED");
    expect((await approve(t, await t.api.resume(run.runId))).output.approved).toBe(true);
  });

  it.each(["resume", "fork"])("goes on inside a failed sub-run after a %s", async (action) => {
    const mend = failAt(t, "second");
    const failed = await t.api.run(ofCase("child", "plain"));
    expect(failed.error.code).toBe("STEP_FAILED");
    mend();
    const { runId } = await t.api.ok("POST", `/v1/runs/${failed.runId}/${action}`, {});
    expect((await t.api.settled(runId)).status).toBe("completed");
    expect([posted(t).join(), new Set(keysAt(t, "second")).size]).toEqual(["first,second,second,third", 1]);
  });

  it("is taken over without repeating a call that threw", async () => {
    const mend = failAt(t, "second");
    const failed = await t.api.run(ofCase("plain"));
    mend();
    const fork = await t.api.settled((await t.api.ok("POST", `/v1/runs/${failed.runId}/fork`, {})).runId);
    expect([fork.stopReason, posted(t)]).toEqual(["outcome_unknown", ["first", "second"]]);
    const { output } = await t.api.resume(fork.runId, { callId: fork.error.details.callId, outcome: { output: 2 } });
    expect([output[0], await stepsOf(t, fork.runId)]).toEqual([
      2,
      ["first kept", "second completed", "third completed"],
    ]);
  });

  it("is forked from a step, after a dry run that lists what would be done again", async () => {
    const { runId } = await t.api.run(ofCase("plain"));
    const fork = (body: object) => t.api.call("POST", `/v1/runs/${runId}/fork`, body);
    expect((await fork({ from: "second", dryRun: true })).body).toMatchObject({
      kept: ["first"],
      repeats: [{ stepPath: "second" }, { stepPath: "third" }],
    });
    expect((await fork({ from: "secnd" })).body.error.message).toContain('Did you mean "second"?');
    expect((await t.api.settled((await fork({ from: "second" })).body.runId)).usage.steps).toBe(2);
    expect([posted(t).join(), new Set(keysAt(t, "second")).size]).toEqual(["first,second,third,second,third", 2]);
  });

  it.each([
    ["bigint", "STEP_RESULT_INVALID", /"count".*BigInt at "total".*plain data/, []],
    ["map", "STEP_RESULT_INVALID", /returned.*Map.*plain data/, []],
    ["response", "STEP_RESULT_INVALID", /"get".*Response at "pages.0"/, []],
    ["unheard", "STEP_NOT_AWAITED", /"mail" failed in a part.*No such address/, []],
    ["nested", "STEP_NESTED", /"inner".*inside the step "outer"/, []],
    ["unawaited", "STEP_NOT_AWAITED", /"mail". Await it/, ["first"]],
    ["forEach", "STEP_NOT_AWAITED", /"later". Await it/, ["first"]],
    ["waits", "FUNCTION_STALLED", /after the step "first".*step.run/, ["first"]],
    ["polls", "FUNCTION_STALLED", /after the step "first".*step.sleep/, ["first"]],
    ["endless", "STEP_LIMIT_EXCEEDED", /150 steps, at "none#151"/, []],
    ["crowd", "STEP_LIMIT_EXCEEDED", /"nap#65".*64/, []],
    ["throws", "FUNCTION_FAILED", /No luck with (?!erp)/, []],
  ])("fails the case %s with %s", async (name, code, message, effects) => {
    const run = await t.api.run(ofCase(name));
    expect(run).toMatchObject({ status: "failed", error: { code, message: expect.stringMatching(message) } });
    expect([posted(t), run.callsInDoubt]).toEqual([effects, []]);
  });

  it.each([
    [["run", 5], /step.run before its first step with no usable id/],
    [["run", "a", "text"], /"a" cannot be run. Give a function/],
    [["sleep", "a", "soon"], /"a" cannot be run. duration: /],
    [["wait", "a", { signal: "s", key: "" }], /key: .*empty/],
    [["wait", "a", { signal: "s", timeOut: "1d" }], /timeOut.*"timeout"/],
    [["prompt", "a", { prompt: "Hi", model: "nobody/x" }], /model: .*nobody/],
    [["prompt", "a", { prompt: "Hi", when: "x" }], /when: Use an if/],
    [["tool", "a", "lokup"], /"lookup"/],
    [["agent", "a", "gret"], /"greet"/],
  ])("names what is wrong with the call %j", async (call, message) => {
    expect((await t.api.run(ofCase("call", call))).error).toMatchObject({
      code: "STEP_INVALID",
      message: expect.stringMatching(message),
    });
  });
});

export const redeployedFunctions = suite<Redeployable>("a function across deploys", (t) => {
  const deployNext = () => t.redeploy({ module: "./next.ts" });
  afterEach(() => t.redeploy({}));

  it("wakes on code that adds, removes and reorders steps, and fails resumably on one that changes a kind", async () => {
    t.web.rule = ({ path }) => ({ body: [path] });
    const [changed, retyped] = [await t.api.run(ofCase("changed")), await t.api.run(ofCase("retyped"))];
    await deployNext();
    expect((await approve(t, changed)).output.flat()).toEqual(["/steps/b", "/steps/new", "/steps/a"]);
    const { error } = await approve(t, retyped);
    expect([error.code, error.message]).toEqual([
      "STEP_KIND_CHANGED",
      expect.stringMatching(/"a" as a step.run.*step.sleep/),
    ]);
    await t.redeploy({});
    expect([(await t.api.resume(retyped.runId)).output, posted(t).join()]).toEqual(["done", "a,gone,b,a,new"]);
  });

  it("takes up the new code at a resume, while it waits", async () => {
    const { runId } = await t.api.run(ofCase("retyped"));
    await deployNext();
    expect((await t.api.resume(runId)).error.code).toBe("STEP_KIND_CHANGED");
  });

  it("makes a failed call as the fixed code has it, and waits for a function that is gone", async () => {
    const { runId, error } = await t.api.run(ofCase("buggy"));
    expect(error.message).toMatch(/"refund" failed.*order/);
    await t.redeploy({ module: undefined, triggers: {} });
    expect((await t.api.resume(runId)).error.code).toBe("AGENT_NOT_FOUND");
    await deployNext();
    expect([(await t.api.resume(runId)).status, posted(t)]).toEqual(["completed", ["a"]]);
  });
});
