import { once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { CLIENT, startMcp } from "../../../test/support/mcp.ts";
import type { ConnectionUse } from "../../core/schema/manifest.ts";
import type { ConnectionConfig } from "../host/config.ts";
import type { Host, UserModule } from "../host/host.ts";
import { connectionTools } from "./mcp.ts";
import { effectOfThrow } from "./tool-error.ts";

const TOKEN = "fixed-token-789";
const bearer = { type: "bearer", token: { env: "TOKEN" } } as const;

async function setUp(
  config: Partial<ConnectionConfig> = {},
  options?: Parameters<typeof startMcp>[0],
  module: UserModule = {},
) {
  const server = await startMcp(options);
  onTestFinished(server.stop);
  const connections = { shop: { driver: "mcp" as const, url: server.url, ...config } };
  const host: Host = { config: { connections }, env: { TOKEN, SECRET: CLIENT.secret }, agents: {}, module };
  const list = (use: Partial<ConnectionUse> = {}, tenant = "a") =>
    connectionTools(host, { ref: "shop", ...use }, tenant);
  const names = async (use?: Partial<ConnectionUse>) => (await list(use)).map(({ name }) => name);
  async function run(name: string, input = {}, { tenant = "a", signal = new AbortController().signal } = {}) {
    const tool = (await list({}, tenant)).find((tool) => tool.name.includes(name))!;
    return tool.execute(input, { runId: "r", tenant, stepId: "s", toolCallId: "c", idempotencyKey: "k", signal });
  }
  return { server, list, names, run };
}

describe.each([{ sessions: false }, { sessions: true }])("a server with %j", (options) => {
  test("gives structured output or text, and a tool's error is thrown", async () => {
    const { server, run } = await setUp({}, options);
    expect(await run("lookup", { id: "A" })).toEqual({ id: "A", status: "shipped" });
    expect(await run("refund", { id: "A" })).toBe("refunded");
    await expect(run("broken")).rejects.toThrow("No stock");
    expect(server.calls).toEqual([{ id: "A" }]);
    expect(server.methods.includes("initialize")).toBe(options.sessions);
    expect(server.methods.filter((method) => method === "tools/list")).toHaveLength(1);
    expect(server.openSessions()).toBe(Number(options.sessions));
  });

  test("a call ends when it is aborted or its time is up", async () => {
    const { server, run } = await setUp({}, options);
    const stop = new AbortController();
    once(server.events, "hanging").then(() => stop.abort());
    await expect(run("hang", {}, { signal: stop.signal })).rejects.toThrow(/abort/i);
    await expect((await setUp({ toolTimeoutMs: 20 }, options)).run("hang")).rejects.toThrow(/timed out/i);
  });
});

test("names carry the alias and suit a model, and keep the host's own name for its policy", async () => {
  const { list } = await setUp();
  expect(await list({ alias: "store", tools: ["lookup", "orders.whoami"] })).toMatchObject([
    { name: "store__lookup", hostName: "shop__lookup", description: "Finds an order", input: { required: ["id"] } },
    { name: expect.stringMatching(/^store__orders_whoami_\w{8}$/) },
  ]);
  const long = (await list({ alias: "x".repeat(100) })).map(({ name }) => name);
  expect(new Set(long.filter((name) => name.length === 64)).size).toBe(5);
});

test("only the host says which tools read", async () => {
  const { list, names } = await setUp({ tools: ["lookup", "refund"], readTools: ["lookup"] });
  expect((await list()).map(({ effect }) => effect)).toEqual(["read", "irreversible"]);
  expect(await names({ mode: "read" })).toEqual(["shop__lookup"]);
  expect(await names({ tools: ["refund"] })).toEqual(["shop__refund"]);
});

test("a manifest cannot widen what the host allows", async () => {
  const { list, names } = await setUp({ mode: "read", tools: ["lookup", "refund"], readTools: ["lookup"] });
  expect(await names({ tools: ["lookup", "refund"] })).toEqual(["shop__lookup"]);
  for (const use of [{ mode: "read_write" as const }, { tools: ["broken"] }, { ref: "other" }])
    await expect(list(use)).rejects.toMatchObject({ kind: "invalid" });
});

test("a bearer token is sent, and shows in no result or error", async () => {
  const { run } = await setUp({ auth: bearer }, { tokens: [TOKEN] });
  expect(await run("whoami")).toBe("You are [REDACTED]");
  await expect(run("broken")).rejects.toThrow("No stock for [REDACTED]");
  const refused = await setUp({ auth: bearer }, { tokens: [] });
  await expect(refused.list()).rejects.toMatchObject({
    kind: "unavailable",
    message: expect.not.stringContaining(TOKEN),
  });
});

test("client credentials are exchanged for a token once", async () => {
  const auth = {
    type: "client_credentials" as const,
    clientId: CLIENT.id,
    clientSecret: { env: "SECRET" },
    scopes: ["orders"],
  };
  const { server, run } = await setUp({ auth }, { tokens: [CLIENT.token] });
  expect(await run("whoami")).toBe("You are [REDACTED]");
  expect(server.grants.map((grant) => Object.fromEntries(new URLSearchParams(grant)))).toMatchObject([
    { grant_type: "client_credentials", scope: "orders" },
  ]);
});

test("the client secret goes to no authorization server but the issuer", async () => {
  const auth = { type: "client_credentials" as const, clientId: CLIENT.id, clientSecret: { env: "SECRET" } };
  const other = await startMcp();
  onTestFinished(other.stop);
  const { server, list } = await setUp(
    { auth: { ...auth, issuer: new URL(other.url).origin } },
    { tokens: [CLIENT.token] },
  );
  await expect(list()).rejects.toMatchObject({ kind: "unavailable" });
  expect(server.grants).toEqual([]);
});

test("an authorization server on another origin gets the client secret only once it is named", async () => {
  const auth = { type: "client_credentials" as const, clientId: CLIENT.id, clientSecret: { env: "SECRET" } };
  const other = await startMcp();
  onTestFinished(other.stop);
  const options = { tokens: [CLIENT.token], issuer: new URL(other.url).origin };
  await expect((await setUp({ auth }, options)).list()).rejects.toThrow("auth.issuer");
  expect(other.grants).toEqual([]);
  expect(await (await setUp({ auth: { ...auth, issuer: options.issuer } }, options)).list()).toHaveLength(5);
});

test.each([false, true])("a call whose connection is cut has an unknown effect (sessions: %s)", async (sessions) => {
  const { server, run } = await setUp({ toolTimeoutMs: 1000 }, { sessions });
  once(server.events, "hanging").then(server.dropConnections);
  expect(await run("hang").catch(effectOfThrow)).toBe("unknown");
});

test("the module's hook gives each tenant its own credential and listing", async () => {
  const credentials: UserModule["credentials"] = ({ connection, tenant }) => `${connection}-token-${tenant}`;
  const { list, run } = await setUp({ auth: { type: "oauth" } }, { tokens: ["shop-token-a"] }, { credentials });
  expect(await run("whoami")).toBe("You are [REDACTED]");
  await expect(list({}, "b")).rejects.toMatchObject({ kind: "unavailable" });
  await expect((await setUp({ auth: { type: "oauth" } })).list()).rejects.toThrow("Export a credentials function");
});

test("a failed listing is not remembered", async () => {
  const tokens: string[] = [];
  const { list } = await setUp({ auth: bearer }, { tokens });
  await expect(list()).rejects.toMatchObject({ code: "CONNECTION_UNAVAILABLE" });
  tokens.push(TOKEN);
  expect(await list()).toHaveLength(5);
});

test("a call to a server that takes no connections has not acted", async () => {
  const { server, list, run } = await setUp();
  await list();
  server.dropConnections();
  await expect(run("refund", { id: "A" })).rejects.toMatchObject({
    acted: false,
    message: expect.stringContaining("is not available"),
  });
});
