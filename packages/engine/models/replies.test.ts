import { describe, expect, test } from "vitest";
import { modelBench } from "../../../test/support/model-call.ts";
import { callsOf, type Message, type Part, say } from "../../core/schema/messages.ts";

const { server, reply, sent, answerJson, answerStream } = await modelBench();
const streamed = { onDelta: () => {} };
const HOST = "openai-compatible";

const chunk = (delta: object, finish_reason?: string) => ({ choices: [{ delta, finish_reason }] });
const whole = (message: object, rest = {}) => ({ choices: [{ message, finish_reason: "stop" }], ...rest });
const called = (id: string | undefined, name: string | undefined, written: unknown, rest = {}) => ({
  id,
  function: { name, arguments: written },
  ...rest,
});

/** The next turn's messages, as they come back from a checkpoint, with the input masked. */
function nextTurn(content: Part[]): Message[] {
  const stored: Part[] = JSON.parse(JSON.stringify(content));
  const [call] = callsOf(stored);
  call!.input = { card: "[REDACTED]" };
  expect(JSON.stringify(stored)).not.toContain("4242");
  const result = {
    type: "tool-result" as const,
    result: { callId: call!.id, name: call!.name, output: { paid: true } },
  };
  return [say("user", "hi"), { role: "assistant", content: stored }, { role: "tool", content: [result] }];
}

describe.each([
  ["openai", {}],
  ["openai", streamed],
  [HOST, {}],
  [HOST, streamed],
] as const)("%s with %o", (driver, mode) => {
  test("gives text, calls and usage", async () => {
    server.rule = () => ({ text: ["Look", "ing"], tools: [{ name: "lookup", input: { id: 1 } }] });
    expect(await reply(driver, mode)).toMatchObject({
      content: [{ text: "Looking" }, { call: { name: "lookup", input: { id: 1 } } }],
      finishReason: "tool-calls",
      usage: { inputTokens: 10, outputTokens: 5, totalTokens: 15 },
    });
    expect(Boolean(server.calls.at(-1)!.body.stream)).toBe(mode === streamed);
  });

  test("a reply that hit the output cap holds no calls", async () => {
    server.rule = () => ({ text: "Sure", tools: [{ name: "refund", input: {} }], truncated: true });
    expect(await reply(driver, mode)).toMatchObject({ content: [{ text: "Sure" }], finishReason: "length" });
  });

  test("malformed arguments are reported by call, without being quoted", async () => {
    const inputs = ['{"card": x4242}', "[1]", '{"__proto__": {}}', ""];
    server.rule = () => ({ tools: inputs.map((input) => ({ name: "pay", input })) });
    const { content, malformed } = await reply(driver, mode);
    expect(callsOf(content).map(({ id, input }) => [input, malformed?.[id]])).toEqual([
      [{}, expect.stringMatching(/^(?!.*4242).*not valid JSON/)],
      [{}, expect.stringContaining("must be a JSON object")],
      [{}, expect.stringContaining("__proto__")],
      [{}, undefined],
    ]);
  });
});

test.each(["openai", HOST] as const)("%s passes each delta on before the reply ends", async (driver) => {
  const deltas: string[] = [];
  let release!: (value?: unknown) => void;
  server.rule = () => ({ text: ["a", "b"], hold: new Promise((resolve) => (release = resolve)) });
  await reply(driver, { onDelta: ({ text }) => deltas.push(text) === 2 && release() });
  expect(deltas).toEqual(["a", "b"]);
});

describe("Chat Completions from any host", () => {
  test("calls count although the finish reason is stop, and get ids of their own", async () => {
    answerJson(whole({ tool_calls: ["", "", "same", "same", "old"].map((id) => called(id, "pay", { n: 1 })) }));
    const earlier: Message = {
      role: "assistant",
      content: [{ type: "tool-call", call: { id: "old", name: "pay", input: {} } }],
    };
    const { content, finishReason } = await reply(HOST, { messages: [earlier] });
    expect(finishReason).toBe("tool-calls");
    expect(new Set(["", "old", ...callsOf(content).map(({ id }) => id)]).size).toBe(7);
    expect(callsOf(content)[0]!.input).toEqual({ n: 1 });
  });

  test.each([
    [
      "interleaved",
      [
        called("a", "f", '{"n"', { index: 0 }),
        called("b", "g", '{"n":2}', { index: 1 }),
        called("", "", ":1}", { index: 0 }),
      ],
    ],
    ["with no index", [called("a", "f", '{"n"'), called(undefined, undefined, ":1}"), called("b", "g", '{"n":2}')]],
    ["with one index and no ids", [called("", "f", '{"n":1}', { index: 0 }), called("", "g", '{"n":2}', { index: 0 })]],
    ["repeating id and name", [called("a", "f", '{"n"'), called("a", "f", ":1}"), called("b", "g", '{"n":2}')]],
  ])("streamed calls are put together %s", async (_, pieces) => {
    answerStream(...pieces.map((piece) => chunk({ tool_calls: [piece] })), chunk({}, "stop"));
    expect(callsOf((await reply(HOST, streamed)).content)).toMatchObject([
      { name: "f", input: { n: 1 } },
      { name: "g", input: { n: 2 } },
    ]);
  });

  test("opaque fields go back to the provider that sent them, and to no other", async () => {
    const extra_content = { google: { thought_signature: "signed" } };
    answerJson(
      whole({ reasoning_content: "hm", tool_calls: [called("a", "pay", '{"card":"4242"}', { extra_content })] }),
    );
    const messages = nextTurn((await reply("google")).content);
    const call = { id: "a", type: "function", function: { name: "pay", arguments: '{"card":"[REDACTED]"}' } };
    const plain = { role: "assistant", content: null, tool_calls: [call] };
    expect((await sent("google", { messages })).messages.slice(1)).toEqual([
      { ...plain, reasoning_content: "hm", tool_calls: [{ ...call, extra_content }] },
      { role: "tool", tool_call_id: "a", content: '{"paid":true}' },
    ]);
    expect((await sent("groq", { messages })).messages[1]).toEqual(plain);
  });

  test("a last chunk with only usage keeps the call before it, and is counted", async () => {
    const call = chunk({ tool_calls: [{ index: 0, ...called("a", "pay", "{}") }] }, "tool_calls");
    answerStream(call, { choices: [], usage: { prompt_tokens: 3, completion_tokens: 4 } });
    expect(await reply(HOST, streamed)).toMatchObject({
      content: [{ call: { name: "pay" } }],
      usage: { totalTokens: 7 },
    });
  });

  test("Groq's usage is found, and its reasoning is not sent back", async () => {
    const x_groq = { usage: { prompt_tokens: 3, completion_tokens: 4 } };
    answerStream(chunk({ reasoning: "hm" }), chunk({ content: "ok" }), { ...chunk({}, "stop"), x_groq });
    const { content, usage } = await reply(HOST, streamed);
    expect([content[0], usage?.totalTokens]).toEqual([{ type: "reasoning", text: "hm" }, 7]);
    const body = await sent(HOST, { messages: [{ role: "assistant", content }] });
    expect(body.messages).toEqual([{ role: "assistant", content: "ok" }]);
  });

  test("reasoning that xAI leaves out of the output is counted, and missing usage is not zero", async () => {
    const details = {
      completion_tokens_details: { reasoning_tokens: 85 },
      prompt_tokens_details: { cached_tokens: 4 },
    };
    answerJson(
      whole({ content: "x" }, { usage: { prompt_tokens: 10, completion_tokens: 5, total_tokens: 100, ...details } }),
    );
    const usage = { inputTokens: 10, outputTokens: 90, totalTokens: 100, reasoningTokens: 85, cachedInputTokens: 4 };
    expect((await reply(HOST)).usage).toEqual(usage);
    answerJson(whole({ content: "x" }));
    expect(await reply(HOST)).not.toHaveProperty("usage");
  });

  test("a refusal and a content filter are outcomes of their own", async () => {
    answerJson(whole({ content: null, refusal: "No." }));
    expect(await reply(HOST)).toMatchObject({ finishReason: "refusal", content: [{ text: "No." }] });
    answerStream(chunk({ content: "Wel" }, "content_filter"));
    expect((await reply(HOST, streamed)).finishReason).toBe("content-filter");
  });
});

describe("Responses", () => {
  const thought = { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "whole" };
  const content = [{ type: "output_text", text: "On it", annotations: [] }];
  const remark = { type: "message", id: "msg_1", role: "assistant", status: "completed", phase: "commentary", content };
  const call = { type: "function_call", id: "fc_1", call_id: "c1", name: "pay", arguments: '{"card":"4242"}' };
  const masked = { ...call, arguments: '{"card":"[REDACTED]"}' };

  test("native items go back as their done events had them, to that provider only", async () => {
    answerStream(
      { type: "response.output_item.added", item: { ...thought, encrypted_content: "wh" } },
      ...[thought, remark, call].map((item) => ({ type: "response.output_item.done", item })),
      { type: "response.completed", response: { status: "completed", output: [] } },
    );
    const messages = nextTurn((await reply("openai", streamed)).content);
    const result = { type: "function_call_output", call_id: "c1", output: '{"paid":true}' };
    expect((await sent("openai", { messages })).input.slice(1)).toEqual([thought, remark, masked, result]);
    const elsewhere = await sent("openai", { messages }, { provider: "azure" });
    expect(elsewhere.input.slice(1)).toEqual([{ ...masked, id: undefined }, result]);
  });

  test("reasoning that cannot be replayed takes the ids with it, and leaves the phase", async () => {
    answerJson({ status: "completed", output: [{ ...thought, encrypted_content: null }, remark, call] });
    const { input } = await sent("openai", { messages: nextTurn((await reply("openai")).content) });
    expect(input.slice(1, 3)).toEqual([
      { type: "message", role: "assistant", content: "On it", phase: "commentary" },
      { ...masked, id: undefined },
    ]);
  });

  test("a refusal and a content filter are outcomes of their own", async () => {
    answerJson({ status: "completed", output: [{ ...remark, content: [{ type: "refusal", refusal: "No." }] }] });
    expect(await reply("openai")).toMatchObject({ finishReason: "refusal", content: [{ text: "No." }] });
    answerJson({ status: "incomplete", incomplete_details: { reason: "content_filter" }, output: [] });
    expect((await reply("openai")).finishReason).toBe("content-filter");
  });
});

test("images and files take each API's form, and a text file goes as text", async () => {
  const content: Part[] = [
    { type: "image", data: "AAAA", mediaType: "image/jpeg" },
    { type: "file", name: "a.pdf", data: "BBBB" },
    { type: "file", name: "a.csv", mediaType: "text/csv", data: btoa("x,y") },
  ];
  const messages: Message[] = [{ role: "user", content }];
  const file = { filename: "a.pdf", file_data: "data:application/pdf;base64,BBBB" };
  expect((await sent("openai", { messages })).input[0].content).toEqual([
    { type: "input_image", image_url: "data:image/jpeg;base64,AAAA", detail: "auto" },
    { type: "input_file", ...file },
    { type: "input_text", text: "File a.csv:\nx,y" },
  ]);
  expect((await sent(HOST, { messages })).messages[0].content).toEqual([
    { type: "image_url", image_url: { url: "data:image/jpeg;base64,AAAA" } },
    { type: "file", file },
    { type: "text", text: "File a.csv:\nx,y" },
  ]);
});
