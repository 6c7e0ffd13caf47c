import { expect, test } from "vitest";
import { callsOf } from "../../packages/core/schema/messages.ts";
import { step } from "../../packages/engine/driver/step.ts";
import { calling, logging, Stage, usesTools } from "../simulation/stage.ts";
import { MINUTE } from "../simulation/timeline.ts";
import { manifestOf, say } from "../support/manifests.ts";

const work = { manifest: manifestOf([say("work", { tools: ["*"] })]) };
const hello = { manifest: manifestOf([say("hello")]) };

test("a step that is delivered again while its ten-minute tool runs does nothing, and is charged once", async () => {
  const stage = new Stage({ tools: { mail: { ms: 10 * MINUTE, timeoutMs: 14 * MINUTE } }, model: usesTools("mail") });
  const runId = await stage.submit(work);
  await stage.until(() => stage.executed.length);
  const invocation = stage.platform.invocations.at(-1)!;
  for (let minute = 0; minute < 3; minute++) {
    await stage.pass(3 * MINUTE);
    expect(await stage.during(stage.platform.invoke((engine) => step(engine, invocation)))).toEqual({ next: "stop" });
  }
  expect(await stage.stopped(runId)).toMatchObject({ output: '["mail"]', usage: { steps: 3 } });
  expect(stage.executed).toHaveLength(1);
});

test("of two workers on one step, one commits, and the log shows both attempts", async () => {
  const stage = new Stage({ model: () => ({ text: `answer ${stage.asked.length}` }) });
  stage.zombieMs = 20 * MINUTE;
  stage.inject("zombie", logging("model.completed"));
  const run = await stage.run(hello);
  expect(run).toMatchObject({ output: "answer 2", usage: { steps: 1 } });
  const types = (await stage.events(run.runId, "model.")).map(({ type }) => type.slice(6));
  expect(types).toEqual(["started", "retry", "started", "text.delta", "completed", "usage"]);
  expect((await stage.get("/v1/usage")).steps).toBe(1);
});

test("an idempotent tool that is killed after its effect runs again with the same key", async () => {
  const stage = new Stage({ tools: { save: { effect: "idempotent" } }, model: usesTools("save") });
  stage.inject("crashAfter", calling("save"));
  expect(await stage.run(work)).toMatchObject({ status: "completed", usage: { steps: 3 } });
  const [first, second] = stage.executed.map(({ idempotencyKey }) => idempotencyKey);
  expect(second).toBe(first);
});

test("an irreversible tool that is killed after its effect stops the run, and never runs again unasked", async () => {
  const stage = new Stage({ tools: { mail: {} }, model: usesTools("mail") });
  stage.inject("crashAfter", calling("mail"));
  const { runId, stopReason } = await stage.run(work);
  expect(stopReason).toBe("outcome_unknown");
  expect((await stage.call("POST", `/v1/runs/${runId}/resume`)).body.error.code).toBe("OUTCOME_REQUIRED");
  await stage.call("POST", `/v1/runs/${runId}/resume`, { outcome: { output: "sent" } });
  expect(await stage.stopped(runId)).toMatchObject({ output: '["sent"]' });
  expect(stage.executed).toHaveLength(1);
});

test("a worker that finishes after its run timed out commits nothing, and there is one final callback", async () => {
  const stage = new Stage();
  stage.zombieMs = 4 * MINUTE;
  stage.inject("zombie", logging("model.completed"));
  const run = await stage.run({ ...hello, timeoutMs: 30_000, callback: { url: "https://app.test/" } });
  expect(run).toMatchObject({ stopReason: "timeout", usage: { steps: 0 } });
  expect(stage.posted.map(({ body }) => JSON.parse(body ?? "").type)).toEqual(["run.started", "run.failed"]);
  expect(await stage.events(run.runId, "model.completed")).toEqual([]);
});

test.each(["crashBefore", "crashAfter"] as const)(
  "%s each write in turn leaves a history in which every call has its result",
  async (fault) => {
    const tools = { look: { effect: "read" }, save: { effect: "idempotent" }, mail: {} } as const;
    let [boundary, struck] = [0, true];
    while (struck) {
      const stage = new Stage({ tools, model: usesTools("look", "save", "mail") });
      const runId = await stage.submit(work);
      let writes = 0;
      stage.inject(fault, (site) => site.writes && writes++ === boundary);
      if ((await stage.stopped(runId)).stopReason === "outcome_unknown") {
        const answer = stage.executed.some(({ name }) => name === "mail")
          ? { outcome: { output: "mail" } }
          : { retry: true };
        await stage.call("POST", `/v1/runs/${runId}/resume`, answer);
      }
      expect((await stage.stopped(runId)).output).toBe('["look","save","mail"]');
      expect(stage.executed.filter(({ name }) => name === "mail")).toHaveLength(1);
      for (const { messages, results } of stage.asked)
        expect(messages.flatMap(({ content }) => callsOf(content))).toHaveLength(results.length);
      struck = writes > boundary++;
    }
    expect(boundary).toBeGreaterThan(8);
  },
);

test.each(["crashBefore", "crashAfter"] as const)(
  "%s each write in turn leaves two calls of one agent with two children, and no third",
  async (fault) => {
    const agents = { helper: manifestOf([say("help")]) };
    const lead = usesTools("helper", "helper");
    let [boundary, struck] = [0, true];
    while (struck) {
      const stage = new Stage({ agents, model: (asked) => (asked.prompt === "lead" ? lead(asked) : { text: "done" }) });
      const runId = await stage.submit({ manifest: manifestOf([say("lead", { agents: ["helper"] })]) });
      let writes = 0;
      stage.inject(fault, (site) => site.writes && writes++ === boundary);
      expect(await stage.stopped(runId)).toMatchObject({ output: '["done","done"]', usage: { steps: 4 } });
      expect((await stage.get("/v1/runs")).runs).toHaveLength(3);
      struck = writes > boundary++;
    }
    expect(boundary).toBeGreaterThan(8);
  },
);

test("a crash after 20 deltas is marked by a retry, and the text after that is the one answer", async () => {
  const text = Array.from({ length: 30 }, (_, n) => `${n} `);
  const stage = new Stage({ model: () => ({ text, ms: 300 }) });
  let deltas = 0;
  stage.inject("crashAfter", (site) => logging("model.text.delta")(site) && ++deltas === 20);
  const events = await stage.events((await stage.run({ ...hello, stream: true })).runId, "model.");
  const retry = events.findIndex(({ type }) => type === "model.retry");
  const joined = (part: typeof events) => part.map(({ data }) => data.delta ?? "").join("");
  expect([joined(events.slice(0, retry)), joined(events.slice(retry))]).toEqual([
    text.slice(0, 20).join(""),
    text.join(""),
  ]);
});
