import { execFileSync } from "node:child_process";
import { describe, expect, onTestFinished, test } from "vitest";
import { AgentRuntime, InProcessExecutionEngine } from "../../packages/sdk/index.ts";
import { beside, installed, startProgram } from "./program.ts";

const MODEL = installed("llama/tiny.gguf");
execFileSync(installed("llama/bin/python"), [beside("tiny_model.py"), MODEL]);
const flags = "--jinja --offline --host 127.0.0.1 --ctx-size 4096 --n-predict 256 --parallel 1 --threads 1".split(" ");
const { url } = await startProgram(
  (port) => [installed("llama/bin/llama-server"), "--model", MODEL, "--port", port, ...flags],
  "/health",
);

const having = (name) => ({ type: "object", properties: { [name]: { type: "string" } }, required: [name] });
const tools = ["find_order"];
const outputSchema = having("answer");

describe.each(["openai-compatible", "openai"])("llama.cpp's server as %s", (driver) => {
  async function ask(step, { capabilities, stream, ...request } = {}) {
    const [inputs, deltas] = [[], []];
    const engine = new InProcessExecutionEngine({
      configuration: {
        providers: { local: { driver, baseURL: `${url}/v1` } },
        models: { tiny: { provider: "local", model: "tiny", capabilities } },
      },
      tools: [
        {
          name: tools[0],
          description: "Finds an order.",
          input: having("order"),
          execute: (input) => inputs.push(input),
        },
      ],
    });
    onTestFinished(() => engine.close());
    const agent = {
      schemaVersion: "1.0",
      id: "a",
      model: { ref: "tiny" },
      messages: {},
      steps: [{ id: "ask", type: "prompt", ...step }],
    };
    const onEvent = stream && (({ type, data }) => type === "model.text.delta" && deltas.push(data.delta));
    const { output, error } = await new AgentRuntime({ agents: [agent], engine }).execute("a", "Where is A7?", {
      ...request,
      onEvent,
    });
    return { output, code: error?.code, inputs, heard: deltas.join("") };
  }

  const found = { output: "It has been found.", inputs: [{ order: "A7" }] };
  const json = { output: { answer: expect.any(String) } };
  const unconstrained = { capabilities: { structuredOutput: false } };
  const messages = ["user", "assistant"].map((role) => ({ role, content: [{ type: "text", text: "Hello" }] }));

  test.each([
    ["answers", {}, {}, { output: "Good day to you." }],
    ["streams", {}, { stream: true }, { output: "Good day to you.", heard: "Good day to you." }],
    ["calls a tool", { tools }, {}, found],
    ["calls a tool in a stream", { tools }, { stream: true }, { ...found, heard: found.output }],
    ["is held to a schema", { outputSchema }, {}, json],
    ["calls a tool and is then held to a schema", { tools, outputSchema }, {}, { ...found, ...json }],
    ["fails a schema that is only in the prompt", { outputSchema }, unconstrained, { code: "MODEL_OUTPUT_INVALID" }],
    [
      "fails it after a tool too",
      { tools, outputSchema },
      unconstrained,
      { code: "MODEL_OUTPUT_INVALID", inputs: found.inputs },
    ],
    ["takes its earlier answers back", { history: "all" }, { messages }, { output: "Good day to you." }],
    ["reports an overflow", { systemPrompt: "long ".repeat(2000) }, {}, { code: "MODEL_CONTEXT_OVERFLOW" }],
  ])("%s", async (_, step, options, expected) => {
    expect(await ask(step, options)).toMatchObject({ code: undefined, ...expected });
  });
});
