// Programs that users bring. Those of the three runtimes have the shapes of their own first examples.

const CLEAR_IDEAS = `
import { createAgentRuntime, defineAgent, ExecutionClient, executeWorkerInvocation, FileAgentManifestSource, InProcessExecutionEngine, type RunEvent } from "stepwell";

const engine = new InProcessExecutionEngine((request, { mode, handle, signal, emit }) =>
  executeWorkerInvocation(
    { protocolVersion: "1.0", action: mode, request: { ...request, runId: handle.runId } },
    { storeDirectory: ".runs", allowRequestConfiguration: true, environment: { HOME: process.env.HOME }, signal, onMessage: (said) => said.type === "event" && emit(said.event) },
  ),
);
const client = new ExecutionClient(engine);
const run = await client.submit({
  manifest: await new FileAgentManifestSource(".", "tide.json").loadManifest(),
  configuration: { version: "1.0", providers: {}, models: {}, connections: {} },
});
await client.follow(run, { onEvent: (event: RunEvent) => event.type === "model.text.delta" && process.stdout.write(String(event.data?.delta ?? "")) });

const manifest = defineAgent({ schemaVersion: "1.0", model: { provider: "echo", model: "echo" }, steps: [{ id: "a", type: "prompt", prompt: "Low tide", includeInFinalOutput: true }] });
console.log("/", (await createAgentRuntime({ manifest }).run({})).output);
`;

const HAZEL = `
import { Agent, AgentRuntime, AgentService, Tool } from "stepwell";

@Agent({ name: "library", description: "Lends books", systemPrompt: "You lend books.", enableMemory: true, enableRAG: true })
class Library {
  fee = 3;

  @Tool({ description: "Waives a fee", requiresApproval: true, parameters: [{ name: "card", type: "string", required: true }] })
  async waive(input: { card: string }) {
    return { card: input.card, waived: this.fee };
  }
}

const kept: { role: string; content: string }[] = [];
const runtime = new AgentRuntime({
  memoryManager: { getConversationHistory: async () => kept, addMessage: async (message) => kept.push(message) },
  llmProvider: AgentService.createLLMProviderFromAI({
    async complete({ messages }) {
      const last = messages.at(-1)?.content ?? "";
      if (last === "Waive it") return { content: "", functionCall: { name: "waive", arguments: '{"card":"C7"}' } };
      return { content: last === "Again" ? \`\${messages.length} messages\` : last };
    },
  }),
  defaultMaxSteps: 4,
});
runtime.registerAgent(Library);
runtime.registerAgentInstance("library", new Library());
runtime.on("tool.approval.requested", async ({ data }) => runtime.approveToolExecution(data.requestId, "librarian"));
for (const goal of ["Waive it", "Again"]) {
  const result = await runtime.execute("library", goal, { sessionId: "s", userId: "u", enableMemory: true });
  console.log(result.response, result.steps.length);
}
`;

const ADK = `
import { FunctionTool, InMemoryRunner, isFinalResponse, LlmAgent, stringifyContent } from "stepwell";
import { scriptedModel } from "stepwell/testing";
import { z } from "zod";

const tide = new FunctionTool({
  name: "next_tide",
  description: "When the tide is next high",
  parameters: z.object({ port: z.string().describe("A port") }),
  execute: ({ port }) => ({ report: \`Noon in \${port}\` }),
});
const agent = new LlmAgent({ name: "harbour", model: "gemini-2.5-flash", description: "Knows tides", instruction: "Be brief.", tools: [tide] });

const google = scriptedModel([{ toolCalls: [{ name: "next_tide", input: { port: "Cork" } }] }, ({ toolResults }) => JSON.stringify(toolResults[0]?.output)]);
const runner = new InMemoryRunner({ agent, appName: "tides", providers: { google } });
const session = await runner.sessionService.createSession({ appName: "tides", userId: "u" });
for await (const event of runner.runAsync({ userId: "u", sessionId: session.id, newMessage: { role: "user", parts: [{ text: "When?" }] } }))
  if (isFinalResponse(event)) console.log(stringifyContent(event));
`;

const ADK_SEARCH = `
import { GOOGLE_SEARCH, LlmAgent } from "stepwell";

export const rootAgent = new LlmAgent({ name: "pilot", description: "Looks up tides", model: "gemini-flash-latest", instruction: "Search first.", tools: [GOOGLE_SEARCH] });
console.log(rootAgent.tools.length);
`;

/** Each with what it prints. */
export const FIRST_PROGRAMS = {
  "clear-ideas": [CLEAR_IDEAS, "High tide/ Low tide\n"],
  hazel: [HAZEL, 'waive gave: {"card":"C7","waived":3} 2\n4 messages 1\n'],
  adk: [ADK, '{"report":"Noon in Cork"}\n'],
  "adk-search": [ADK_SEARCH, "1\n"],
} as const;

export const TYPES = `
import { AgentRuntime, defineAgent, defineTool, InMemoryRunner, InProcessExecutionEngine, LlmAgent, type StopReason, type Tool } from "stepwell";
import { ExecutionClient, RemoteExecutionEngine, verifyCallback } from "stepwell/client";
import { scriptedModel, testProject } from "stepwell/testing";
import * as z from "zod";

const tool: Tool<{ n: number }> = defineTool({ name: "t", description: "", input: z.object({ n: z.number() }), execute: ({ n }) => n.toFixed() });
const agent = defineAgent({ schemaVersion: "1.0", id: "a", steps: [{ id: "s", type: "prompt" }] });
const engine = new InProcessExecutionEngine({ tools: [tool], providers: { fake: scriptedModel(["Hi"]) } });
export const reason: StopReason = (await new AgentRuntime({ agents: [agent], engine }).execute("a", "Go", { contract: { outputIncludes: /a/ } })).stopReason;
export const runner = new InMemoryRunner({ agent: new LlmAgent({ name: "a", model: "fake/any", instruction: "", tools: [tool] }) });
export const count: number | undefined = (await (await testProject()).run(defineAgent({ id: "n", run: () => 1 }))).output;
export const runId: string = (await verifyCallback(new Request(""), "")).data.runId;
// @ts-expect-error The types are real, and not \`any\`.
await new ExecutionClient(new RemoteExecutionEngine({ url: "", apiKey: "" })).submit({ manifest: { ...agent, steps: [{ id: "s", type: "promt" }] } });
`;

const prompt = (text: string) => ({
  schemaVersion: "1.0",
  model: "echo/echo",
  steps: [{ id: "a", type: "prompt", prompt: text }],
});

/** A TypeScript project as it is before Stepwell comes, and the agents that are then added. */
export const EXISTING = {
  "tsconfig.json": '{\n  // As frameworks write it.\n  "compilerOptions": { "paths": { "@/*": ["./src/*"] }, },\n}',
  "src/lib/db.ts":
    "export const orders: Record<string, any> = {};\n\nexport function totalOf(id: string) {\n  return orders[id].total;\n}\n",
  "src/lib/mailer.ts": "export const send = async (to: string) => 'really mailed ' + to;\n",
  "src/lib/greeting.mjs": 'export const greeting = "one";\n',
  "app.ts": `
    import { totalOf } from "@/lib/db";
    import { greeting } from "./src/lib/greeting.mjs";
    import { send } from "./src/lib/mailer";
    const tool = (name: string, execute: () => unknown) => ({ name, description: "", input: {}, execute });
    export const tools = [tool("total", () => totalOf("A")), tool("mail", () => send("ann")), tool("greet", () => greeting)];
    export const providers = {
      caller: async ({ messages }: any) => ({
        ok: true,
        reply: {
          finishReason: "stop",
          content: [messages.length > 1 ? { type: "text", text: JSON.stringify(messages.at(-1)) } : { type: "tool-call", call: { id: "c", name: "total", input: {} } }],
        },
      }),
    };`,
  "stepwell.config.yaml": "module: ./app.ts\nconnections:\n  erp: { driver: http, url: { env: ERP_URL } }\n",
  "agents/sum.json": {
    schemaVersion: "1.0",
    model: "caller/any",
    steps: [{ id: "sum", type: "prompt", prompt: "Go", tools: ["total"] }],
  },
  "agents/mail.json": { schemaVersion: "1.0", steps: [{ id: "a", type: "tool", tool: "mail" }] },
  "agents/greet.json": { schemaVersion: "1.0", steps: [{ id: "a", type: "tool", tool: "greet" }] },
  "agents/order.json": {
    schemaVersion: "1.0",
    steps: [
      { id: "ok", type: "approval", prompt: "?" },
      { id: "post", type: "webhook", connection: "erp", url: "/orders" },
    ],
  },
  "tide.json": prompt("High tide"),
  "approve.mjs": `
    import { ExecutionClient, InProcessExecutionEngine } from "stepwell";
    const configuration = { connections: { erp: { driver: "http", url: { env: "ERP_URL" } } } };
    const client = new ExecutionClient(new InProcessExecutionEngine({ storeDirectory: ".stepwell", configuration }));
    await client.approve("order", (await client.status("order")).approvals[0].id);
    console.log((await client.wait("order")).status);`,
  "small.mjs": `
    import { ExecutionClient, InProcessExecutionEngine } from "stepwell";
    const client = new ExecutionClient(new InProcessExecutionEngine({ storeDirectory: process.argv[2] }));
    client.submit({ manifest: ${JSON.stringify(prompt("Bundled"))} }).then((run) => client.follow(run)).then(({ result }) => console.log(result.output));`,
  "mount.mjs": `
    import { serve } from "@hono/node-server";
    import { Hono } from "hono";
    import { InProcessExecutionEngine } from "stepwell";
    const configuration = { triggers: { ping: { source: "token", header: "x-token", secret: { env: "TOKEN" }, agent: "tide" } } };
    const engine = new InProcessExecutionEngine({ agents: { tide: ${JSON.stringify(prompt("Mounted"))} }, configuration, environment: { TOKEN: "token" }, adminKey: "key", basePath: "/agents" });
    const app = new Hono().get("/", (c) => c.text("Mine")).all("/agents/*", (c) => engine.fetch(c.req.raw));
    serve({ fetch: app.fetch, port: 0, hostname: "127.0.0.1" }, ({ port }) => console.log("http://127.0.0.1:" + port));`,
  "web.mjs": 'export * from "stepwell/client";',
  "mock.test.mjs": `
    import { testProject } from "stepwell/testing";
    import { expect, test, vi } from "vitest";
    import * as app from "./app.ts";
    vi.mock("./src/lib/mailer", () => ({ send: async () => "mocked" }));
    test("the mock runs", async () => expect((await (await testProject({ module: app })).run("mail")).output).toBe("mocked"));`,
  "vitest.config.mjs": 'export default { resolve: { alias: { "@": import.meta.dirname + "/src" } } };',
  "unheard.test.mjs": `
    import assert from "node:assert";
    import { test } from "node:test";
    import { InProcessExecutionEngine } from "stepwell";
    import { scriptedModel } from "stepwell/testing";
    const providers = { echo: scriptedModel(() => assert.fail("Wrong prompt")) };
    test("nobody looks at the run", () => new InProcessExecutionEngine({ providers }).submit({ manifest: ${JSON.stringify(prompt("Hi"))} }));`,
};
