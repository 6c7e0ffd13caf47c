import { describe, expect, it, onTestFinished } from "vitest";
import { ExecutionClient, InProcessExecutionEngine } from "../../packages/sdk/index.ts";
import { testClock } from "../../packages/sdk/testing.ts";
import { declare, manifestOf, sleep, waitFor } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";

function open(options) {
  const engine = new InProcessExecutionEngine(options);
  onTestFinished(() => engine.close());
  return { engine, client: new ExecutionClient(engine) };
}

it("a test clock takes a run through one wait after another, and no further", async () => {
  const clock = testClock();
  const { client } = open({ clock });
  const manifest = manifestOf([sleep("30s"), sleep("3d", { id: "long" }), waitFor("paid", "A", { timeout: "7d" })]);
  const run = await client.submit({ manifest });
  await clock.advance("3d");
  expect((await client.status(run)).waits).toMatchObject([{ stepId: "long" }]);
  await clock.advance("6d");
  expect((await client.status(run)).stopReason).toBe("awaiting_signal");
  await client.signalRun(run, "paid", { data: 1 });
  expect((await client.follow(run)).result.output).toMatchObject({ data: 1 });
  await expect(clock.advance("soon")).rejects.toThrow("not a duration");
});

describe("a schedule in the config", () => {
  const agents = { job: manifestOf([sleep("{{ takes }}")], declare({ scheduledFor: "", takes: "1s" })) };
  const setUp = (more, from = "2027-10-29T12:00:00Z") => {
    const [clock, storeDirectory] = [testClock(from), scratchFolder()];
    const start = async (fields = more) => {
      const schedules = { job: { cron: "30 2 * * *", timeZone: "Europe/Berlin", agent: "job", ...fields } };
      const { engine } = open({ clock, storeDirectory, agents, configuration: { schedules } });
      await engine.schedules.list();
      await clock.advance(0);
      return engine;
    };
    return { clock, start };
  };
  const runsOf = async (engine) => (await engine.api.request("GET", "/v1/runs")).runs.reverse();
  const timesOf = async (engine) =>
    (await runsOf(engine)).map(({ metadata }) => metadata.scheduledFor.slice(5, 16)).sort();

  it("fires once a night with two engines on its store, on the night that the clocks go back too", async () => {
    const { clock, start } = setUp({ overlap: "allow" });
    const [engine] = [await start(), await start()];
    await clock.advance("3d");
    expect(await timesOf(engine)).toEqual(["10-30T00:30", "10-31T00:30", "11-01T01:30"]);
    const [first] = await runsOf(engine);
    expect((await engine.result(first)).variables.scheduledFor).toBe("2027-10-30T00:30:00.000Z");
  });

  it.each([
    [{ catchUp: "2d", overlap: "allow" }, ["10-31T00:30", "11-01T01:30"]],
    [{ catchUp: "2d" }, ["11-01T01:30"]],
    [{}, []],
  ])("with %j catches up %j after three days down", async (fields, times) => {
    const { clock, start } = setUp(fields);
    await (await start()).close();
    await clock.advance("3d");
    const engine = await start();
    expect(await timesOf(engine)).toEqual(times);
    expect((await engine.schedules.get("job")).last.outcome).toBe(times.length ? "started" : "missed");
  });

  it.each([
    ["skip", ["completed", "suspended"]],
    ["queue", ["completed", "suspended", "queued"]],
    ["allow", ["completed", "suspended", "suspended"]],
  ])("with overlap: %s leaves runs of a day and a half %j", async (overlap, statuses) => {
    const { clock, start } = setUp({ overlap, variables: { takes: "36h" } }, "2027-06-01T00:00:00Z");
    const engine = await start();
    await clock.advance("2d1h");
    expect((await runsOf(engine)).map(({ status }) => status)).toEqual(statuses);
  });

  it("makes up nothing for a pause, or for a line that has changed", async () => {
    const { clock, start } = setUp({ catchUp: "9d" });
    const engine = await start();
    await engine.schedules.pause("job");
    await clock.advance("2d");
    await engine.schedules.resume("job");
    await clock.advance("1d");
    await engine.close();
    expect(await timesOf(await start({ cron: "0 9 * * *", catchUp: "9d" }))).toEqual(["11-01T01:30"]);
  });
});
