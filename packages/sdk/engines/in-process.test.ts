import { expect, onTestFinished, test } from "vitest";
import { manifestOf, say } from "../../../test/support/manifests.ts";
import { latch } from "../../../test/support/waiting.ts";
import { AgentRuntime, ExecutionClient, InProcessExecutionEngine } from "../index.ts";
import { scriptedModel } from "../testing.ts";

function engineWith(options = {}) {
  const engine = new InProcessExecutionEngine(options);
  onTestFinished(() => engine.close());
  return engine;
}

test("closing the engine ends the wait of those who follow an unfinished run", async () => {
  const [started, answer] = [latch(), latch()];
  const engine = engineWith({ providers: { mock: scriptedModel(() => answer.opened.then(() => "late")) } });
  const client = new ExecutionClient(engine);
  const handle = await client.submit({ manifest: manifestOf([say("a")]) } as any);
  const onEvent = ({ type }) => type === "model.started" && started.open();
  const waits = Promise.allSettled([client.follow(handle, { onEvent }), client.wait(handle), engine.result(handle)]);
  await started.opened;
  void engine.close();
  expect(await waits).toMatchObject(Array(3).fill({ reason: { code: "ENGINE_CLOSED" } }));
  answer.open();
});

test.each([
  ['"policies"', () => new AgentRuntime({ policies: [{ tool: "*", effect: "deny" }] } as any)],
  ['"policy" must be an array', () => new AgentRuntime({ policy: { rules: [] } } as any)],
  ['"engine" must be', () => new AgentRuntime({ engine: new ExecutionClient(engineWith()) } as any)],
  ['"policy"', () => engineWith({ policy: [{ tool: "*", effect: "deny" }] })],
  ['"tools" must be an array', () => engineWith({ tools: { lookup: {} } })],
])("an option that would be lost is refused: %s", (message, make) => {
  expect(make).toThrow(message);
});

test("an engine that is given to a runtime takes the tools, models and config that it lacks", async () => {
  const tool = (name, says) => ({ name, description: "", input: {}, execute: () => says });
  const scripted = scriptedModel([
    { toolCalls: [{ name: "a" }, { name: "b" }] },
    ({ toolResults }) => toolResults.map(({ output }) => output).join(),
  ]);
  const runtime = new AgentRuntime({
    engine: engineWith({ tools: [tool("a", "engine")] }),
    agents: { desk: manifestOf([say("ask", { tools: ["a", "b"] })], { model: { ref: "fast" } }) } as any,
    tools: [tool("a", "runtime"), tool("b", "runtime")],
    providers: { scripted },
    configuration: { models: { fast: { provider: "scripted", model: "m" } } },
  });
  expect((await runtime.execute("desk", "Go")).response).toBe("engine,runtime");
});

test("a runtime refuses an engine with a handler before any run starts", () => {
  expect(() => new AgentRuntime({ engine: engineWith(() => {}) })).toThrow("with a handler");
});
