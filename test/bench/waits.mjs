import v8 from "node:v8";
import vm from "node:vm";
import { countedEngine, source } from "./counted.mjs";
import { timed } from "./processes.mjs";

v8.setFlagsFromString("--expose-gc");
const collect = vm.runInNewContext("gc");

function liveHeap() {
  collect();
  collect();
  return process.memoryUsage().heapUsed;
}

const waiting = (key) => ({
  schemaVersion: "1.0",
  steps: [{ id: "paid", type: "wait", signal: "paid", key, timeout: "30d" }],
});

export async function waits(_, report) {
  const [{ sweep }, { sendSignal }] = await Promise.all(["engine/driver/sweep", "engine/signals/send"].map(source));
  const { engine, close, readsOf, submitMany } = await countedEngine();
  const { table } = engine;
  const park = (runs, keyOf) => submitMany(runs, (n) => ({ manifest: waiting(keyOf(n)) }));
  const readsOfIdleSweep = () => readsOf(() => sweep(engine));

  async function msForEach(waiters) {
    const key = `shared ${waiters}`;
    await park(waiters, () => key);
    const completed = async () => (await table.list({ pk: "runs#default#completed", limit: 100_000 })).length;
    const before = await completed();
    const ms = await timed(() =>
      sendSignal(engine, { tenant: "default", name: "paid", key }).then(() => engine.drivers.idle()),
    );
    if ((await completed()) - before !== waiters) throw new Error("The signal has not reached every waiter.");
    return ms / waiters;
  }

  const empty = await readsOfIdleSweep();
  // The first runs fill the bounded caches.
  await park(20_000, (n) => `first ${n}`);
  const heap = liveHeap();
  await park(80_000, (n) => `later ${n}`);
  report.target(
    "KB of live heap for each run from 20,000 to 100,000 that wait for a signal",
    (liveHeap() - heap) / 1024 / 80_000,
    { atMost: 0.05 },
  );
  report.target("An idle sweep's reads with those, over its reads with none", (await readsOfIdleSweep()) / empty, {
    atMost: 1,
  });

  const [few, many] = [await msForEach(1000), await msForEach(10_000)];
  report.table(["Waiters for one signal", "1,000", "10,000"], [["ms for each", few.toFixed(2), many.toFixed(2)]]);
  report.target("A signal's time for each of 10,000 waiters, over that for each of 1,000", many / few, { atMost: 1.5 });
  await close();
}
