import { expect, test } from "vitest";
import { lookup, modelBench } from "../../../../test/support/model-call.ts";
import { say } from "../../../core/schema/messages.ts";

const { call, sent } = await modelBench();
const onDelta = () => {};
const outputSchema = {
  type: "object",
  properties: { ok: { type: "boolean" } },
  required: ["ok"],
  additionalProperties: false,
};

test.each([
  ["openai", "input", "max_output_tokens"],
  ["anthropic", "messages", "max_tokens"],
  ["google", "messages", "max_tokens"],
  ["xai", "messages", "max_completion_tokens"],
  ["groq", "messages", "max_completion_tokens"],
  ["cohere", "messages", "max_tokens"],
  ["openai-compatible", "messages", "max_tokens"],
] as const)("%s is sent %s and %s", async (driver, list, cap) => {
  const { store: _, ...body } = await sent(driver, { maxOutputTokens: 50 });
  expect(body).toEqual({ model: "m", [list]: expect.any(Array), [cap]: 50 });
});

test.each([
  ["openai", ["stop", "seed", "frequency_penalty", "presence_penalty", "logit_bias"]],
  ["anthropic", ["seed", "logit_bias"]],
  ["google", ["top_k", "frequency_penalty"]],
  ["groq", ["logprobs", "logit_bias", "frequency_penalty", "presence_penalty"]],
  ["xai", ["stop", "frequency_penalty", "presence_penalty"]],
  ["cohere", ["parallel_tool_calls", "reasoning_effort", "user"]],
] as const)("%s is not sent %j", async (driver, names) => {
  const options = Object.fromEntries(names.map((name) => [name, 1]));
  expect(await sent("openai-compatible", { tools: [lookup] }, { options })).toMatchObject(options);
  const body = await sent(driver, { tools: [lookup] }, { options });
  expect(names.filter((name) => name in body)).toEqual([]);
});

test("an xAI model that does not reason takes stop sequences", async () => {
  const body = await sent("xai", {}, { options: { stopSequences: ["x"] }, capabilities: { reasoning: false } });
  expect(body.stop).toEqual(["x"]);
});

test("Anthropic's temperature stops at 1", async () => {
  expect((await sent("anthropic", {}, { options: { temperature: 1.7 } })).temperature).toBe(1);
});

test("Groq's limit of 128 tools is refused before the call", async () => {
  const tools = Array.from({ length: 129 }, (_, at) => ({ ...lookup, name: `tool${at}` }));
  expect(await call("groq", { tools })).toMatchObject({ error: { message: expect.stringContaining("128") } });
  expect(await call("groq", { tools: tools.slice(1) })).toMatchObject({ ok: true });
});

test("a stream asks for usage, but not from Cohere or where includeUsage is off", async () => {
  expect((await sent("groq", { onDelta })).stream_options).toEqual({ include_usage: true });
  expect(await sent("cohere", { onDelta })).not.toHaveProperty("stream_options");
  expect(await sent("groq", { onDelta }, { settings: { includeUsage: false } })).not.toHaveProperty("stream_options");
});

test("calls are forbidden by tool_choice, or by withholding the tools where a host lacks it", async () => {
  const request = { tools: [lookup], forbidCalls: true };
  for (const driver of ["openai", "groq"] as const)
    expect(await sent(driver, request)).toMatchObject({ tool_choice: "none", tools: [expect.anything()] });
  for (const driver of ["cohere", "openai-compatible"] as const)
    expect(Object.keys(await sent(driver, request))).toEqual(["model", "messages"]);
});

test("OpenAI stores nothing, and is always told whether a schema is strict", async () => {
  expect(await sent("openai", { tools: [lookup] })).toMatchObject({ store: false, tools: [{ strict: false }] });
  expect((await sent("openai", { outputSchema })).text.format.strict).toBe(true);
  expect((await sent("openai", { outputSchema: { ...outputSchema, required: [] } })).text.format.strict).toBe(false);
});

test("a schema goes in the one system message wherever the parameter may not work", async () => {
  const messages = [say("system", "Be brief."), say("user", "hi")];
  const placed = async (...args: Parameters<typeof sent>) => {
    const body = await sent(args[0], { messages, ...args[1] }, args[2]);
    expect(body.messages).toHaveLength(2);
    return { parameter: "response_format" in body, prompt: body.messages[0].content.includes("JSON Schema") };
  };
  expect(await placed("google", { outputSchema })).toEqual({ parameter: true, prompt: false });
  expect(await placed("openai-compatible", { outputSchema })).toEqual({ parameter: true, prompt: true });
  const promptOnly = { parameter: false, prompt: true };
  expect(await placed("groq", { outputSchema, tools: [lookup] })).toEqual(promptOnly);
  expect(await placed("google", { outputSchema: { type: "array" } })).toEqual(promptOnly);
  expect(await placed("groq", { outputSchema }, { capabilities: { structuredOutput: false } })).toEqual(promptOnly);
});
