import { expect, onTestFinished, test } from "vitest";
import { gate, manifestOf, say, sayEach } from "../../../test/support/manifests.ts";
import { startModel } from "../../../test/support/model.ts";
import { scratchFolder } from "../../../test/support/scratch.ts";
import { never, until } from "../../../test/support/waiting.ts";
import {
  createWorkerInvocation,
  ExecutionClient,
  executeWorkerInvocation,
  InProcessExecutionEngine,
} from "../index.ts";

async function setUp() {
  const model = await startModel();
  onTestFinished(model.stop);
  const mock = { driver: "openai-compatible", baseURL: model.url } as const;
  const options = { storeDirectory: scratchFolder(), configuration: { providers: { mock } }, log() {} };
  const engine = new InProcessExecutionEngine((request, { mode, signal, emit }) =>
    executeWorkerInvocation(createWorkerInvocation(request, mode), {
      ...options,
      signal,
      onMessage: (message) => message.type === "event" && emit(message.event),
    }),
  );
  const stored = new InProcessExecutionEngine({ ...options, background: false });
  onTestFinished(() => stored.close());
  return { model, mock, options, stored, client: new ExecutionClient(engine) };
}
const requestOf = (steps, more = {}): any => ({ manifest: manifestOf(steps), ...more });

test("a worker says ready, each event, then the result that it returns", async () => {
  const { options } = await setUp();
  const messages: any[] = [];
  const onMessage = (message) => messages.push(message);
  const result = await executeWorkerInvocation(createWorkerInvocation(requestOf([say("a")])), {
    ...options,
    onMessage,
  });
  expect(messages.map(({ type }) => type).join(" ")).toMatch(/^ready (event )+result$/);
  expect(messages.at(-1)).toEqual({ protocolVersion: "1.0", type: "result", result });
  expect(result.output).toBe("echo(a)");
});

test("a request's own configuration needs leave, and then sees only the variables that it is given", async () => {
  const { model, mock, options } = await setUp();
  const run = (configuration, more) =>
    executeWorkerInvocation(createWorkerInvocation(requestOf([say("a")], { configuration })), { ...options, ...more });
  const keyed = { providers: { mock: { ...mock, apiKey: { env: "PATH" } } } };
  const allowed = { allowRequestConfiguration: true };

  await expect(run(keyed, {})).rejects.toThrow(/allowRequestConfiguration/);
  await expect(run(keyed, allowed)).rejects.toThrow(/PATH is not set/);
  await expect(run({ module: "./app.ts" }, allowed)).rejects.toThrow(/cannot name the worker's files/);
  await run(keyed, { ...allowed, environment: { PATH: "given" } });
  expect(model.calls.map(({ headers }) => headers.authorization)).toEqual(["Bearer given"]);
});

test("behind a handler, a suspension is no failure, and a resume goes on from the store", async () => {
  const { client, model } = await setUp();
  const request = requestOf(sayEach(2), { budget: { maxTotalTokens: 15 }, idempotencyKey: "k" });
  const handle = await client.submit(request);
  expect(await client.submit(request)).toEqual(handle);
  await expect(client.submit({ ...request, budget: {} })).rejects.toMatchObject({ kind: "conflict" });
  expect(await client.wait(handle)).toMatchObject({ status: "suspended", stopReason: "budget_exhausted" });

  const again = {
    ...request,
    runId: handle.runId,
    attempt: 2,
    checkpointReference: "any",
    budget: { maxTotalTokens: 99 },
  };
  const { status, result } = await client.follow(await client.resume(again));
  expect([status.attempt, result?.output, model.calls.length]).toEqual([2, "echo(s2)", 2]);
});

test.each([
  ["running", say("a")],
  ["suspended", gate("a")],
])("behind a handler, cancelling a %s run reaches the store and the followers", async (state, step) => {
  const { client, model, stored } = await setUp();
  model.rule = never;
  const handle = await client.submit(requestOf([step]));
  await (state === "running" ? until(() => model.calls[0]) : client.wait(handle));
  await client.cancel(handle);

  const types: string[] = [];
  const { status } = await client.follow(handle, { onEvent: ({ type }) => types.push(type) });
  expect([status.status, (await stored.status(handle)).status]).toEqual(["cancelled", "cancelled"]);
  expect(types.filter((type) => type === "run.cancelled")).toHaveLength(1);
});

test("behind a handler, a time-out is a failure here and in the store alike", async () => {
  const { client, model, stored } = await setUp();
  model.rule = never;
  const handle = await client.submit(requestOf([say("a")], { timeoutMs: 200 }));
  const timedOut = { status: "failed", error: { code: "EXECUTION_TIMEOUT" } };
  expect([await client.wait(handle), await stored.status(handle)]).toMatchObject([timedOut, timedOut]);
});

test("a handler that throws fails its run", async () => {
  const client = new ExecutionClient(new InProcessExecutionEngine(() => Promise.reject(new Error("No GPU"))));
  const { error } = await client.wait(await client.submit(requestOf([])));
  expect(error).toMatchObject({ code: "EXECUTION_FAILED", message: "No GPU" });
});
