import { expect, test } from "vitest";
import "../../packages/engine/bulk/work.ts";
import "../../packages/engine/forks/copy.ts";
import { Stage } from "../simulation/stage.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../simulation/timeline.ts";
import { call, declare, forEach, gate, manifestOf, say, waitFor } from "../support/manifests.ts";

const orders = (prompt: string, more: object = {}) =>
  manifestOf([call("pay"), say("mail", { prompt, contract: { outputExcludes: "broken" } })], { id: "orders", ...more });

/** So many runs have paid and failed, and the agent has then been fixed. Its model takes `ms`. */
async function afterBadDeploy(count: number, ms = 0, more: object = {}) {
  const stage = new Stage({ latencyMs: 1, tools: { pay: {} }, agents: { orders: orders("broken", more) } });
  const greeter = manifestOf([say("hello")]);
  for (let n = 0; n < count; n++) await stage.run({ runId: `r${n}`, agent: { ref: "orders" } });
  stage.redeploy({ agents: { orders: orders("fixed", more), greeter }, model: ({ prompt }) => ({ text: prompt, ms }) });
  return stage;
}

const forks = (stage: Stage) => [...stage.store.runs.values()].filter(({ fork }) => fork);
const startBulk = async (stage: Stage) =>
  `/v1/bulk/${(await stage.call("POST", "/v1/bulk", { action: "fork", filter: { status: "failed" } })).body.bulkId}`;

test("a bulk action has at most 32 runs at work, can be stopped, and is gone after 30 days", async () => {
  const stage = await afterBadDeploy(70, 10 * SECOND);
  const path = await startBulk(stage);
  await stage.pass(5 * SECOND);
  expect([forks(stage).length, (await stage.get(path)).status]).toEqual([32, "running"]);
  await stage.pass(10 * SECOND);
  await stage.call("POST", `${path}/stop`);
  await stage.pass(MINUTE);
  expect(await stage.get(path)).toMatchObject({ status: "completed", stopped: true, matched: 70, done: 64 });
  expect([forks(stage).filter(({ status }) => status === "completed").length, stage.executed.length]).toEqual([64, 70]);
  await stage.pass(31 * DAY);
  expect(stage.store.itemsOf("bulk")).toEqual([]);
});

test("a bulk action whose worker dies before it has counted a batch counts each run once", async () => {
  const stage = await afterBadDeploy(3);
  stage.inject("crashBefore", ({ writes = [] }) => JSON.stringify(writes).includes('\\"done\\":3'));
  const path = await startBulk(stage);
  await stage.pass(3 * MINUTE);
  expect([await stage.get(path), forks(stage).length]).toMatchObject([{ status: "completed", done: 3, failed: 0 }, 3]);
});

test("a bulk delete spares a run that has gone on since it matched", async () => {
  const stage = await afterBadDeploy(1);
  stage.inject("lostDriver", () => true);
  const { bulkId } = (await stage.call("POST", "/v1/bulk", { action: "delete", filter: { status: "failed" } })).body;
  await stage.call("POST", "/v1/runs/r0/resume", {});
  await stage.pass(3 * MINUTE);
  expect((await stage.get(`/v1/bulk/${bulkId}`)).failures).toMatchObject([
    { runId: "r0", error: { code: "RUN_CHANGED" } },
  ]);
});

test("a fork that dies while it copies leaves the original as it was, and nothing behind", async () => {
  const stage = await afterBadDeploy(1);
  const before = [...stage.store.items.keys()];
  stage.inject("crashAfter", ({ writes = [] }) => JSON.stringify(writes).includes("~0/"));
  void stage.fetch("POST", "/v1/runs/r0/fork", {});
  await stage.pass(DAY + 2 * HOUR);
  expect([...stage.store.items.keys()]).toEqual(before);
  expect((await stage.call("POST", "/v1/runs/r0/fork", {})).status).toBe(202);
});

test.each([
  { debounce: { period: "1s" } },
  { concurrency: { limit: 1, whenFull: "skip" } },
  { concurrency: { limit: 1, whenFull: "cancel" } },
])("forks neither give way to each other nor push each other out under %o", async (flow) => {
  const stage = await afterBadDeploy(3, SECOND, { flow });
  await startBulk(stage);
  await stage.pass(3 * MINUTE);
  expect(forks(stage).map(({ status }) => status)).toEqual(["completed", "completed", "completed"]);
});

test("a tenant's own manifest is not replaced by the host's agent with its id", async () => {
  const stage = await afterBadDeploy(0);
  await stage.call("POST", "/v1/tenants", { id: "shop" });
  const asShop = (path: string, body: object) => stage.call("POST", path, body, { "stepwell-tenant": "shop" });
  const callsHosts = { id: "sub", type: "sub-run", manifestRef: "greeter" };
  for (const [runId, more] of Object.entries({ own: [], mixed: [callsHosts] })) {
    await asShop("/v1/runs?wait=5", { runId, manifest: manifestOf([say("mine"), ...more], { id: "orders" }) });
    expect((await asShop(`/v1/runs/${runId}/fork`, { from: "mine", dryRun: true })).body.agentChanged).toBe(false);
  }
});

test("a fork from a step sees the signal that the original took there, and not one that a kept step took", async () => {
  const stage = new Stage();
  const { runId } = await stage.run({
    manifest: manifestOf([waitFor("a", "k", { id: "first" }), waitFor(["a", "b"], "k")]),
  });
  for (const name of ["a", "b"]) await stage.call("POST", "/v1/signals", { name, key: "k" });
  await stage.stopped(runId);
  const { body } = await stage.call("POST", `/v1/runs/${runId}/fork`, { from: "wait" });
  expect((await stage.stopped(body.runId)).output.name).toBe("b");
});

test("a loop that has done nothing takes new items, and one that has done some refuses them", async () => {
  const stage = new Stage();
  const manifest = manifestOf(
    [forEach("rows", [say("mail", { prompt: "{{ item }}", contract: { outputExcludes: "bad" } })])],
    declare({ rows: [] }),
  );
  const replace = async (rows: string[]) =>
    stage.call("POST", `/v1/runs/${(await stage.run({ manifest, variables: { rows } })).runId}/fork`, {
      variables: { rows: ["new"] },
    });
  expect((await stage.stopped((await replace(["bad"])).body.runId)).output).toEqual(["new"]);
  expect((await replace(["good", "bad"])).body.error).toMatchObject({
    code: "FORK_MISMATCH",
    details: { stepId: "each" },
  });
});

test("a fork that fails in a step which it added still holds the sub-run that it had not reached", async () => {
  const stage = new Stage({ tools: { pay: {} } });
  const outer = (prompt: string, ...added: object[]) =>
    manifestOf([...added, { id: "sub", type: "sub-run", manifest: orders(prompt) }]);
  let { runId } = await stage.run({ manifest: outer("broken") });
  for (const manifest of [outer("fixed", gate("added", { timeoutMs: 1 })), outer("fixed")]) {
    const { body } = await stage.call("POST", `/v1/runs/${runId}/fork`, { manifest });
    await stage.call("DELETE", `/v1/runs/${runId}`);
    await stage.pass(HOUR);
    runId = body.runId;
  }
  expect([(await stage.stopped(runId)).output, stage.executed.length]).toEqual(["fixed", 1]);
  await stage.call("DELETE", `/v1/runs/${runId}`);
  expect(stage.store.itemsOf("log")).toEqual([]);
});

test("a search reads as much among 300 runs as among 100, and its index goes with the runs", async () => {
  const stage = new Stage({ latencyMs: 0 });
  const readsAmong = async (count: number) => {
    for (let n = stage.store.runs.size; n < count; n++)
      await stage.submit({ runId: `r${n}`, manifest: manifestOf([]), metadata: { shop: "s", order: n } });
    const search = () => stage.get("/v1/runs?metadata.shop=s&metadata.order=7&status=completed");
    await search();
    const { reads } = stage.store.meter;
    expect((await search()).runs).toMatchObject([{ runId: "r7" }]);
    return stage.store.meter.reads - reads;
  };
  expect(await readsAmong(100)).toBe(await readsAmong(300));
  await stage.call("DELETE", "/v1/runs/r7");
  expect(stage.store.itemsOf("metadata")).toHaveLength(2 * 299);
});

test("a token ends its event stream when it expires, and is in no log", async () => {
  const stage = new Stage({ model: () => ({ ms: MINUTE }) });
  const runId = await stage.submit({ manifest: manifestOf([say("slow")]) });
  const { token } = (await stage.call("POST", `/v1/runs/${runId}/tokens`, { ttl: "5s" })).body;
  const get = () =>
    stage.fetch("GET", `/v1/runs/${runId}/events?token=${token}`, undefined, {
      authorization: "",
      accept: "text/event-stream",
    });
  const { get: works } = stage.store.table;
  stage.store.table.get = () => Promise.reject(new Error("The disk is on fire."));
  expect((await stage.during(get())).status).toBe(500);
  stage.store.table.get = works;
  expect(await stage.during(get().then((response) => response.text()))).not.toContain("run.completed");
  expect([stage.logs.length > 0, JSON.stringify(stage.logs).includes(token.slice(-20))]).toEqual([true, false]);
});
