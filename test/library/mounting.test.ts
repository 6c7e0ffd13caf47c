import { createHmac } from "node:crypto";
import { Hono } from "hono";
import { Webhook } from "standardwebhooks";
import { expect, onTestFinished, test } from "vitest";
import {
  ExecutionClient,
  InProcessExecutionEngine,
  RemoteExecutionEngine,
  verifyCallback,
} from "../../packages/sdk/index.ts";

const agents = {
  hello: {
    schemaVersion: "1.0" as const,
    model: "echo/echo",
    steps: [{ id: "a", type: "prompt" as const, prompt: "Hi" }],
  },
};
const configuration = { triggers: { ping: { source: "github", secret: { env: "SECRET" }, agent: "hello" } } };

function mounted(options: object, mount: (app: Hono, engine: InProcessExecutionEngine) => unknown) {
  const engine = new InProcessExecutionEngine({ agents, configuration, environment: { SECRET: "secret" }, ...options });
  onTestFinished(() => engine.close());
  const app = new Hono();
  mount(app, engine);
  return app;
}

test.each([
  ["keeps the path", (app, engine) => app.all("/agents/*", ({ req }) => engine.fetch(req.raw))],
  ["strips the path", (app, engine) => app.mount("/agents", engine.fetch)],
])("under a router that %s, the API, the hooks and the console answer", async (_, mount) => {
  const app = mounted({ adminKey: "key", basePath: "/agents/" }, mount);
  const remote = new RemoteExecutionEngine({
    url: "https://shop.test/agents",
    apiKey: "key",
    fetch: async (one) => app.fetch(one),
  });
  const { triggers } = await remote.api.request<any>("GET", "/v1/triggers");
  expect(triggers[0].url).toBe("https://shop.test/agents/v1/hooks/ping");

  const headers = { "x-hub-signature-256": `sha256=${createHmac("sha256", "secret").update("{}").digest("hex")}` };
  const { runId } = await (await app.request(triggers[0].url, { method: "POST", body: "{}", headers })).json();
  expect((await new ExecutionClient(remote).follow(runId)).result?.output).toBe("Hi");
  expect(await (await app.request("/agents/")).text()).toContain("console/main.js");
  expect((await app.request("/agents/console/main.js")).status).toBe(200);
  expect((await (await app.request("/agents/openapi.json")).json()).servers).toEqual([{ url: "/agents" }]);
});

test.each([{ adminKey: "key" }, {}])(
  "with the options %j, the key of the engine's own client opens nothing",
  async (options) => {
    const app = mounted(options, (outer, engine) => outer.mount("/", engine.fetch));
    for (const key of ["embedded", "undefined"])
      expect((await app.request("/v1/runs", { headers: { authorization: `Bearer ${key}` } })).status).toBe(401);
  },
);

test.each([
  { adminKey: "" },
  { adminKey: "two words" },
  { basePath: "agents" },
  { basePath: "/a/../b" },
  { basePath: "/:id" },
])("%j is refused by name", (options) =>
  expect(() => new InProcessExecutionEngine(options)).toThrow(`${Object.keys(options)}: `),
);

test("a body that was read already, and a closed engine, are answered with the cause", async () => {
  const engine = new InProcessExecutionEngine({ agents, log: () => {} });
  const request = new Request("https://shop.test/v1/hooks/ping", { method: "POST", body: "{}" });
  await request.text();
  expect((await (await engine.fetch(request)).json()).error.code).toBe("BODY_ALREADY_READ");
  await expect(verifyCallback(request, SECRET)).rejects.toThrow("read already");
  await engine.close();
  expect((await engine.fetch(new Request("https://shop.test/healthz"))).status).toBe(503);
});

const SECRET = `whsec_${btoa("a secret of some length")}`;
const BODY = JSON.stringify({ type: "run.completed", data: { output: "é" } });

const signed = (at = new Date(), secret = SECRET) => ({
  "webhook-id": "evt_1",
  "webhook-timestamp": `${Math.floor(at.getTime() / 1000)}`,
  "webhook-signature": `v1,!! ${new Webhook(secret).sign("evt_1", at, BODY)}`,
});

test("verifyCallback takes a request, or its parts, and any of several secrets", async () => {
  const callback = { id: "evt_1", ...JSON.parse(BODY) };
  expect(
    await verifyCallback(new Request("https://a.test", { method: "POST", body: BODY, headers: signed() }), SECRET),
  ).toEqual(callback);
  expect(
    await verifyCallback({ body: Buffer.from(BODY), headers: signed() }, [undefined, `whsec_${btoa("other")}`, SECRET]),
  ).toEqual(callback);
});

test.each([
  ["another body", { body: `${BODY} `, headers: signed() }, SECRET, /signature is wrong/],
  [
    "another secret",
    { body: BODY, headers: signed(new Date(), `whsec_${btoa("other")}`) },
    SECRET,
    /signature is wrong/,
  ],
  ["an old one", { body: BODY, headers: signed(new Date(Date.now() - 400_000)) }, SECRET, /five minutes/],
  ["no headers", { body: BODY, headers: {} }, SECRET, /lacks/],
  ["a parsed body", { body: JSON.parse(BODY), headers: signed() }, SECRET, /unparsed/],
  ["an unset secret", { body: BODY, headers: signed() }, undefined, /callback secret/],
])("verifyCallback refuses %s", (_, request, secret: any, message) =>
  expect(verifyCallback(request, secret)).rejects.toThrow(message),
);
