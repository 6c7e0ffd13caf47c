import { expect, it } from "vitest";
import { latch, until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

const NIGHTLY = { cron: "30 2 * * *", timeZone: "Europe/Berlin", agent: "triage", variables: { title: "Night" } };

export const schedules = suite("schedules", (t) => {
  const put = (more = {}, id = "job") => t.api.call("PUT", `/v1/schedules/${id}`, { ...NIGHTLY, ...more });
  const runs = async () => (await t.api.get("/v1/runs")).runs;

  it("fire each time once until they are paused, and say which time a run is for", async () => {
    await put({ cron: "* * * * * *", overlap: "allow" });
    await until(async () => (await runs()).length >= 2);
    const { last } = await t.api.ok("POST", "/v1/schedules/job/pause");
    const times = (await runs()).map(({ metadata }) => Date.parse(metadata.scheduledFor)).sort();
    expect(times).toEqual(times.map((_, at) => times[0] + at * 1000));
    expect(await t.api.settled(last.runId)).toMatchObject({
      status: "completed",
      metadata: { schedule: "job", scheduledFor: last.scheduledFor },
    });
    expect(await t.api.get("/v1/schedules/job")).toMatchObject({ paused: true, last });
  });

  it("name a time that the clocks skip or repeat once", async () => {
    await put();
    const next = async (from) => (await t.api.get(`/v1/schedules/job?from=${from}`)).next.slice(0, 3);
    expect(await next("2027-03-27T00:00:00Z")).toEqual([
      "2027-03-27T01:30:00.000Z",
      "2027-03-28T01:00:00.000Z",
      "2027-03-29T00:30:00.000Z",
    ]);
    expect(await next("2027-10-30T00:00:00Z")).toEqual([
      "2027-10-30T00:30:00.000Z",
      "2027-10-31T00:30:00.000Z",
      "2027-11-01T01:30:00.000Z",
    ]);
  });

  it("run now under their rule for overlaps", async () => {
    const held = latch();
    t.model.rule = () => held.opened.then(() => ({ text: "Done" }));
    const runNow = (headers?) => t.api.call("POST", "/v1/schedules/job/run", undefined, headers);
    await put();
    const first = (await runNow({ "idempotency-key": "k" })).body;
    expect((await runNow()).body.error.code).toBe("SCHEDULE_BUSY");
    expect((await runNow({ "idempotency-key": "k" })).body.runId).toBe(first.runId);

    await put({ overlap: "queue" });
    const second = (await runNow()).body;
    expect(second).toMatchObject({ status: "queued", waits: [{ kind: "queue" }] });
    await until(() => t.model.calls.length);
    held.open();
    const [{ stoppedAt }, { output }] = [await t.api.settled(first.runId), await t.api.settled(second.runId)];
    const began = (await t.api.events(second.runId)).find(({ type }) => type === "step.started").timestamp;
    expect([output, began >= stoppedAt]).toEqual(["Done", true]);
  });

  it.each([
    [{ cron: "30 2 * *" }, "cron: This has 4 fields"],
    [{ cron: "0 9 * * ? *" }, "EventBridge"],
    [{ cron: "0 9 ? * MON *" }, "EventBridge"],
    [{ cron: "61 2 * * *" }, "minute"],
    [{ cron: "0 0 30 2 *" }, "no date that exists"],
    [{ timeZone: "Berlin" }, 'Did you mean "Europe/Berlin"?'],
    [{ timeZone: "BST" }, "not a time zone"],
    [{ catchUp: "soon" }, "not a duration"],
    [{ agent: "trage" }, 'Did you mean "triage"?'],
    [{ variables: { titel: "x" } }, 'Did you mean "title"?'],
  ])("refuse %j, and store nothing", async (fields, fix) => {
    const { status, body } = await put(fields);
    expect([status, body.error.message]).toEqual([400, expect.stringContaining(fix)]);
    expect((await t.api.get("/v1/schedules")).schedules).toEqual([]);
  });

  it("belong to one tenant, and those of the config can only be paused and run", async () => {
    await put({}, "a");
    await put({}, "b");
    const page = await t.api.get("/v1/schedules?limit=1");
    const rest = await t.api.get(`/v1/schedules?after=${page.next}`);
    expect([...page.schedules, ...rest.schedules].map(({ id }) => id)).toEqual(["a", "b"]);
    expect((await t.admin.call("GET", "/v1/schedules/a")).status).toBe(404);
    await t.api.ok("DELETE", "/v1/schedules/a");
    expect((await t.api.call("GET", "/v1/schedules/a")).status).toBe(404);

    expect((await t.admin.call("DELETE", "/v1/schedules/leap")).body.error.code).toBe("SCHEDULE_IN_CONFIG");
    expect(await t.admin.ok("POST", "/v1/schedules/leap/pause")).toMatchObject({ source: "config", paused: true });
    const { runId } = await t.admin.ok("POST", "/v1/schedules/leap/run");
    expect((await t.admin.settled(runId)).output).toContain("Leap day");
  });
});
