import { expect, test } from "vitest";
import { FAULTS } from "./faults.ts";
import { simulate } from "./simulate.ts";
import type { Report } from "./trial.ts";

const SEEDS = 200;

test(`${SEEDS} seeds keep every promise, and between them meet every fault`, { timeout: 120_000 }, async () => {
  const reports: Report[] = [];
  // Ten seeds share a workload. Half of each ten meet twice as many workloads.
  for (const seed of Array.from({ length: SEEDS }, (_, n) => 2 * n)) {
    const report = await simulate(seed).catch((cause) => {
      throw new Error(`Seed ${seed} failed. Replay it with: npm run simulate -- --seed ${seed}`, { cause });
    });
    reports.push(report);
  }
  expect(new Set(reports.flatMap(({ struck }) => struck))).toEqual(new Set(FAULTS));
  expect(reports.filter(({ compared }) => compared).length).toBeGreaterThan(SEEDS * 0.5);
});

test("40 seeds of flow control keep every promise", { timeout: 60_000 }, async () => {
  const reports: Report[] = [];
  for (let seed = 7; seed < 400; seed += 10) reports.push(await simulate(seed));
  expect(reports.filter(({ struck }) => struck.length).length).toBeGreaterThan(20);
});

test.each([1001, 1004, 1007])("the seed %i gives the same history whatever ran before it", async (seed) => {
  const first = await simulate(seed);
  await simulate(2002);
  expect(await simulate(seed)).toEqual(first);
  expect((await simulate(seed + 5)).digest).not.toBe(first.digest);
});
