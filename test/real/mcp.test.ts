import { afterAll, expect, test } from "vitest";
import { AgentRuntime, InProcessExecutionEngine } from "../../packages/sdk/index.ts";
import { scriptedModel } from "../../packages/sdk/testing.ts";
import { beside, installed, startProgram } from "./program.ts";

const entry = installed("mcp/node_modules/@modelcontextprotocol/server-everything/dist/index.js");
const server = await startProgram(
  () => [process.execPath, "--require", beside("on-loopback.cjs"), entry, "streamableHttp"],
  "/mcp",
);

/** The goal is the list of calls to make. */
const model = scriptedModel(({ messages, toolResults }) =>
  toolResults.length ? "Done" : { toolCalls: JSON.parse(messages.at(-1).content[0].text) },
);
const engine = new InProcessExecutionEngine({
  configuration: { connections: { ref: { driver: "mcp", url: `${server.url}/mcp` } } },
  providers: { scripted: model },
});
afterAll(() => engine.close());
const steps = [{ id: "ask", type: "prompt", tools: ["ref__*"] }];
const agents = [{ schemaVersion: "1.0", id: "a", model: "scripted/any", connections: [{ ref: "ref" }], steps }];

async function resultsOf(calls) {
  const goal = JSON.stringify(calls.map(([name, input = {}]) => ({ name: `ref__${name}`, input })));
  const result = await new AgentRuntime({ agents, engine }).execute("a", goal);
  expect(result.error).toBeUndefined();
  return result.steps[0].toolCalls.map(({ output, error }) => error ?? output);
}

test("text, structured content and links arrive, over one session", async () => {
  const results = await resultsOf([
    ["echo", { message: "Größe 🙂" }],
    ["get-sum", { a: 2, b: 3 }],
    ["get-structured-content", { location: "Chicago" }],
    ["get-resource-links", { count: 1 }],
  ]);
  expect(results).toEqual([
    expect.stringContaining("Größe 🙂"),
    expect.stringContaining("5"),
    { temperature: expect.any(Number), conditions: expect.any(String), humidity: expect.any(Number) },
    [expect.objectContaining({ type: "text" }), expect.objectContaining({ type: "resource_link" })],
  ]);
  expect(server.output().match(/Session initialized/g)).toHaveLength(1);
});

test("an image reaches the model as an image, with the text around it", async () => {
  await resultsOf([["get-tiny-image"]]);
  const parts = model.calls.at(-1).messages.flatMap(({ content }) => content);
  const image = parts.find(({ type }) => type === "image");
  expect(Buffer.from(image.data, "base64").subarray(1, 4).toString()).toBe("PNG");
  const result = JSON.stringify(parts.find(({ type }) => type === "tool-result"));
  expect([result.includes("MCP logo"), result.includes(image.data)]).toEqual([true, false]);
});

test("arguments that do not fit the server's schema go back to the model", async () => {
  expect(await resultsOf([["get-sum", { a: "two", b: 3 }]])).toMatchObject([{ code: "TOOL_INPUT_INVALID" }]);
});
