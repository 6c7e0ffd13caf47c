import { expect } from "vitest";
import { call, manifestOf, say, sleep, waitFor } from "../support/manifests.ts";
import { echoRule } from "../support/model.ts";
import { never, until } from "../support/waiting.ts";

/**
 * A job with every kind of wait, whose workers are killed at each stage. `kill` ends whatever is at work, and gives a
 * client of what takes its place.
 */
export async function jobSurvivesKills({ api: first, model, web }, kill) {
  let api = first;
  const restart = async () => {
    api = await kill();
  };
  const run = () => api.get(`/v1/runs/${runId}`);
  const later = { id: "later", type: "sub-run", detach: true, manifest: manifestOf([sleep("1s"), say("later")]) };
  const steps = [
    call("reserve", { order: "A" }),
    call("refund", { order: "A", amount: 9 }),
    sleep("1500ms"),
    later,
    waitFor("paid", "A"),
    { id: "post", type: "webhook", connection: "erp", method: "PUT", url: "/paid" },
  ];
  const seen = (path) => web.at(path).length;
  web.rule = ({ path }) => (/reserve|erp/.test(path) && seen(path) === 1 ? never() : undefined);
  model.rule = echoRule;

  await api.ok("PUT", "/v1/schedules/tick", {
    cron: "*/2 * * * * *",
    agent: "triage",
    variables: { title: "t" },
    overlap: "allow",
  });
  const runId = await api.submit({ manifest: manifestOf(steps) });
  await until(() => seen("/tools/reserve"));
  await restart();
  await until(async () => (await run()).approvals.length);
  await restart();
  await api.decide(await run(), { approved: true, input: { order: "A", amount: 5 } });
  await until(async () => (await run()).waits[0]?.kind === "sleep");
  await restart();
  await until(async () => (await run()).stopReason === "awaiting_signal");
  await restart();
  await api.ok("POST", "/v1/signals", { name: "paid", key: "A" });
  await until(() => seen("/erp"));
  await restart();

  expect(await api.settled(runId)).toMatchObject({ status: "completed", usage: { steps: 3 } });
  expect(web.at("/tools/refund").map(({ body }) => body.input.amount)).toEqual([5]);
  expect(new Set(web.at("/tools/reserve").map(({ body }) => body.idempotencyKey)).size).toBe(1);
  expect(new Set(web.at("/erp").map(({ headers }) => headers["idempotency-key"])).size).toBe(1);

  const ended = new Date().toISOString();
  await until(async () => (await api.get("/v1/schedules/tick")).last?.scheduledFor > ended);
  await api.ok("DELETE", "/v1/schedules/tick");
  const { runs } = await api.get("/v1/runs?limit=1000");
  const times = runs.flatMap(({ metadata }) => (metadata?.schedule ? Date.parse(metadata.scheduledFor) : [])).sort();
  expect(times).toEqual(times.map((_, at) => times[0] + at * 2000));
  const started = runs.filter(({ metadata }) => metadata?.startedBy === runId);
  expect([started.length, (await api.settled(started[0].runId)).output]).toEqual([1, "echo(later)"]);
}
