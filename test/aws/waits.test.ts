import { setTimeout } from "node:timers/promises";
import { expect, it, onTestFinished } from "vitest";
import { jobSurvivesKills } from "../e2e/killed.ts";
import { manifestOf, sleep } from "../support/manifests.ts";
import { startAwsBackend } from "./backend.ts";

it("a job that waits survives the death of every function at each stage, and so does a schedule", async () => {
  const { admin: api, model, web, cloud, stop } = await startAwsBackend();
  onTestFinished(stop);
  await jobSurvivesKills({ api, model, web }, async () => {
    for (const name of ["step", "api"]) cloud.functions[name].kill();
    return api;
  });
});

it("a sleep of any length ends within 2 s of its time, with one sweep a minute", async () => {
  const { admin, cloud, stop } = await startAwsBackend({ sweeping: false });
  onTestFinished(stop);
  const runIds = [];
  for (const duration of ["500ms", "20s", "62s", "93s"])
    runIds.push(await admin.submit({ manifest: manifestOf([sleep(duration)]) }));
  for (const seconds of [25, 60]) await setTimeout(seconds * 1000).then(cloud.sweep);

  for (const runId of runIds) {
    await expect.poll(async () => (await admin.get(`/v1/runs/${runId}`)).status, { interval: 1000 }).toBe("completed");
    const events = await admin.events(runId);
    // The times are the engine's own, in the log.
    const lateMs = Date.parse(events.at(-1).timestamp) - Date.parse(events.find(({ data }) => data.until).data.until);
    expect([lateMs >= 0, lateMs < 2000], `${lateMs} ms late`).toEqual([true, true]);
  }
});
