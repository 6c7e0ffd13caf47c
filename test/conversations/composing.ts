import { describe, expect, it, onTestFinished } from "vitest";
import {
  AgentTool,
  BaseToolset,
  createEvent,
  isFinalResponse,
  LlmAgent,
  MCPToolset,
  node,
  PRELOAD_MEMORY,
  SequentialAgent,
  ToolError,
  Workflow,
} from "../../packages/sdk/index.ts";
import { startMcp } from "../support/mcp.ts";
import { answering, calls, collect, gist, model, open, systemOf, talkTo, tool, using } from "./desk.ts";

const agent = (name: string, more = {}) => new LlmAgent({ name, model, instruction: `You are ${name}.`, ...more });
const speaker = (call: any) => /You are (\w+)/.exec(systemOf(call))?.[1] ?? "";
const byAgent = (rules: Record<string, any>) => (call: any) => rules[speaker(call)](call);
const offered = ({ body }: any) => body.tools.map((one: any) => one.function.name);

describe("an AgentTool", () => {
  const asks = using(["expert", { request: "Price of A?" }]);

  it("answers from the request alone, shares state and files both ways, and keeps its events to itself", async () => {
    const price = tool("price", async (_, context) => {
      context.state.set("user:asked", context.state.get("temp:by"));
      await context.saveArtifact("quote.txt", { text: "5" });
      return context.state.get("rate");
    });
    const expert = agent("expert", { description: "Knows prices", tools: [price], outputKey: "quote" });
    const desk = agent("desk", { tools: [new AgentTool({ agent: expert })] });
    const rule = byAgent({ desk: asks, expert: using(["price"]) });
    const { send, session, llm, runner } = await open(desk, rule, { state: { rate: 5 } });
    const events = await send("A secret, then a price", { stateDelta: { "temp:by": "ana" } });

    const quote = 'got {"result":5}';
    expect(events.map(gist)).toEqual([
      "desk: calls expert",
      `desk: expert gives ${JSON.stringify({ result: quote })}`,
      expect.stringMatching(/^desk: got/),
    ]);
    expect(llm.calls[0]!.body.tools[0].function).toMatchObject({
      description: "Knows prices",
      parameters: { required: ["request"] },
    });
    expect(llm.calls[1]!.body.messages.slice(1)).toEqual([{ role: "user", content: "Price of A?" }]);
    expect(events[1].actions.artifactDelta).toEqual({ "quote.txt": 0 });
    const { state, events: stored } = await session();
    expect([state, stored.length]).toEqual([{ rate: 5, "user:asked": "ana", quote }, 4]);
    const run = { runId: events[0].invocationId };
    expect((await runner.engine.view(run)).usage.steps).toBe(5);
    const ended = (await collect(runner.engine.events(run))).find(({ type }) => type === "sub-run.completed");
    expect(ended?.data.artifactCount).toBe(1);
  });

  it("puts its confirmation to the user, and its agents see each other's words", async () => {
    let paid = 0;
    const payer = agent("payer", { tools: [tool("pay", () => ++paid, { requireConfirmation: true })] });
    const expert = new SequentialAgent({ name: "expert", subAgents: [payer, agent("clerk")] });
    const clerk = ({ body }: any) => ({ text: `saw ${JSON.stringify(body.messages).includes("[payer said]")}` });
    const desk = agent("desk", { tools: [new AgentTool({ agent: expert, skipSummarization: true })] });
    const { send } = await open(desk, byAgent({ desk: asks, payer: using(["pay"]), clerk }));
    const request = (await send("Pay")).at(-1);
    expect([gist(request), paid]).toEqual(["desk: calls adk_request_confirmation", 0]);
    const events = await send(answering(request, { confirmed: true }));
    expect([events.map(gist), events.map(isFinalResponse), paid]).toEqual([
      ['desk: expert gives {"result":"saw true"}'],
      [true],
      1,
    ]);
  });

  it("puts its long-running call to the user, and goes on with the answer", async () => {
    const expert = agent("expert", { tools: [tool("survey", () => undefined, { isLongRunning: true })] });
    const desk = agent("desk", { tools: [new AgentTool({ agent: expert, skipSummarization: true })] });
    const { send, llm } = await open(desk, byAgent({ desk: asks, expert: using(["survey", { lot: 7 }]) }));
    const request = (await send("Survey")).at(-1);
    expect([gist(request), isFinalResponse(request)]).toEqual(["desk: calls survey", true]);
    for (const _ of ["once", "again"])
      expect((await send(answering(request, { acres: 3 }))).map(gist)).toEqual([expect.stringContaining("acres")]);
    await send("Thanks");
    expect(JSON.stringify(llm.calls[3]!.body.messages)).not.toContain('"survey"');
  });

  it("stores its changes when it stops to ask, and then neither hides nor undoes newer ones", async () => {
    const move = tool("move", (_, { state }) => state.update({ "user:city": "old", "temp:by": "van" }));
    const pay = tool("pay", (_, { state }) => state.get("user:city"), { requireConfirmation: true });
    const expert = agent("expert", { tools: [move, pay] });
    const desk = agent("desk", {
      tools: [new AgentTool({ agent: expert })],
      afterToolCallback: ({ context, response }: any) => ({ ...response, by: context.state.get("temp:by") }),
    });
    const { send, session, runner } = await open(desk, byAgent({ desk: asks, expert: using(["move"], ["pay"]) }));
    const request = (await send("Move")).at(-1);
    const paused = await session();
    expect(paused.state).toEqual({ "user:city": "old" });
    const event = createEvent({ author: "user", actions: { stateDelta: { "user:city": "new" } } });
    await runner.sessionService.appendEvent({ session: paused, event });
    expect(gist((await send(answering(request, { confirmed: true })))[0])).toMatch(/new.*"by":"van"/);
    expect((await session()).state).toEqual({ "user:city": "new" });

    const reviewed = {
      ...paused.events.find(({ actions }: any) => actions.stateDelta["user:city"]),
      customMetadata: {},
    };
    await runner.sessionService.appendEvent({ session: paused, event: reviewed });
    expect((await session()).state).toEqual({ "user:city": "new" });
  });

  it("may serve two agents, and its failure is the call's error", async () => {
    const expert = new AgentTool({ agent: agent("expert") });
    const root = new SequentialAgent({
      name: "root",
      subAgents: ["a", "b"].map((name) => agent(name, { tools: [expert] })),
    });
    const { send } = await open(root, byAgent({ a: asks, b: asks, expert: () => ({ status: 400 }) }));
    const responses = (await send("Go")).map(gist).filter((said) => /^\w: expert gives/.test(said));
    expect(responses).toEqual(["a", "b"].map((name) => expect.stringContaining(`${name}: expert gives {"error":`)));
  });

  it("passes the tool hooks like any call", async () => {
    const desk = agent("desk", {
      tools: [new AgentTool({ agent: agent("expert") })],
      beforeToolCallback: ({ args }: any) => (args.request === "Secret" ? { denied: true } : undefined),
      afterToolCallback: ({ response }: any) => ({ was: response }),
    });
    const rule = byAgent({
      desk: using(["expert", { request: "Secret" }], ["expert", { request: "Price" }]),
      expert: () => ({ text: "5" }),
    });
    const { send, llm } = await open(desk, rule);
    expect(gist((await send("Go"))[1])).toBe(
      'desk: expert gives {"was":{"denied":true}}, expert gives {"was":{"result":"5"}}',
    );
    expect(llm.calls.map(speaker)).toEqual(["desk", "expert", "desk"]);
  });

  it("is refused beside a tool or another agent of its name", async () => {
    const expert = () => new AgentTool({ agent: agent("expert") });
    const sent = async (more: object) => (await open(agent("desk", more))).send("Hi");
    await expect(sent({ tools: [expert(), tool("expert", () => 1)] })).rejects.toThrow('two tools named "expert"');
    await expect(sent({ tools: [expert()], subAgents: [agent("expert", { outputKey: "x" })] })).rejects.toThrow(
      "name of two",
    );
    expect(() => agent("desk", { tools: [agent("expert")] })).toThrow("AgentTool");
  });
});

describe("a toolset", () => {
  it("chooses its tools from the state at each call, and is closed with its runner", async () => {
    let closed = 0;
    class ByPlan extends BaseToolset {
      getTools = async ({ state }: any) => [
        tool("upgrade", (_, context) => context.state.set("pro", true)),
        ...(state.get("pro") ? [tool("export", () => 1)] : []),
      ];
      override close = () => void closed++;
    }
    const { send, llm, runner } = await open(agent("desk", { tools: [new ByPlan()] }), using(["upgrade"]));
    await send("Upgrade");
    await runner.close();
    expect([llm.calls.map(offered), closed]).toEqual([[["upgrade"], ["upgrade", "export"]], 1]);
  });

  it("calls an MCP server's tools under a prefix, a filter and the host's policy, and hides its key", async () => {
    const mcp = await startMcp({ tokens: ["a-long-secret-token"] });
    onTestFinished(mcp.stop);
    const transportOptions = { requestInit: { headers: { Authorization: "Bearer a-long-secret-token" } } };
    const params = { type: "StreamableHTTPConnectionParams" as const, url: mcp.url, transportOptions };
    const shop = new MCPToolset(params, ["lookup", "shop_refund", "broken"], "shop");
    const configuration = { policy: [{ tool: "shop_refund", effect: "deny", onDeny: "continue" }] };
    const rule = using(["shop_lookup", { id: "A" }], ["shop_refund", { id: "A" }], ["shop_broken"]);
    const { send, llm } = await open(agent("desk", { tools: [shop] }), rule, { configuration });
    const response = gist((await send("Refund A"))[1]);
    expect(offered(llm.calls[0])).toEqual(["shop_lookup", "shop_refund", "shop_broken"]);
    expect(response).toMatch(/denied by policy.*"status":"shipped".*No stock for \[REDACTED\]/);
    expect(mcp.calls).toEqual([]);
  });

  it("names a clash of names, and a server on stdio", async () => {
    const twin = { getTools: () => [tool("lookup", () => 2)] };
    const { send } = await open(agent("desk", { tools: [tool("lookup", () => 1), twin] }), () => calls("lookup"));
    expect((await send("Hi")).map(gist)).toEqual(["desk: NAME_TAKEN"]);
    expect(() => new MCPToolset({ type: "StdioConnectionParams" } as any)).toThrow("over HTTP");
    expect(() => new MCPToolset({ type: "StreamableHTTPConnectionParams", url: "nope" })).toThrow("url: Invalid URL");
    const odd = await open(agent("desk", { tools: [{ getTools: () => [PRELOAD_MEMORY] }] }));
    expect((await odd.send("Hi"))[0].errorMessage).toContain("must give a list of tools");
  });
});

it("PRELOAD_MEMORY puts what the message brings to mind into the instruction, and offers no tool", async () => {
  const { send, session, runner, llm } = await open(agent("desk", { tools: [PRELOAD_MEMORY] }), () => ({
    text: "Noted",
  }));
  await send("My kettle broke.");
  await runner.memoryService.addSessionToMemory(await session());
  const later = await talkTo(runner);
  for (const text of ["Is the kettle mended?", "Goodbye"]) await later.send(text);
  expect(llm.calls.map((call) => [systemOf(call).includes("My kettle broke."), call.body.tools])).toEqual([
    [false, undefined],
    [true, undefined],
    [false, undefined],
  ]);
});

describe("an irreversible function node", () => {
  const flow = (run: () => unknown) =>
    new Workflow({
      name: "flow",
      edges: [
        [
          "START",
          node(run, { name: "mail", effect: "irreversible", retryConfig: { initialDelay: 0 } }),
          node((_, sent) => sent, { name: "last" }),
        ],
      ],
    });

  it("is in doubt after a throw, and goes on with what an operator says came of it", async () => {
    let sent = 0;
    const { send, runner, session } = await open(flow(() => Promise.reject(new Error(`reset ${++sent}`))));
    const [{ errorCode, invocationId: runId }] = await send("Mail Bo");
    const { callsInDoubt } = await runner.engine.view({ runId });
    expect([errorCode, callsInDoubt]).toMatchObject(["OUTCOME_UNKNOWN", [{ stepId: "mail", input: "Mail Bo" }]]);
    await runner.engine.result(
      await runner.engine.resume({ runId, callId: callsInDoubt[0]!.callId, outcome: { output: "sent" } }),
    );
    expect([gist((await session()).events.at(-1)), sent]).toEqual(["last: sent", 1]);
  });

  it("is tried again when it says that it has not acted", async () => {
    let tries = 0;
    const { send } = await open(
      flow(() => (tries++ ? "sent" : Promise.reject(new ToolError("busy", { acted: false })))),
    );
    expect((await send("Mail Bo")).map(gist)).toEqual(["mail: sent", "last: sent"]);
  });
});
