import assert from "node:assert/strict";
import { test } from "node:test";
import { InProcessExecutionEngine } from "stepwell";
import { testClock } from "stepwell/testing";

test("the digest is filed once a night, also when the clocks go back, and lists the review that was skipped", async () => {
  const clock = testClock("2027-10-29T12:00:00Z");
  const engine = new InProcessExecutionEngine({
    clock,
    configuration: { agents: "./agents", module: "./app.ts" },
  });
  await engine.schedules.put("digest", { cron: "30 2 * * *", timeZone: "Europe/Berlin", agent: "digest" });

  await clock.advance("3d");

  const { runs } = await engine.api.request("GET", "/v1/runs");
  const nights = ["2027-11-01T01:30:00.000Z", "2027-10-31T00:30:00.000Z", "2027-10-30T00:30:00.000Z"];
  assert.deepEqual(
    runs.map(({ output }) => output),
    nights.map((night) => ({ night, stars: [5, 2], unrated: ["???"] })),
  );
});
