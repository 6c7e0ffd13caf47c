import assert from "node:assert";
import { deleteRun } from "../../packages/engine/runs/delete.ts";
import { requireRun } from "../../packages/engine/runs/records.ts";
import { sendSignal, signalRun } from "../../packages/engine/signals/send.ts";
import * as checks from "./checks.ts";
import { FAULTS, type Fault, randomFaults } from "./faults.ts";
import { TENANT } from "./operator.ts";
import { Random } from "./random.ts";
import { type Report, Trial } from "./trial.ts";
import type { World } from "./world.ts";

const manifestOf = (steps: object[]): any => ({ schemaVersion: "1.0", steps });

/** A run that takes `count` signals, one after another or side by side. Its output has what each wait gave. */
function waiterFor(random: Random, count: number, timeout?: string) {
  // The lookback covers the clocks that are set wrong.
  const wait = { id: "wait", type: "wait", signal: random.pick(["paid", ["void", "paid"]]), key: "A", lookback: "1d" };
  const post = {
    id: "post",
    type: "webhook",
    url: "https://shop.test/post",
    body: { text: "post@{{ index }} " },
    timeoutMs: 4000,
  };
  const steps = [
    ...(random.chance(0.4) ? [{ ...post, when: "index == 1" }] : []),
    timeout ? { ...wait, timeout, onTimeout: "continue" } : wait,
  ];
  const concurrency = random.pick([1, count]);
  const loop = { id: "each", type: "loop", loop: { source: "rows", concurrency }, steps };
  const inner = { ...manifestOf([loop]), variables: [{ key: "rows", type: "json", value: [...Array(count).keys()] }] };
  return {
    concurrency,
    manifest: random.chance(0.25) ? manifestOf([{ id: "sub", type: "sub-run", manifest: inner }]) : inner,
  };
}

/** One seed of signals: senders and waiters who come in any order, and signals that are for somebody else. */
export async function simulateSignals(seed: number, show?: (world: World, request: object) => void): Promise<Report> {
  const random = new Random("signals", seed);
  const trial = new Trial({
    seed,
    platform: random.pick(["lambda", "lambda", "laptop"] as const),
    latencyMs: random.pick([3, 30]),
  });
  const { world, operator } = trial;
  const [count, timeout, isDirect] = [random.int(1, 3), random.pick([undefined, undefined, "8s"]), random.chance(0.2)];
  const { manifest, concurrency } = waiterFor(random, count, timeout);
  show?.(world, { manifest });

  /** Ours, in the order in which they were stored. */
  const stored: { data: number; at: number }[] = [];
  world.store.observers.push(({ sk, data }, replaced) => {
    const signal = sk.includes("signal/") && !replaced && JSON.parse(data);
    if (signal && typeof signal.data === "number") stored.push({ data: signal.data, at: world.timeline.now });
  });
  const struck: Fault[] = [];
  world.faults = randomFaults(random, FAULTS, struck);
  const pause = () => world.timeline.sleep(random.pick([0, 0, 1, 10]) * random.int(0, 400));

  const runIds = ["first", "second"].slice(0, isDirect ? 1 : random.int(1, 2));
  const [submitted] = runIds.map((runId) => pause().then(() => operator.submit(runId, { manifest })));
  async function send(data: number): Promise<void> {
    await Promise.all([pause(), isDirect && submitted]);
    const request = { key: `${data}`, scope: [] };
    await operator.request(async (engine) => {
      if (!isDirect) return sendSignal(engine, { tenant: TENANT, name: "paid", key: "A", data }, request);
      return signalRun(
        engine,
        await requireRun(engine.table, { tenant: TENANT, runId: "first" }),
        "paid",
        data,
        request,
      );
    }, "RUN_FINISHED");
  }
  for (let data = 0; data < count; data++) void send(data);
  const stranger = random.pick([{ tenant: "other" }, { key: "B" }, { name: "sent" }]);
  void operator.request((engine) =>
    sendSignal(engine, { tenant: TENANT, name: "paid", key: "A", data: "theirs", ...stranger }),
  );
  await trial.settle();

  const histories = await trial.check();
  const order = stored.map(({ data }) => data);
  assert.equal(new Set(order).size, order.length, "signals: one was stored twice");
  for (const runId of runIds) {
    const { run, output } = histories.find((history) => history.run.runId === runId)!;
    assert.equal(run.status, "completed", `signals: ${runId} is ${run.status}`);
    const taken = (output as any[]).flatMap(({ received, data }) => (received ? [data] : []));
    const [got, first] = [taken, order.slice(0, taken.length)].map((list) =>
      (concurrency > 1 ? list.toSorted() : list).join(),
    );
    assert.equal(got, first, `signals: ${runId} took ${taken} of ${order}`);

    const events = histories
      .filter((one) => (one.run.parent?.runId ?? one.run.runId) === runId)
      .flatMap((one) => one.events);
    const heard = new Set(events.flatMap(({ type, owner }) => (type === "signal.received" ? owner?.frame : [])));
    const missed = events.filter(({ type, owner }) => type === "wait.started" && !heard.has(owner?.frame));
    const next = stored[taken.length];
    for (const { data } of struck.includes("clockSkew") || !next ? [] : missed)
      assert(next.at >= Date.parse(data.until), `signals: a wait of ${runId} timed out with one in the store`);
  }
  const listeners = world.store.itemsOf("signal").filter(({ sk }) => sk.startsWith("listener"));
  assert.equal(listeners.length, 0, "signals: a finished run still listens");

  const digest = JSON.stringify([world.timeline.now, world.store.meter]);
  if (random.chance(0.2)) {
    const ledgerRows = world.store.itemsOf("ledger").length;
    for (const runId of runIds) void operator.request((engine) => deleteRun(engine, { tenant: TENANT, runId }));
    await trial.settle(true);
    checks.checkErased(world, ledgerRows);
  }
  return { struck, compared: false, tasks: histories.reduce((sum, { run }) => sum + run.settled, 0), digest };
}
