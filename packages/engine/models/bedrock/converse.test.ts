import { crc32 } from "node:zlib";
import { expect, test } from "vitest";
import { KEY, lookup, modelBench } from "../../../../test/support/model-call.ts";
import { say } from "../../../core/schema/messages.ts";

const { server, call, reply, sent, answerJson, answerWith } = await modelBench();

const CLAUDE = { model: "eu.anthropic.claude-sonnet-4-5-20250929-v1:0" };
const ID = "1234567890123456789";
const usage = { inputTokens: 10, outputTokens: 7, cacheReadInputTokens: 200, cacheWriteInputTokens: 30 };
const BLOCKS = [
  { reasoningContent: { reasoningText: { text: "Look it up.", signature: "sig" } } },
  { reasoningContent: { redactedContent: btoa("hidden") } },
  { text: "One moment." },
  { toolUse: { toolUseId: "tooluse_1", name: "lookup", input: { id: ID } } },
];
const answerOf = (content, stopReason) => ({ output: { message: { role: "assistant", content } }, stopReason, usage });
const answerWhole = () =>
  answerWith(200, "application/json", JSON.stringify(answerOf(BLOCKS, "tool_use")).replace(`"${ID}"`, ID));

/** One message of AWS's event stream encoding. A name that ends in Exception is an error. */
function frame([name, payload]) {
  const uint32 = (value) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
  const sealed = (bytes) => Buffer.concat([bytes, uint32(crc32(bytes))]);
  const kind = name.endsWith("Exception") ? "exception" : "event";
  const fields = { ":message-type": kind, [`:${kind}-type`]: name, ":content-type": "application/json" };
  const headers = Buffer.concat(
    Object.entries(fields).flatMap(([key, value]) => [
      Buffer.of(key.length),
      Buffer.from(key),
      Buffer.of(7, 0, value.length),
      Buffer.from(value),
    ]),
  );
  const body = Buffer.from(JSON.stringify(payload));
  const prelude = sealed(Buffer.concat([uint32(16 + headers.length + body.length), uint32(headers.length)]));
  return sealed(Buffer.concat([prelude, headers, body]));
}
const answerEvents = (...events) =>
  answerWith(200, "application/vnd.amazon.eventstream", Buffer.concat(events.map(frame)));
const more = (contentBlockIndex, delta) => ["contentBlockDelta", { contentBlockIndex, delta }];
const EVENTS = [
  ["messageStart", { role: "assistant" }],
  more(0, { reasoningContent: { text: "Look " } }),
  more(0, { reasoningContent: { text: "it up." } }),
  more(0, { reasoningContent: { signature: "sig" } }),
  more(1, BLOCKS[1]),
  more(2, { text: "One moment." }),
  ["contentBlockStart", { contentBlockIndex: 3, start: { toolUse: { toolUseId: "tooluse_1", name: "lookup" } } }],
  more(3, { toolUse: { input: '{"id":123456789' } }),
  more(3, { toolUse: { input: "0123456789}" } }),
  ["messageStop", { stopReason: "tool_use" }],
  ["metadata", { usage }],
];

test("a streamed reply is what the whole one would be, with cached tokens counted and a long id intact", async () => {
  answerWhole();
  const whole = await reply("bedrock", { tools: [lookup] });
  expect(whole).toMatchObject({
    content: [{ text: "Look it up." }, { type: "reasoning" }, { text: "One moment." }, { call: { input: { id: ID } } }],
    finishReason: "tool-calls",
    usage: { inputTokens: 240, outputTokens: 7, cachedInputTokens: 200, cacheWriteTokens: 30 },
  });
  answerEvents(...EVENTS);
  const deltas = [];
  expect(await reply("bedrock", { tools: [lookup], onDelta: (delta) => deltas.push(delta) })).toEqual(whole);
  expect(deltas.map(({ kind }) => kind)).toEqual(["reasoning", "reasoning", "text"]);
});

test("with no key it signs for the provider's region, and with one it sends that", async () => {
  await call("bedrock", {}, { ...CLAUDE, settings: { apiKey: undefined, region: "eu-west-1" } });
  expect(server.calls.at(-1)).toMatchObject({
    path: `/v1/model/${encodeURIComponent(CLAUDE.model)}/converse`,
    headers: { authorization: expect.stringMatching(/^AWS4-HMAC-SHA256 Credential=test\/\d+\/eu-west-1\/bedrock\//) },
  });
  await call("bedrock");
  expect(server.calls.at(-1).headers.authorization).toBe(`Bearer ${KEY}`);
});

test("reasoning goes back as it came, and calls are told as text when no tool is offered", async () => {
  answerWhole();
  const { content } = await reply("bedrock");
  const result = { callId: "tooluse_1", name: "lookup", output: "shipped" };
  const messages = [
    say("user", "hi"),
    { role: "assistant", content },
    { role: "tool", content: [{ type: "tool-result", result }] },
  ];
  expect((await sent("bedrock", { messages, tools: [lookup] })).messages.slice(1)).toEqual([
    { role: "assistant", content: BLOCKS },
    { role: "user", content: [{ toolResult: { toolUseId: "tooluse_1", content: [{ text: "shipped" }] } }] },
  ]);
  const last = JSON.stringify(await sent("bedrock", { messages, tools: [lookup], forbidCalls: true }));
  expect(last).toContain("lookup gave shipped");
  expect(last).not.toMatch(/toolUse|toolResult|toolConfig/);
});

test("cache points go only to models that take them", async () => {
  const request = { messages: [say("system", "Be brief."), say("user", "hi")], tools: [lookup] };
  const points = async (setup) => JSON.stringify(await sent("bedrock", request, setup)).split("cachePoint").length - 1;
  expect([
    await points(CLAUDE),
    await points({ model: "amazon.nova-pro-v1:0" }),
    await points({ model: "meta.llama3" }),
  ]).toEqual([2, 1, 0]);
});

test("an image goes as bytes, and one on the web is refused with the fix", async () => {
  const showing = (image) => ({ messages: [{ role: "user", content: [{ type: "image", ...image }] }] });
  expect((await sent("bedrock", showing({ mediaType: "image/png", data: "AAEC" }))).messages[0].content).toEqual([
    { image: { format: "png", source: { bytes: "AAEC" } } },
  ]);
  expect(await call("bedrock", showing({ url: "https://example.test/a.png" }))).toMatchObject({
    error: { code: "MODEL_UNSUPPORTED", retryable: false },
  });
});

test.each([
  [400, "Input is too long for requested model.", "MODEL_CONTEXT_OVERFLOW"],
  [403, "You don't have access to the model with the specified model ID.", "MODEL_UNAUTHORIZED"],
  [424, "The model returned an error.", "MODEL_UNAVAILABLE"],
  [429, "Too many tokens, please wait before trying again.", "MODEL_RATE_LIMITED"],
])("%i %s is %s, after one request", async (status, message, code) => {
  answerJson({ message }, status);
  const before = server.calls.length;
  expect(await call("bedrock")).toMatchObject({
    error: { code, message: expect.stringContaining(message.slice(0, -1)) },
  });
  expect(server.calls.length - before).toBe(1);
});

test("a guardrail's text, a malformed call and a broken stream are not answers", async () => {
  const streamed = { onDelta() {} };
  answerJson(answerOf([{ text: "Blocked." }], "guardrail_intervened"));
  expect((await reply("bedrock")).finishReason).toBe("content-filter");
  answerJson(answerOf([], "malformed_tool_use"));
  expect(await call("bedrock")).toMatchObject({ error: { code: "MODEL_REPLY_INCOMPLETE", retryable: true } });
  answerEvents(...EVENTS.slice(0, -2));
  expect(await call("bedrock", streamed)).toMatchObject({ error: { code: "MODEL_REPLY_INCOMPLETE" } });
  answerEvents(EVENTS[0], ["throttlingException", { message: "Slow down." }]);
  expect(await call("bedrock", streamed)).toMatchObject({ error: { code: "MODEL_RATE_LIMITED" } });
});
