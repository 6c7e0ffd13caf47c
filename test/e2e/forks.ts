import { expect, it } from "vitest";
import { call, declare, forEach, gate, manifestOf, say, use, waitFor } from "../support/manifests.ts";
import { atOnce, until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

const charge = (order: string, more: object = {}) => call("mail", { to: order }, { id: "charge", ...more });
/** The model repeats its prompt, so this one fails wherever the prompt says "broken". */
const checked = (id: string, prompt: string, more: object = {}) =>
  say(id, { prompt, contract: { outputExcludes: "broken" }, ...more });
const orders = (prompt: string, more?: object) =>
  manifestOf([charge("A", { outputVariable: "paid" }), checked("mail", prompt)], more);

export const forks = suite("forks", (t) => {
  const fork = (runId: string, body: object = {}, headers = {}) =>
    t.api.call("POST", `/v1/runs/${runId}/fork`, body, headers);
  async function forked(runId: string, body: object) {
    const { status, body: made } = await fork(runId, body);
    expect(status, JSON.stringify(made)).toBe(202);
    return t.api.settled(made.runId);
  }
  const sent = () => t.web.requests.map(({ body }) => body.input.to);

  it("take a failed run over, and neither repeat nor charge its work again", async () => {
    const failed = await t.api.run({ manifest: orders("broken"), metadata: { order: "A" } });
    const fixed = await forked(failed.runId, { manifest: orders("fixed") });
    expect(fixed).toMatchObject({
      status: "completed",
      forkedFrom: failed.runId,
      usage: { steps: 1 },
      attempt: 1,
      metadata: { order: "A" },
    });
    expect([fixed.output, sent()]).toEqual([expect.stringContaining("fixed"), ["A"]]);
    expect((await t.api.get("/v1/usage")).steps).toBe(3);
    const steps = (await t.api.events(fixed.runId)).filter(({ type }) => type.startsWith("step."));
    expect(steps.map(({ type, stepId }) => `${type} ${stepId}`)).toEqual([
      "step.kept charge",
      "step.started mail",
      "step.completed mail",
    ]);
    expect((await t.api.get(`/v1/runs/${failed.runId}`)).forkedTo).toBe(fixed.runId);
    for (const again of [await fork(failed.runId), await t.api.call("POST", `/v1/runs/${failed.runId}/resume`, {})])
      expect(again).toMatchObject({
        status: 409,
        body: { error: { code: "RUN_FORKED", details: { forkedTo: fixed.runId } } },
      });
  });

  it("let exactly one of several at once win, and give a repeat with a key the same fork", async () => {
    const [first, second] = [
      await t.api.run({ manifest: orders("broken") }),
      await t.api.run({ manifest: orders("broken") }),
    ];
    const body = { manifest: orders("fixed") };
    expect((await atOnce(4, () => fork(first.runId, body))).map(({ status }) => status).sort()).toEqual([
      202, 409, 409, 409,
    ]);
    const repeats = await atOnce(3, () => fork(second.runId, body, { "idempotency-key": "k" }));
    expect(new Set(repeats.map(({ status, body }) => `${status} ${body.runId}`))).toEqual(
      new Set([`202 ${repeats[0]!.body.runId}`]),
    );
    expect((await t.api.get("/v1/runs")).runs).toHaveLength(4);
  });

  it("keep a loop's iterations, and the steps of the one that failed, through two forks and the deletion of both", async () => {
    const rows = ["a".repeat(40_000), "b", "c", "d"];
    const loop = (bad: string) =>
      manifestOf(
        [
          forEach("rows", [
            charge("#{{ index }}"),
            say("mail", { prompt: "<{{ item }}>", contract: { outputExcludes: bad } }),
          ]),
        ],
        declare({ rows }),
      );
    const first = await t.api.run({ manifest: loop("<b>") });
    const second = await forked(first.runId, { manifest: loop("<d>") });
    await t.api.ok("DELETE", `/v1/runs/${first.runId}`);
    const third = await forked(second.runId, { manifest: loop("nothing") });
    await t.api.ok("DELETE", `/v1/runs/${second.runId}`);
    expect([second.status, third.status, third.usage.steps, sent()]).toEqual([
      "failed",
      "completed",
      1,
      ["#0", "#1", "#2", "#3"],
    ]);
    const result = await t.api.get(`/v1/runs/${third.runId}/result`);
    expect(result.output).toEqual(rows.map((row) => expect.stringContaining(`<${row}>`)));
    expect(result.transcript).toHaveLength(4);
  });

  it("keep a prompt step's tool calls, and show the model the new prompt", async () => {
    t.model.rule = ({ toolResults, prompt }) =>
      toolResults.length ? { text: prompt } : { tools: [use("mail", { to: "A" })] };
    const desk = (prompt: string) =>
      manifestOf([checked("desk", prompt, { tools: ["mail"] })], declare({ tone: "warm" }));
    const fixed = await forked((await t.api.run({ manifest: desk("broken") })).runId, {
      manifest: desk("be {{ tone }}"),
    });
    expect([fixed.output, fixed.usage.steps, sent()]).toEqual(["be warm", 1, ["A"]]);
  });

  it("take over a failed sub-run with its parent", async () => {
    const outer = (prompt: string) =>
      manifestOf([say("first"), { id: "sub", type: "sub-run", manifest: orders(prompt) }]);
    const failed = await t.api.run({ manifest: outer("broken") });
    const [child] = (await t.api.get("/v1/runs")).runs.filter(({ parentRunId }: any) => parentRunId);
    expect((await fork(child.runId)).body.error.code).toBe("RUN_IS_CHILD");
    const fixed = await forked(failed.runId, { manifest: outer("fixed") });
    expect([fixed.status, fixed.usage.steps, sent()]).toEqual(["completed", 1, ["A"]]);
    await t.api.ok("DELETE", `/v1/runs/${fixed.runId}`);
    expect((await t.api.get("/v1/runs")).runs.map(({ runId }: any) => runId)).toEqual([child.runId, failed.runId]);
  });

  it("run a step that the fix adds, and read a kept output under its new name", async () => {
    const failed = await t.api.run({ manifest: manifestOf([say("draft"), charge("A"), checked("mail", "broken")]) });
    const steps = [
      say("added", { outputVariable: "new" }),
      say("draft", { outputVariable: "old" }),
      charge("A"),
      say("send", { prompt: "{{ new }}+{{ old }}" }),
    ];
    const fixed = await forked(failed.runId, { manifest: manifestOf(steps) });
    expect([fixed.output, fixed.usage.steps, sent()]).toEqual([expect.stringMatching(/added.*\+.*draft/), 2, ["A"]]);
  });

  it.each([{}, { idempotencyKey: "order-1" }])(
    "send a corrected request with the key that it had (%o)",
    async (own) => {
      t.web.rule = ({ path }) => (path === "/wrong" ? { status: 400 } : undefined);
      const hook = (path: string) => manifestOf([{ id: "post", type: "webhook", url: t.web.url + path, ...own }]);
      const failed = await t.api.run({ manifest: hook("/wrong") });
      expect((await forked(failed.runId, { manifest: hook("/right") })).status).toBe("completed");
      const [first, second] = t.web.requests.map(({ headers }) => headers["idempotency-key"]);
      expect(second).toBe(first);
    },
  );

  it("do not repeat an irreversible call that threw, though its arguments have changed", async () => {
    t.web.rule = () => ({ status: 500 });
    const failed = await t.api.run({ manifest: manifestOf([charge("A")]) });
    const fixed = await forked(failed.runId, { manifest: manifestOf([charge("a")]) });
    expect([fixed.stopReason, sent()]).toEqual(["outcome_unknown", ["A"]]);
    const refusal = (await fork(fixed.runId)).body.error;
    expect(refusal).toMatchObject({ code: "OUTCOME_REQUIRED", details: { callId: fixed.error.details.callId } });
  });

  it("refuse a fix that renames the step whose call threw, and allow one that removes it", async () => {
    t.web.rule = ({ body }) => (body.input.to === "A" ? { status: 500 } : undefined);
    const later = charge("B", { id: "later" });
    const failed = await t.api.run({ manifest: manifestOf([charge("A"), later]) });
    const renamed = await fork(failed.runId, { manifest: manifestOf([charge("a", { id: "pay" }), later]) });
    expect(renamed.body.error).toMatchObject({ code: "FORK_MISMATCH", message: expect.stringContaining('"pay"') });
    expect([(await forked(failed.runId, { manifest: manifestOf([later]) })).status, sent()]).toEqual([
      "completed",
      ["A", "B"],
    ]);
  });

  const shipping = (prompt: string) => manifestOf([charge("A"), checked("mail", prompt), charge("B", { id: "ship" })]);
  const repeatsOf = async (runId: string, from: string) =>
    (await fork(runId, { from, dryRun: true })).body.repeats.map(({ input, unknown }: any) => input?.to ?? unknown);

  it("replace a failed run from a step, so that nothing else makes its calls a second time", async () => {
    const { runId } = await t.api.run({ manifest: shipping("broken") });
    const again = await forked(runId, { manifest: shipping("fixed"), from: "mail" });
    expect((await t.api.get(`/v1/runs/${runId}`)).rerunBy).toEqual([again.runId]);
    for (const refused of [await fork(runId), await t.api.call("POST", `/v1/runs/${runId}/resume`, {})])
      expect(refused).toMatchObject({ status: 409, body: { error: { code: "RUN_FORKED" } } });
    const bulk = { action: "fork", filter: { status: "failed" }, dryRun: true };
    expect([(await t.api.ok("POST", "/v1/bulk", bulk)).matched, sent()]).toEqual([0, ["A", "B"]]);
    expect([await repeatsOf(runId, "mail"), await repeatsOf(runId, "charge")]).toEqual([["B"], ["A", "B"]]);
  });

  it("leave a failed run open to a take-over when the steps that run again cannot act", async () => {
    const { runId } = await t.api.run({ manifest: orders("broken") });
    await forked(runId, { manifest: orders("trial"), from: "mail" });
    expect([(await forked(runId, { manifest: orders("fixed") })).status, sent()]).toEqual(["completed", ["A"]]);
  });

  it("count the calls of a take-over among those that a fork of its original repeats", async () => {
    const { runId } = await t.api.run({ manifest: shipping("broken") });
    const fixed = await forked(runId, { manifest: shipping("fixed") });
    expect([await repeatsOf(runId, "mail"), await repeatsOf(runId, "charge")]).toEqual([["B"], ["A", "B"]]);
    await t.api.ok("DELETE", `/v1/runs/${fixed.runId}`);
    expect(await repeatsOf(runId, "charge")).toEqual(["A", true]);
  });

  it("get a cancel that is sent to the original, and are named while they go on", async () => {
    const waits = (prompt: string) => manifestOf([checked("mail", prompt), waitFor("paid")]);
    const { runId } = await t.api.run({ manifest: waits("broken") });
    const second = await forked(runId, { manifest: waits("still broken") });
    const third = await forked(second.runId, { manifest: waits("fixed") });
    expect((await fork(runId, { from: "mail", dryRun: true })).body.goesOn).toBe(third.runId);
    await t.api.ok("POST", `/v1/runs/${runId}/cancel`);
    expect((await t.api.settled(third.runId)).status).toBe("cancelled");
  });

  it("keep an output that was past the manifest's limit, which a resume does not make again", async () => {
    t.web.rule = () => ({ body: { text: "x".repeat(100) } });
    const limited = (maxOutputBytes: number) => manifestOf([charge("A")], { limits: { maxOutputBytes } });
    const failed = await t.api.resume((await t.api.run({ manifest: limited(10) })).runId);
    expect(failed.error.code).toBe("OUTPUT_LIMIT_EXCEEDED");
    expect([(await forked(failed.runId, { manifest: limited(1000) })).status, sent()]).toEqual(["completed", ["A"]]);
  });

  it("hear the signals that were sent to the original, before and after", async () => {
    const waits = (prompt: string) =>
      manifestOf([checked("mail", prompt), waitFor("early"), waitFor("late", undefined, { id: "again" })]);
    const { runId } = await t.api.run({ manifest: waits("broken") });
    await t.api.ok("POST", `/v1/runs/${runId}/signals/early`, {});
    const waiting = await forked(runId, { manifest: waits("fixed") });
    expect(waiting.waits).toMatchObject([{ signal: "late" }]);
    await t.api.ok("POST", `/v1/runs/${runId}/signals/late`, { data: 7 });
    expect((await t.api.settled(waiting.runId)).output.data).toBe(7);
  });

  it("ask again, as their own, an approval that was open beside the failure", async () => {
    const steps = (bad: string) => [
      say("mail", { prompt: "<{{ item }}>", contract: { outputExcludes: bad } }),
      gate("check"),
    ];
    const loop = (bad: string) =>
      manifestOf([forEach("rows", steps(bad), { concurrency: 2 })], declare({ rows: ["a", "b"] }));
    const isAsking = async () => (await t.api.get("/v1/runs/first")).approvals.length;
    t.model.rule = async ({ prompt }) => ({ text: prompt, hold: prompt === "<b>" ? until(isAsking) : undefined });
    await t.api.run({ runId: "first", manifest: loop("<b>") });
    t.model.rule = ({ prompt }) => ({ text: prompt });
    let run = await forked("first", { manifest: loop("nothing") });
    expect(run.approvals.map(({ runId }: any) => runId)).toEqual([run.runId, run.runId]);
    for (const approval of run.approvals) await t.api.decide(run, { approved: true }, approval);
    run = await until(async () => t.api.settled(run.runId).then((one) => one.status === "completed" && one));
    expect(run.usage.steps).toBe(1);
  });

  it("keep the model and what is left of the budget that the request gave", async () => {
    const failed = await t.api.run({
      manifest: orders("broken"),
      model: "mock/chosen",
      budget: { maxTotalTokens: 1000 },
    });
    const fixed = await forked(failed.runId, { manifest: orders("fixed") });
    expect([t.model.calls.at(-1)!.body.model, fixed.budget.maxTotalTokens]).toEqual([
      "chosen",
      1000 - failed.usage.totalTokens,
    ]);
  });

  it("run a stopped run again from a step, with the variables as they then were, and say what that repeats", async () => {
    const steps = [
      forEach("rows", [say("inner", { prompt: "{{ item }}", outputVariable: "note" })]),
      say("read", { prompt: "{{ note }}/{{ tone }}", outputVariable: "note", includeInFinalOutput: true }),
      say("retone", { outputVariable: "tone" }),
      call("lookup", { order: "A" }),
      { id: "sub", type: "sub-run", manifest: manifestOf([charge("A")]) },
    ];
    const manifest = manifestOf(steps, declare({ rows: ["x", "y"], tone: "plain" }));
    const first = await t.api.run({ manifest, variables: { tone: "warm" } });
    expect((await fork(first.runId)).body.error.code).toBe("RUN_NOT_FAILED");
    expect(await fork(first.runId, { from: "read", dryRun: true })).toMatchObject({
      status: 200,
      body: {
        kept: ["each"],
        repeatCount: 1,
        repeats: [{ stepPath: "sub/charge", toolName: "mail", input: { to: "A" } }],
      },
    });
    const second = await forked(first.runId, { from: "read" });
    expect([second.output, second.usage.steps]).toEqual([first.output, 4]);
    await t.api.ok("DELETE", `/v1/runs/${first.runId}`);
    const third = await forked(second.runId, { from: "read", variables: { tone: "curt" } });
    expect(third.output).toBe(first.output.replace("warm", "curt"));
    expect(new Set(t.web.requests.map(({ body }) => body.idempotencyKey)).size).toBe(6);
  });

  it.each([
    ["a kept step is gone", { manifest: manifestOf([say("mail")]) }, /"charge".*lacks it/],
    ["a kept step has another type", { manifest: manifestOf([say("charge"), say("mail")]) }, /"charge".*prompt step/],
    ["from names no step", { from: "mial" }, /"mial".*"mail"/],
    [
      "from lies past a step that did not finish",
      { manifest: manifestOf([charge("A"), say("mail"), say("end")]), from: "end" },
      /did not finish the step "mail"/,
    ],
    ["a variable is not declared", { variables: { tone: 1 } }, /"tone"/],
  ])("are refused, and change nothing, when %s", async (_, body, why) => {
    const { runId } = await t.api.run({ manifest: orders("broken") });
    expect(await fork(runId, body)).toMatchObject({
      status: 400,
      body: { error: { message: expect.stringMatching(why) } },
    });
    expect((await t.api.get("/v1/runs")).runs.map(({ forkedTo }: any) => forkedTo)).toEqual([undefined]);
  });

  it("show how each step of the original stands", async () => {
    const manifest = manifestOf(
      [forEach("rows", [checked("mail", "{{ item }}")]), say("end")],
      declare({ rows: ["a", "broken"] }),
    );
    expect((await t.api.get(`/v1/runs/${(await t.api.run({ manifest })).runId}/steps`)).steps).toMatchObject([
      { stepPath: "each", status: "failed" },
      { stepPath: "each/mail", status: "failed", completions: 1, error: { code: "CONTRACT_FAILED" } },
      { stepPath: "end", status: "pending" },
    ]);
  });
});
