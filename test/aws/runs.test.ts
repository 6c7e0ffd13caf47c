// What only AWS can show. The sweeper runs only when a test calls it, so that it hides no lost wake-up.
import { inflateRawSync } from "node:zlib";
import { Webhook } from "standardwebhooks";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from "vitest";
import { stepFunctionsDrivers } from "../../packages/aws/drivers.ts";
import { dynamoTable } from "../../packages/aws/table.ts";
import { MAX_HOPS } from "../../packages/engine/driver/step.ts";
import { SECRETS } from "../support/backend.ts";
import { forEach, gate, manifestOf, say, sayEach } from "../support/manifests.ts";
import { echoRule } from "../support/model.ts";
import { type AwsBackend, startAwsBackend } from "./backend.ts";
import { awsError, type Reply } from "./stand-ins/gateway.ts";
import { functionOf } from "./stand-ins/graph.ts";
import { startMeter } from "./stand-ins/meter.ts";
import { clientConfig } from "./stand-ins/tools.ts";

let t: AwsBackend;
let read: ReturnType<typeof startMeter>;

const asked = () => t.model.calls.map(({ prompt }) => prompt);

/** The meter's reading once every driver has ended. */
async function counted() {
  await expect.poll(async () => (await read()).executions.filter(({ ended }) => !ended), { interval: 250 }).toEqual([]);
  return read();
}

async function submitWithoutDriver(steps: number, reply: Reply = { status: 200, body: "{}" }) {
  t.cloud.gateway.fault = ({ operation }, pass) => (operation === "states:StartExecution" ? reply : pass());
  const runId = await t.admin.submit({ manifest: manifestOf(sayEach(steps)) });
  t.cloud.gateway.fault = undefined;
  return runId;
}

beforeAll(async () => {
  t = await startAwsBackend({ sweeping: false });
});
afterAll(() => t?.stop());
beforeEach(() => {
  Object.assign(t.model, { calls: [], rule: echoRule });
  Object.assign(t.web, { requests: [], rule: () => undefined });
  read = startMeter(t.cloud);
});
afterEach(async () => {
  t.cloud.gateway.fault = undefined;
  for (const { largestPayloadBytes } of (await counted()).executions)
    expect(largestPayloadBytes).toBeLessThanOrEqual(1024);
  expect(t.cloud.denied).toEqual([]);
});

describe("a run on AWS", () => {
  it("takes one invocation, one transaction and at most 10 write units for each model step", async () => {
    t.model.rule = () => ({ text: "x".repeat(1000) });
    expect(await t.admin.run({ manifest: manifestOf(sayEach(20)) })).toMatchObject({
      status: "completed",
      usage: { steps: 20 },
    });
    const { calls } = await counted();
    const invocations: (typeof calls)[] = [];
    for (const call of calls) {
      if (call.operation === "lambda:Invoke") invocations.push([]);
      else if (call.caller === "step") invocations.at(-1)?.push(call);
    }
    expect(invocations).toHaveLength(20);
    // The first also claims its own task, and the last ends the run.
    const between = invocations.slice(1, 19).map((made) => made.filter(({ writeUnits }) => writeUnits));
    for (const writes of between)
      expect(writes.map(({ operation }) => operation)).toEqual(["dynamodb:TransactWriteItems"]);
    expect(
      between.flat().reduce((units, { writeUnits }) => units + writeUnits, 0) / between.length,
    ).toBeLessThanOrEqual(10);
  });

  it("passes a 1 MB output through S3 to the next step, and reports each step by a signed callback", async () => {
    const large = "0123456789abcdef".repeat(65_536);
    t.model.rule = ({ prompt }) => ({ text: prompt === "s1" ? large : `${prompt.length}` });
    const steps = [say("s1", { outputVariable: "large" }), say("measure", { prompt: "{{ large }}" })];
    const run = await t.admin.run({ manifest: manifestOf(steps), callback: { url: `${t.web.url}/hook` } });
    expect(run).toMatchObject({ status: "completed", output: `${large.length}` });

    const { calls } = await counted();
    expect(calls.some(({ operation, bytes }) => operation === "s3:PutObject" && bytes >= large.length)).toBe(true);
    expect(Math.max(...calls.flatMap(({ itemBytes }) => itemBytes))).toBeLessThan(8192);
    const signature = new Webhook((await t.admin.get("/v1/callback-secret")).secret);
    const types = t.web.at("/hook").map(({ text, headers }) => (signature.verify(text, headers) as any).type);
    expect(types).toEqual(["run.started", "step.completed", "step.completed", "run.completed"]);
  });

  it("streams a result that is larger than a buffered Lambda response can be", async () => {
    const large = "x".repeat(7_000_000);
    t.model.rule = ({ prompt }) => ({ text: prompt === "s1" ? large : "done" });
    const { runId } = await t.admin.run({ manifest: manifestOf(sayEach(1)) });
    expect((await t.admin.get(`/v1/runs/${runId}/result`)).output === large).toBe(true);
  });

  it("goes on after its function is killed, repeating only the call in flight", async () => {
    t.model.rule = (call) => {
      if (t.model.calls.length !== 2) return echoRule(call);
      t.cloud.functions.step.kill();
    };
    expect(await t.admin.run({ manifest: manifestOf(sayEach(3)) })).toMatchObject({
      status: "completed",
      usage: { steps: 3 },
    });
    expect(asked()).toEqual(["s1", "s2", "s2", "s3"]);
    expect((await counted()).executions.flatMap(({ states }) => states)).toContain("Recover");
  });

  it("is accepted when its StartExecution is dropped or refused, and the sweeper starts it", async () => {
    const runIds = [await submitWithoutDriver(1), await submitWithoutDriver(1, awsError("ExecutionLimitExceeded"))];
    expect((await read()).executions).toEqual([]);
    await expect.poll(() => t.cloud.sweep().then(() => asked().length), { interval: 500 }).toBe(2);
    for (const runId of runIds) expect(await t.admin.settled(runId)).toMatchObject({ status: "completed" });
    expect(t.cloud.functions.sweeper.log).toMatch(/"CloudWatchMetrics".*"OverdueRuns":[12]/);
  });

  it("hands over to a fresh driver after the last hop that one may take", async () => {
    const runId = await submitWithoutDriver(4);
    const env = functionOf(t.cloud.graph, "Step").inputs.environment.variables;
    const machines = { express: env.STEPWELL_EXPRESS_MACHINE, standard: env.STEPWELL_STANDARD_MACHINE };
    const worn = { tenant: "default", runId, driver: "worn", lane: "express", hops: MAX_HOPS - 2 } as const;
    await stepFunctionsDrivers(machines, clientConfig(t.cloud.moto.url)).start(worn);
    expect(await t.admin.settled(runId)).toMatchObject({ status: "completed" });
    const drivers = (await counted()).calls.flatMap(({ input }) => input.hop?.driver ?? []);
    expect(drivers).toEqual(["worn", "worn", expect.not.stringMatching("worn"), drivers[2]]);
    expect(asked()).toEqual(["s1", "s2", "s3", "s4"]);
  });

  it("hands over when what is left of an Express driver's life is too short for the next task", async () => {
    const runId = await submitWithoutDriver(2);
    const env = functionOf(t.cloud.graph, "Step").inputs.environment.variables;
    const machines = { express: env.STEPWELL_EXPRESS_MACHINE, standard: env.STEPWELL_STANDARD_MACHINE };
    const old = {
      tenant: "default",
      runId,
      driver: "old",
      lane: "express",
      hops: 3,
      since: Date.now() - 200_000,
    } as const;
    await stepFunctionsDrivers(machines, clientConfig(t.cloud.moto.url)).start(old);
    expect(await t.admin.settled(runId)).toMatchObject({ status: "completed" });
    const started = (await counted()).calls.filter(
      ({ caller, operation }) => caller === "step" && operation === "states:StartExecution",
    );
    expect(started.map(({ input }) => input.stateMachineArn)).toEqual([machines.express]);
  });

  it("makes the model calls that are ready in one invocation", async () => {
    const each = forEach("", [say("a")], { maxIterations: 8, concurrency: 8 });
    expect(await t.admin.run({ manifest: manifestOf([each]) })).toMatchObject({ usage: { steps: 8 } });
    const { requests, executions } = await counted();
    expect([requests["lambda:Invoke"], executions.length]).toEqual([1, 1]);
  });

  it("gives a code step variables too large for an invocation, through a URL that is gone afterwards", async () => {
    t.model.rule = () => ({ text: "x".repeat(7_000_000) });
    const count = { id: "count", type: "code", language: "javascript", code: "variables.large.length" };
    const run = await t.admin.run({ manifest: manifestOf([say("s1", { outputVariable: "large" }), count]) });
    expect(run).toMatchObject({ status: "completed", output: 7_000_000 });
    const { calls } = await counted();
    const { url } = calls.find(({ caller, operation }) => caller === "step" && operation === "lambda:Invoke")!.input;
    expect((await fetch(url)).status).toBe(404);
  });

  it("keeps secrets out of the table, the machines and the logs", async () => {
    t.model.rule = () => ({ status: 401, error: { message: `Incorrect API key: ${SECRETS.MODEL_KEY}` } });
    const { error } = await t.admin.run({ manifest: manifestOf(sayEach(1)) });
    expect(t.model.calls[0].headers.authorization).toContain(SECRETS.MODEL_KEY);
    const logs = Object.values(t.cloud.functions).map(({ log }) => log);
    const inflated = (key: string, value: any) =>
      key === "B" ? inflateRawSync(Buffer.from(value, "base64")).toString() : value;
    const written = JSON.stringify([t.cloud.gateway.calls.map(({ input }) => input), logs, t.cloud.graph], inflated);
    expect(written).toContain(error.code);
    for (const secret of [t.adminKey, ...Object.values(SECRETS)]) expect(written.includes(secret), secret).toBe(false);
  });

  it("repeats no call when a commit lands and its reply is lost, or is throttled", async () => {
    let commits = 0;
    t.cloud.gateway.fault = async ({ caller, operation }, pass) => {
      if (caller !== "step" || operation !== "dynamodb:TransactWriteItems") return pass();
      commits += 1;
      if (commits === 4)
        return awsError("TransactionCanceledException", { CancellationReasons: [{ Code: "ThrottlingError" }] });
      const reply = await pass();
      return commits === 2 ? undefined : reply;
    };
    expect(await t.admin.run({ manifest: manifestOf(sayEach(4)) })).toMatchObject({
      status: "completed",
      usage: { steps: 4 },
    });
    expect(asked()).toEqual(["s1", "s2", "s3", "s4"]);
  });

  it("stays on Express for a task whose time-out is longer than a driver's life", async () => {
    const slow = { id: "slow", type: "code", language: "javascript", code: "1", timeoutMs: 600_000 };
    expect(await t.admin.run({ manifest: manifestOf([...sayEach(1), slow]) })).toMatchObject({ status: "completed" });
    expect((await counted()).executions.map(({ lane }) => lane)).toEqual(["express"]);
  });

  it("waits out Retry-After in the state machine, not in a function", async () => {
    t.model.rule = (call) =>
      t.model.calls.length > 1 ? echoRule(call) : { status: 429, error: {}, headers: { "retry-after": "3" } };
    expect(await t.admin.run({ manifest: manifestOf(sayEach(1)) })).toMatchObject({
      status: "completed",
      usage: { steps: 1 },
    });
    expect((await counted()).executions.flatMap(({ states }) => states)).toContain("Wait");
  });

  it("holds no execution while it waits for an approval", async () => {
    const run = await t.admin.run({ manifest: manifestOf([gate("ask"), ...sayEach(1)]) });
    expect(run.status).toBe("suspended");
    await counted();
    await t.admin.decide(run, { approved: true });
    expect(await t.admin.settled(run.runId)).toMatchObject({ status: "completed" });
  });
});

describe("the stand-ins", () => {
  it("refuse, and record, a call that the caller's role does not allow", async () => {
    const { gateway, graph, denied } = t.cloud;
    const asStep = { ...clientConfig(gateway.url), credentials: { accessKeyId: "step", secretAccessKey: "test" } };
    const table = dynamoTable(functionOf(graph, "Step").inputs.environment.variables.STEPWELL_TABLE, asStep);
    await expect(table.list({ pk: "any", limit: 1 })).resolves.toEqual([]);
    await expect(dynamoTable("another", asStep).get({ pk: "a", sk: "b" })).rejects.toThrow("AccessDenied");
    expect(denied.splice(0)).toMatchObject([{ caller: "step", operation: "dynamodb:GetItem" }]);
  });
});
