import { afterEach, expect, test } from "vitest";
import { ExecutionClient, InProcessExecutionEngine, type InProcessOptions } from "../../packages/sdk/index.ts";
import { gate, manifestOf, say } from "../support/manifests.ts";
import { scratchFolder } from "../support/scratch.ts";
import { until } from "../support/waiting.ts";
import { startWeb } from "../support/web.ts";

const open: { close(): Promise<unknown> }[] = [];
afterEach(() => Promise.all(open.splice(0).map((one) => one.close())));

/** A server whose run waits for an approval, and a script with nothing but the store, which gives it. */
async function approvedByScript(
  host: InProcessOptions,
  request: object,
  { stopsServer = false, script: own = {} } = {},
) {
  const storeDirectory = scratchFolder();
  const [server, script] = [host, { environment: {}, ...own }].map(
    (options) => new InProcessExecutionEngine({ storeDirectory, ...options }),
  );
  open.push(server!, script!);
  const run = await server!.submit(request);
  const { approvals } = await server!.settled(run);
  if (stopsServer) await server!.close();
  await new ExecutionClient(script!).approve(run, approvals[0]!.id);
  return { script: script!, run: await script!.settled(run) };
}

const paying = (paid: string[]) => [{ name: "pay", description: "", input: {}, execute: () => paid.push("paid") }];
const PAYS = { manifest: manifestOf([gate("ok"), { id: "pay", type: "tool", tool: "pay" }]) };

test("a script that lacks a tool leaves the run to the server, which makes the call once", async () => {
  const paid: string[] = [];
  const { run } = await approvedByScript({ tools: paying(paid) }, PAYS);
  expect([run.status, run.usage.steps, paid]).toEqual(["completed", 1, ["paid"]]);
});

test("with no other process, the run fails and says what is missing", async () => {
  const { run } = await approvedByScript({ tools: paying([]) }, PAYS, { stopsServer: true });
  expect(run.error).toMatchObject({ code: "TOOL_NOT_DEPLOYED", message: expect.stringContaining('"pay"') });
});

test("a script that lacks a secret, or leave to call back, leaves both to the server", async () => {
  const web = await startWeb();
  open.push({ close: web.stop });
  const connections = {
    erp: { driver: "http" as const, url: web.url, auth: { type: "bearer" as const, token: { env: "TOKEN" } } },
  };
  const host = {
    configuration: { connections, egress: { allow: ["127.0.0.1"] } },
    environment: { TOKEN: "a-long-secret" },
  };
  const request = {
    manifest: manifestOf([gate("ok"), { id: "post", type: "webhook", connection: "erp", url: "/orders" }]),
    callback: { url: `${web.url}/told`, events: ["approval.resolved", "run.completed"] },
  };
  const { run } = await approvedByScript(host, request, { script: { configuration: { connections } } });
  await until(() => web.at("/told").length === 2);
  expect([run.status, web.at("/orders").length]).toEqual(["completed", 1]);
});

const asking = {
  id: "asking",
  model: "own/any",
  run: async ({ step }) => (await step.approval("ok", { prompt: "?" })) && step.prompt("say", { prompt: "Hi" }),
};
const providers = {
  own: async () => ({
    ok: true as const,
    reply: { content: [{ type: "text" as const, text: "Hello" }], finishReason: "stop" as const },
  }),
};

test.each([
  ["a function", { agent: { ref: "asking" } }],
  ["a provider", { manifest: manifestOf([gate("ok"), say("a")]), model: "own/any" }],
])("so does one that lacks %s", async (_, request) => {
  const { run } = await approvedByScript({ agents: [asking], providers }, request);
  expect([run.error, run.output]).toEqual([undefined, "Hello"]);
});

test("a script that has the function, and not what a step of it needs, leaves that too", async () => {
  const { run } = await approvedByScript(
    { agents: [asking], providers },
    { agent: { ref: "asking" } },
    { script: { agents: [asking] } },
  );
  expect([run.error, run.output]).toEqual([undefined, "Hello"]);
});
