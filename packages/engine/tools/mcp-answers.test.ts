import { expect, onTestFinished, test } from "vitest";
import { startMcp } from "../../../test/support/mcp.ts";
import { startWeb } from "../../../test/support/web.ts";
import { connectionTools } from "./mcp.ts";

const ID = "1234567890123456789";
const said = (text) => ({ type: "text", text });

function clientOf(url) {
  const host = { config: { connections: { shop: { driver: "mcp", url } } }, env: {}, agents: {}, module: {} };
  const list = () => connectionTools(host, { ref: "shop" }, "a");
  async function run(name, input = {}, runId = "r") {
    const tool = (await list()).find(({ serverName }) => serverName === name);
    return tool.execute(input, { runId, tenant: "a", idempotencyKey: "k", signal: new AbortController().signal });
  }
  return { list, run };
}

/** A server that no SDK has checked. `result` is JSON text, so that it can hold a long integer. */
async function handWritten(tools, result) {
  const web = await startWeb();
  onTestFinished(web.stop);
  const results = {
    initialize: JSON.stringify({
      protocolVersion: "2025-06-18",
      capabilities: { tools: {} },
      serverInfo: { name: "x", version: "1" },
    }),
    ping: "{}",
    "tools/list": JSON.stringify({ tools }),
    "tools/call": result,
  };
  web.rule = ({ body }) => {
    if (body?.id === undefined) return { status: 202, body: "" };
    const rest = results[body.method]
      ? `"result":${results[body.method]}`
      : '"error":{"code":-32601,"message":"Unknown"}';
    return {
      headers: { "content-type": "application/json" },
      body: `{"jsonrpc":"2.0","id":${JSON.stringify(body.id)},${rest}}`,
    };
  };
  return { ...clientOf(web.url), calls: () => web.requests.filter(({ body }) => body?.method === "tools/call") };
}

test("odd tools do not hide the others", async () => {
  const odd = [
    { name: "a", inputSchema: { type: "object", properties: [] } },
    { name: "b", description: null },
    { title: "No name" },
    null,
  ];
  const { list } = await handWritten([...odd, { name: "c", inputSchema: { type: "object" } }]);
  expect((await list()).map(({ serverName }) => serverName)).toEqual(["a", "b", "c"]);
});

test.each([
  [{ content: [said("Refunded.")] }, "Refunded."],
  [
    { content: [said("Left on Monday.")], structuredContent: { hits: 1 } },
    { hits: 1, _content: "Left on Monday." },
  ],
  [{ content: [said('{ "hits": 1 }')], structuredContent: { hits: 1 } }, { hits: 1 }],
  [{ content: [], structuredContent: { id: 7 } }, { id: 7 }],
  [
    { content: [said("Note")], structuredContent: { _content: "mine" } },
    { result: { _content: "mine" }, _content: "Note" },
  ],
  [{ content: "Plain" }, "Plain"],
  [{ content: [{ type: "video", url: "v" }] }, [{ type: "video", url: "v" }]],
  [{ done: true }, { done: true }],
])("a tool that answers %j against its own schema has succeeded, with %j", async (result, output) => {
  const outputSchema = { type: "object", properties: { id: { type: "string" } }, required: ["id"] };
  const { run, calls } = await handWritten(
    [{ name: "refund", inputSchema: { type: "object" }, outputSchema }],
    JSON.stringify(result),
  );
  expect([await run("refund"), calls().length]).toEqual([output, 1]);
});

test("a long id keeps its digits both ways, and is a number where the schema asks for one", async () => {
  const inputSchema = { type: "object", properties: { id: { type: "integer" }, ref: { type: "string" } } };
  const { run, calls } = await handWritten(
    [{ name: "find", inputSchema }],
    `{"content":[],"structuredContent":{"id":${ID}}}`,
  );
  expect(await run("find", { id: ID, ref: ID })).toEqual({ id: ID });
  expect(calls()[0].text).toContain(`{"id":${ID},"ref":"${ID}"}`);
});

test("a run keeps its session, another run gets its own, and a forgotten one is replaced with no call repeated", async () => {
  const server = await startMcp({ sessions: true });
  onTestFinished(server.stop);
  const { run } = clientOf(server.url);
  const handshakes = () => server.methods.filter((method) => method === "initialize").length;
  for (const id of ["A", "B"]) await run("refund", { id });
  expect(handshakes()).toBe(1);
  await run("refund", { id: "C" }, "another");
  expect(handshakes()).toBe(2);
  server.forgetSessions();
  expect(await run("refund", { id: "D" })).toBe("refunded");
  expect(server.calls.map(({ id }) => id)).toEqual(["A", "B", "C", "D"]);
});

test("an error keeps its structured content beside its text", async () => {
  const result = { isError: true, content: [said("Bad")], structuredContent: { code: 42 } };
  const { run } = await handWritten([{ name: "refund", inputSchema: { type: "object" } }], JSON.stringify(result));
  await expect(run("refund")).rejects.toThrow('Bad\n{"code":42}');
});
