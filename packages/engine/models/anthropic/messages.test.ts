import { describe, expect, test, vi } from "vitest";
import { KEY, lookup, modelBench } from "../../../../test/support/model-call.ts";
import { say } from "../../../core/schema/messages.ts";

const { server, call, reply, sent, answerJson, answerStream, answerWith } = await modelBench();

const usage = { input_tokens: 10, output_tokens: 7, cache_read_input_tokens: 200, cache_creation_input_tokens: 30 };
const message = (content, stop_reason = "end_turn") => ({
  type: "message",
  role: "assistant",
  content,
  stop_reason,
  usage,
});
const BLOCKS = [
  { type: "thinking", thinking: "Look it up.", signature: "sig" },
  { type: "redacted_thinking", data: "hidden" },
  { type: "text", text: "One moment." },
  { type: "tool_use", id: "toolu_1", name: "lookup", input: { id: "1234567890123456789" } },
];
const start = (index, content_block) => ({ type: "content_block_start", index, content_block });
const more = (index, type, fields) => ({ type: "content_block_delta", index, delta: { type, ...fields } });
const OPENING = { type: "message_start", message: { ...message([], null), usage: { ...usage, output_tokens: 1 } } };
const EVENTS = [
  OPENING,
  start(0, { type: "thinking", thinking: "", signature: "" }),
  more(0, "thinking_delta", { thinking: "Look " }),
  more(0, "thinking_delta", { thinking: "it up." }),
  more(0, "signature_delta", { signature: "sig" }),
  start(1, BLOCKS[1]),
  { type: "ping" },
  start(2, { type: "text", text: "" }),
  more(2, "text_delta", { text: "One moment." }),
  start(3, { ...BLOCKS[3], input: {} }),
  more(3, "input_json_delta", { partial_json: '{"id":123456789' }),
  more(3, "input_json_delta", { partial_json: "0123456789}" }),
  { type: "message_delta", delta: { stop_reason: "tool_use" }, usage: { output_tokens: 7, input_tokens: null } },
  { type: "message_stop" },
];
const answerWhole = () =>
  answerWith(200, "application/json", JSON.stringify(message(BLOCKS, "tool_use")).replace(/"(\d{19})"/, "$1"));

test("a streamed reply is what the whole one would be, with cached tokens counted and a long id intact", async () => {
  answerWhole();
  const whole = await reply("anthropic", { tools: [lookup] });
  expect(whole).toMatchObject({
    content: [
      { text: "Look it up." },
      { type: "reasoning" },
      { text: "One moment." },
      { call: { input: BLOCKS[3].input } },
    ],
    finishReason: "tool-calls",
    usage: { inputTokens: 240, outputTokens: 7, cachedInputTokens: 200, cacheWriteTokens: 30 },
  });
  answerStream(...EVENTS);
  const deltas = [];
  expect(await reply("anthropic", { tools: [lookup], onDelta: (delta) => deltas.push(delta) })).toEqual(whole);
  expect(deltas.map(({ kind }) => kind)).toEqual(["reasoning", "reasoning", "text"]);
});

test("thinking goes back as it came, before its calls, and to no other provider", async () => {
  answerWhole();
  const { content } = await reply("anthropic");
  const result = { callId: "toolu_1", name: "lookup", error: { code: "TOOL_FAILED", message: "Down" } };
  const messages = [
    say("user", "hi"),
    { role: "assistant", content },
    { role: "tool", content: [{ type: "tool-result", result }] },
  ];
  const body = await sent("anthropic", { messages, tools: [lookup] });
  expect(body.messages.slice(1)).toMatchObject([
    { role: "assistant", content: BLOCKS },
    { role: "user", content: [{ type: "tool_result", tool_use_id: "toolu_1", is_error: true }] },
  ]);
  expect((await sent("anthropic", { messages }, { provider: "other" })).messages[1].content).toEqual(BLOCKS.slice(2));
});

test("the prompt is cached up to where a later call will repeat it", async () => {
  const marks = async (request, setup) =>
    JSON.stringify(await sent("anthropic", request, setup)).split("cache_control").length - 1;
  const messages = [say("system", "Be brief."), say("user", "hi")];
  expect(await marks({ messages })).toBe(1);
  expect(await marks({ messages, tools: [lookup] })).toBe(2);
  expect(await marks({ messages, tools: [lookup] }, { options: { promptCaching: false } })).toBe(0);
});

test("options take the API's names, and the cap stays above a thinking budget", async () => {
  expect(await sent("anthropic", {}, { options: { stop: "END", reasoningEffort: "high" } })).toMatchObject({
    max_tokens: 32_000,
    stop_sequences: ["END"],
    thinking: { type: "adaptive" },
    output_config: { effort: "high" },
  });
  const options = { anthropic: { thinking: { type: "enabled", budget_tokens: 2000 } } };
  expect((await sent("anthropic", { maxOutputTokens: 500 }, { options })).max_tokens).toBe(2500);
});

describe("the key", () => {
  test("goes to the Messages route", async () => {
    await call("anthropic");
    expect(server.calls.at(-1)).toMatchObject({ path: "/v1/messages", headers: { authorization: `Bearer ${KEY}` } });
  });

  test("is never one that the SDK finds in the process's environment", async () => {
    vi.stubEnv("ANTHROPIC_API_KEY", "ambient-key");
    vi.stubEnv("ANTHROPIC_AUTH_TOKEN", "ambient-token");
    await call("anthropic", {}, { settings: { apiKey: undefined } });
    expect(JSON.stringify(server.calls.at(-1).headers)).not.toMatch(/ambient|x-api-key|authorization/);
  });

  test("does not follow a redirect", async () => {
    server.rule = (_, response) => void response.writeHead(307, { location: `${server.url}/elsewhere` }).end();
    expect((await call("anthropic")).ok).toBe(false);
    expect(server.calls.at(-1).path).toBe("/v1/messages");
  });
});

test.each([
  ["max_tokens", "length"],
  ["model_context_window_exceeded", "length"],
  ["refusal", "refusal"],
  ["stop_sequence", "stop"],
])("the stop reason %s is %s", async (reason, finishReason) => {
  answerJson(message([BLOCKS[2]], reason));
  expect(await reply("anthropic")).toMatchObject({ finishReason });
});

test.each([
  [400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum", "MODEL_CONTEXT_OVERFLOW"],
  [400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API.", "MODEL_BILLING"],
  [401, "authentication_error", "invalid x-api-key", "MODEL_UNAUTHORIZED"],
  [429, "rate_limit_error", "Too many tokens a minute", "MODEL_RATE_LIMITED"],
  [529, "overloaded_error", "Overloaded", "MODEL_UNAVAILABLE"],
])("%i %s: %s is %s, after one request", async (status, type, text, code) => {
  answerJson({ type: "error", error: { type, message: text } }, status);
  const before = server.calls.length;
  expect(await call("anthropic")).toMatchObject({ error: { code } });
  expect(server.calls.length - before).toBe(1);
});

test("a reply that is paused, cut short, broken off or not the API's is tried again", async () => {
  const streamed = { onDelta() {} };
  const passing = (code, said = "") => ({ error: { code, retryable: true, message: expect.stringContaining(said) } });
  answerJson(message([BLOCKS[2]], "pause_turn"));
  expect(await call("anthropic")).toMatchObject(passing("MODEL_REPLY_INCOMPLETE", "pause_turn"));
  answerStream(...EVENTS.slice(0, -2));
  expect(await call("anthropic", streamed)).toMatchObject(passing("MODEL_REPLY_INCOMPLETE"));
  answerStream(OPENING, { type: "error", error: { type: "overloaded_error", message: "Overloaded" } });
  expect(await call("anthropic", streamed)).toMatchObject(passing("MODEL_UNAVAILABLE", "Overloaded"));
  answerWith(200, "text/html", "<html>Sign in</html>");
  expect(await call("anthropic")).toMatchObject(passing("MODEL_REPLY_INCOMPLETE", "<html>Sign in"));
});
