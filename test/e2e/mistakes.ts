import { expect, it } from "vitest";
import { declare, forEach, gate, manifestOf, say } from "../support/manifests.ts";
import { suite } from "./suite.ts";

export const mistakes = suite("mistakes in a manifest", (t) => {
  it("refuse a name that nothing declares, and name the nearest", async () => {
    const manifest = manifestOf([say("a", { prompt: "Dear {{ custmer.name }}" })], declare({ customer: {} }));
    const { status, body } = await t.api.call("POST", "/v1/runs", { manifest });
    expect([status, body.error.message]).toEqual([
      400,
      expect.stringMatching(/steps\[0\].prompt.*custmer.*"customer"/),
    ]);
  });

  const loopOver = (data: object) =>
    t.api.run({ manifest: manifestOf([forEach("data.rows", [say("a")])], declare({ data })) });

  it.each([
    {},
    { rows: null },
    { rows: 7 },
    { rows: { error: "down" } },
    { rows: '{"error":"down"}' },
    { rows: '[\n"a",\n]' },
    { rows: '["a", "b' },
  ])("fail a loop over the rows of %j", async (data) => {
    const { error } = await loopOver(data);
    expect(error).toMatchObject({ code: "LOOP_SOURCE_INVALID", message: expect.stringContaining("data.rows") });
  });

  it.each([[""], [[]], ["[]"]])("do not include a loop over %j", async (rows) => {
    expect(await loopOver({ rows })).toMatchObject({ status: "completed", usage: { steps: 0 } });
  });

  it.each(['Here you go:\n```json\n["a", "b"]\n```\nEnjoy!', "[x] one\n[ ] two", '{"n":1}\n{"n":2}'])(
    "do not include a loop over the two items of %j",
    async (rows) => expect((await loopOver({ rows })).usage.steps).toBe(2),
  );

  it.each([
    ["has made no call", [], 0, "awaiting_approval"],
    ["has made a call", ["pay"], 1, "error"],
  ])("do not get past a cancelled sub-run that %s, nor repeat a call on a resume", async (_, ids, posts, end) => {
    const steps = [...ids.map((id) => ({ id, type: "webhook", url: t.web.url })), gate("ask", { onReject: "cancel" })];
    const sub = { id: "sub", type: "sub-run", manifest: manifestOf(steps), policies: { onError: "continue" } };
    const run = await t.api.run({ manifest: manifestOf([sub, say("after")]) });
    await t.api.decide(run, { approved: false });
    expect((await t.api.settled(run.runId)).error.code).toBe("SUB_RUN_CANCELLED");
    const { stopReason } = await t.api.resume(run.runId);
    expect([stopReason, t.web.requests.length, t.model.calls]).toEqual([end, posts, []]);
  });

  it.each(["({ total: 0 / 0 })", "({ ids: new Set([1]) })"])("fail the code %s", async (code) => {
    const { error } = await t.api.run({
      manifest: manifestOf([{ id: "a", type: "code", language: "javascript", code }]),
    });
    expect(error).toMatchObject({ code: "CODE_FAILED", message: expect.stringContaining("JSON") });
  });

  it.each([
    ["in the run", [gate("ask")]],
    ["in a loop", [forEach("", [gate("ask")], { maxIterations: 1 })]],
    ["in a sub-run", [{ id: "sub", type: "sub-run", manifest: manifestOf([gate("ask")]) }]],
  ])("never let onError cover an approval that is refused %s", async (_, steps) => {
    const run = await t.api.run({
      manifest: manifestOf([...steps, say("pay")], { policies: { onError: "continue" } }),
    });
    await t.api.decide(run, { approved: false });
    expect([(await t.api.settled(run.runId)).error.code, t.model.calls]).toEqual(["APPROVAL_REJECTED", []]);
  });
});
