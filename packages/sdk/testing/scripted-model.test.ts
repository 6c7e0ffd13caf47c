import { expect, test } from "vitest";
import { type Message, say } from "../../core/schema/messages.ts";
import type { ModelRequest } from "../../engine/host/model.ts";
import { type ScriptedModel, scriptedModel } from "./scripted-model.ts";

const ask = (model: ScriptedModel, request: Partial<ModelRequest> = {}) =>
  model({ model: "m", options: {}, messages: [say("user", "hi")], signal: new AbortController().signal, ...request });

test("replies come in order, and the end of the script is an error that says so", async () => {
  const model = scriptedModel([
    { toolCalls: [{ name: "lookup", input: { id: 1 } }] },
    { json: { ok: true } },
    { error: { message: "Busy", retryable: true }, retryAfterMs: 5 },
  ]);
  expect(await ask(model)).toMatchObject({
    reply: { finishReason: "tool-calls", content: [{ call: { input: { id: 1 } } }] },
  });
  expect(model.remaining()).toBe(2);
  expect(await ask(model)).toMatchObject({ reply: { content: [{ text: '{"ok":true}' }], usage: { totalTokens: 15 } } });
  expect(await ask(model)).toMatchObject({ error: { message: "Busy", retryable: true }, retryAfterMs: 5 });
  const message = expect.stringContaining("no reply for call 4: its script holds 3");
  expect(await ask(model)).toMatchObject({ error: { code: "SCRIPT_EXHAUSTED", retryable: false, message } });
});

test("a function sees each request, which is also recorded, and text streams by words", async () => {
  const model = scriptedModel(({ prompt, toolResults }) => `${prompt} ${toolResults[0]?.output}`);
  const result: Message = {
    role: "tool",
    content: [{ type: "tool-result", result: { callId: "c", name: "t", output: 7 } }],
  };
  const words: string[] = [];
  await ask(model, { messages: [say("user", "Count"), result], onDelta: ({ text }) => words.push(text) });
  expect(words).toEqual(["Count ", "7"]);
  expect(model.calls).toMatchObject([{ model: "m", prompt: "Count", tools: [] }]);
});
