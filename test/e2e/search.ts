import { expect, it } from "vitest";
import { call, gate, manifestOf, say } from "../support/manifests.ts";
import { atOnce, until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

const EMPTY = manifestOf([]);

export const search = suite("a search for runs", (t) => {
  const found = async (query: string) => (await t.api.get(`/v1/runs?${query}`)).runs.map(({ runId }: any) => runId);
  const store = (runId: string, metadata: object, manifest: object = EMPTY) => t.api.run({ runId, manifest, metadata });

  it("finds them by fields of their metadata, as text, with the other filters", async () => {
    await store("a", { order: 17, shop: { id: "é & #1" }, tags: ["new", "big"] });
    await store("b", { order: "17", paid: true }, manifestOf([gate("ask")]));
    await store("c", { order: 170, paid: true });
    await (await t.admin.newTenant()).run({ manifest: EMPTY, metadata: { order: 17 } });
    expect(await found("metadata.order=17")).toEqual(["b", "a"]);
    expect(await found("metadata.order=17&metadata.paid=true")).toEqual(["b"]);
    expect(await found("metadata.paid=true&status=completed")).toEqual(["c"]);
    expect(await found(`metadata.shop.id=${encodeURIComponent("é & #1")}&metadata.tags=big`)).toEqual(["a"]);
    const { next } = await t.api.get("/v1/runs?metadata.order=17&limit=1");
    expect(await found(`metadata.order=17&after=${next}`)).toEqual(["a"]);
  });

  it("finds a field past those that are indexed, and not a run that took the id of a deleted one", async () => {
    await store("wide", Object.fromEntries(Array.from({ length: 150 }, (_, n) => [`k${n}`, n])));
    expect([await found("metadata.k149=149"), await found("metadata.k149=1")]).toEqual([["wide"], []]);
    await t.api.ok("DELETE", "/v1/runs/wide");
    await store("wide", {});
    expect(await found("metadata.k0=0")).toEqual([]);
  });

  it("finds them from one time and before another", async () => {
    const [, second, third] = [await store("a", { k: 1 }), await store("b", { k: 1 }), await store("c", { k: 1 })];
    for (const more of ["", "&metadata.k=1"])
      expect(await found(`from=${second.createdAt}&to=${third.createdAt}${more}`)).toEqual(["b"]);
    expect(await found("from=2001-01-01T00:00:00+01:00")).toHaveLength(3);
  });

  it.each(["from=yesterday", "from=2030-01-02&to=2030-01-02", "metadata=17", "to=2030-01-01&to=2030-01-02"])(
    "refuses %s by name",
    async (query) => {
      const { status, body } = await t.api.call("GET", `/v1/runs?${query}`);
      expect([status, body.error.message]).toEqual([400, expect.stringMatching(/^(from|to|metadata): /)]);
    },
  );
});

export const bulk = suite("a bulk action", (t) => {
  const post = (body: object, headers = {}) => t.api.call("POST", "/v1/bulk", body, headers);
  async function applied(action: string, filter: object) {
    const { status, body } = await post({ action, filter });
    expect(status, JSON.stringify(body)).toBe(202);
    return until(() => t.api.get(`/v1/bulk/${body.bulkId}`).then((job) => job.status === "completed" && job));
  }
  const failing = (count: number) => {
    t.model.rule = () => ({ text: "broken" });
    const manifest = manifestOf([say("mail", { contract: { outputExcludes: "broken" } })]);
    return atOnce(count, () => t.api.run({ manifest, metadata: { batch: 1 } }));
  };

  it.each(["resume", "fork"])(
    "does not %s a run that a person has denied, in itself or in a sub-run",
    async (action) => {
      const asks = manifestOf([gate("ask")]);
      for (const manifest of [asks, manifestOf([{ id: "inner", type: "sub-run", manifest: asks }])]) {
        const run = await t.api.run({ manifest });
        await t.api.decide(run, { approved: false });
        await until(async () => (await t.api.settled(run.runId)).status === "failed");
      }
      const { failures } = await applied(action, { status: "failed" });
      expect(failures.map(({ error }) => error.code)).toEqual(["RUN_DENIED", "RUN_DENIED"]);
    },
  );

  it.each(["resume", "fork"])("can %s what matches, and lists each run that refuses", async (action) => {
    await failing(3);
    t.model.rule = () => ({ text: "fine" });
    const done = await t.api.run({ manifest: EMPTY, metadata: { batch: 1 } });
    const filter = { metadata: { batch: 1 } };
    expect(await post({ action, filter, dryRun: true })).toMatchObject({ status: 200, body: { matched: 4 } });
    expect(t.model.calls).toHaveLength(3);
    const code = action === "fork" ? "RUN_NOT_FAILED" : "RUN_FINISHED";
    expect(await applied(action, filter)).toMatchObject({
      matched: 4,
      done: 3,
      failed: 1,
      failures: [{ runId: done.runId, error: { code } }],
    });
    await until(async () => (await t.api.get("/v1/runs?status=completed")).runs.length === 4);
    expect((await post({ action, filter: { status: "failed" }, dryRun: true })).body).toEqual({ matched: 0 });
    expect((await t.api.get("/v1/usage")).steps).toBe(6);
  });

  it("cancels and deletes, with sub-runs through their roots, and nothing else", async () => {
    const manifest = manifestOf([{ id: "sub", type: "sub-run", manifest: manifestOf([gate("ask")]) }]);
    await atOnce(2, () => t.api.run({ manifest }));
    const other = await t.api.run({ manifest: EMPTY });
    expect(await applied("cancel", { status: "suspended" })).toMatchObject({ matched: 2, done: 2 });
    await until(async () => (await t.api.get("/v1/runs?status=cancelled")).runs.length === 4);
    expect(await applied("delete", { status: "cancelled" })).toMatchObject({ matched: 2, done: 2, failed: 0 });
    expect((await t.api.get("/v1/runs")).runs).toMatchObject([{ runId: other.runId }]);
  });

  it("deletes a run with a call in doubt only when the filter asks for those", async () => {
    t.web.rule = () => ({ status: 500 });
    await t.api.resume((await t.api.run({ manifest: manifestOf([call("mail", { to: "A" })]) })).runId);
    expect((await applied("delete", { status: "failed" })).failures).toMatchObject([
      { error: { code: "OUTCOME_REQUIRED" } },
    ]);
    expect(await applied("delete", { stopReason: "outcome_unknown" })).toMatchObject({ done: 1 });
  });

  it("starts once for an Idempotency-Key, and is not found by another tenant", async () => {
    const [first, second] = await atOnce(2, () =>
      post({ action: "cancel", filter: { agent: "none" } }, { "idempotency-key": "k" }),
    );
    expect(second!.body).toEqual(first!.body);
    expect((await (await t.admin.newTenant()).call("GET", `/v1/bulk/${first!.body.bulkId}`)).status).toBe(404);
  });

  it.each([
    undefined,
    {},
    { root: true },
    { metadata: {} },
    { metadata: { order: null } },
    { metadata: { order: {} } },
    { status: "failed", metadata: { order: [] } },
    { satus: "failed" },
  ])("is refused with the filter %o", async (filter) => {
    await t.api.run({ manifest: EMPTY });
    expect((await post({ action: "delete", filter })).body.error.message).toMatch(/^filter/);
    expect((await t.api.get("/v1/runs")).runs).toHaveLength(1);
  });
});
