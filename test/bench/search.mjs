import { countedEngine, source } from "./counted.mjs";

export async function search(_, report) {
  const { listRuns } = await source("engine/runs/views/list");
  const { engine, close, readsOf, submitMany } = await countedEngine();
  const manifest = { schemaVersion: "1.0", steps: [] };
  const add = (first, runs) => submitMany(runs, (n) => ({ manifest, metadata: { shop: "all", order: first + n } }));
  const from = Date.now();
  await add(0, 50);
  await engine.clock.sleep(5);
  const to = Date.now();
  const searches = [
    ["One order", { metadata: { order: 7 } }, 1],
    [
      "One order, a status, and a field that every run has",
      { metadata: { shop: "all", order: 7 }, status: "completed" },
      1,
    ],
    ["A page of that field alone", { metadata: { shop: "all" } }, 50],
    ["The first 50 runs, by their time", { from, to }, 50],
  ];

  async function measure() {
    const counts = [];
    for (const [name, filter, expected] of searches) {
      const find = async () => {
        const { runs } = await listRuns(engine, "default", { ...filter, limit: 50 });
        if (runs.length !== expected) throw new Error(`${name}: ${runs.length} runs were found.`);
      };
      await find();
      // A process that has seen none of the runs reads the most.
      engine.stored.clear();
      counts.push(await readsOf(find));
    }
    return counts;
  }

  await add(50, 9950);
  const few = await measure();
  await add(10_000, 90_000);
  const many = await measure();
  report.table(
    ["Reads of a search", "10,000 runs", "100,000 runs"],
    searches.map(([name], at) => [name, few[at], many[at]]),
  );
  const worst = Math.max(...many.map((reads, at) => reads / few[at]));
  report.target("A search's reads among 100,000 runs, over those among 10,000", worst, { atMost: 1 });
  await close();
}
