import { startStepwell } from "./contenders/stepwell.mjs";
import { median, timed } from "./processes.mjs";

const ITERATIONS = 500;

/** The model answers "rows-N" with a list of N rows of 1 KB. The loop stops early, so the source's length is all that varies. */
const loopOver = (rows, iterations) => ({
  schemaVersion: "1.0",
  model: "bench/instant",
  steps: [
    { id: "rows", type: "prompt", prompt: "List them.", model: `bench/rows-${rows}`, outputVariable: "rows" },
    {
      id: "each",
      type: "loop",
      loop: { source: "rows", maxIterations: iterations, outputMode: "final" },
      steps: [{ id: "ask", type: "prompt", prompt: "Describe {{ item.id }}." }],
    },
  ],
});

/** A process caches 8 MB of values, so one source fits in that and the other does not. */
export async function loops(modelUrl, report) {
  const server = await startStepwell(modelUrl);
  const msOf = (manifest) => timed(async () => server.settled(await server.submit(manifest)));
  const msEach = async (rows) =>
    ((await msOf(loopOver(rows, ITERATIONS + 1))) - (await msOf(loopOver(rows, 1)))) / ITERATIONS;
  const ratios = [];
  for (let round = 0; round < 5; round++) ratios.push((await msEach(9000)) / (await msEach(7000)));
  await server.stop();
  report.target("An iteration over a 9 MB source, over one over 7 MB", median(ratios), { atMost: 1.2 });
}
