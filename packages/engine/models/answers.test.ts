import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { lookup, modelBench } from "../../../test/support/model-call.ts";
import { callsOf, say, textOf } from "../../core/schema/messages.ts";

const { server, call, reply, sent, answerJson, answerStream } = await modelBench();

const HOST = "openai-compatible";
const whole = (message, finish_reason = "stop") => ({ choices: [{ message, finish_reason }] });
const piece = (delta, finish_reason = null) => ({ choices: [{ delta, finish_reason }] });
const streamed = { onDelta() {} };
const afterReply = ({ content }) => ({ messages: [say("user", "hi"), { role: "assistant", content }] });

describe("a finish reason", () => {
  test.each(["error", "insufficient_system_resource", "abort", "function_call_filter: MALFORMED_FUNCTION_CALL"])(
    "%s is no success, and the error shows how the reply began",
    async (reason) => {
      answerJson(whole({ content: "Half of an ans" }, reason));
      const { error } = await call(HOST);
      expect(error).toMatchObject({ code: "MODEL_REPLY_INCOMPLETE", retryable: true });
      expect(error.message).toMatch(new RegExp(`${reason}.*Half of an ans`));
    },
  );

  test.each([
    ["eos", "stop"],
    ["MAX_TOKENS", "length"],
    ["content_filter: RECITATION", "content-filter"],
  ])("%s is %s", async (reason, meaning) => {
    answerJson(whole({ content: "Text" }, reason));
    expect((await reply(HOST)).finishReason).toBe(meaning);
  });

  test.each([
    ["calls that are not there", whole({ content: "" }, "tool_calls")],
    ["thinking alone", whole({ content: "", reasoning_content: "Hm." })],
    ["thinking that never closes", whole({ content: "<think>Hm." })],
    ["no finish reason", whole({ content: "Half an ans" }, null)],
    ["no message", { choices: [{ finish_reason: "stop" }] }],
  ])("does not make an answer of %s", async (_, body) => {
    answerJson(body);
    expect(await call(HOST)).toMatchObject({ error: { code: "MODEL_REPLY_INCOMPLETE" } });
  });
});

describe("thinking", () => {
  test.each(["<think>Say 0.</think>\n\n1", "\n<thinking>Say 0.</thinking>1", "[THINK]Say 0.[/THINK]1"])(
    "in %j is apart from the answer, wherever a stream cuts it",
    async (text) => {
      answerJson(whole({ content: text }));
      const { content } = await reply(HOST);
      expect(content).toMatchObject([
        { type: "reasoning", text: "Say 0." },
        { type: "text", text: "1" },
      ]);
      answerStream(...[...text].map((letter) => piece({ content: letter })), piece({}, "stop"));
      const heard = { text: "", reasoning: "" };
      const onDelta = ({ kind, text }) => {
        heard[kind] += text;
      };
      expect((await reply(HOST, { onDelta })).content).toEqual(content);
      expect(heard).toEqual({ text: "1", reasoning: "Say 0." });
    },
  );

  test.each([
    ["Say 0.\n</think>\n1", "1"],
    [
      [
        { type: "thinking", thinking: [{ text: "Say 0." }] },
        { type: "text", text: "1" },
      ],
      "1",
    ],
    ["Write <think> and </think> around it.", "Write <think> and </think> around it."],
  ])("leaves of %j the answer %j", async (content, answer) => {
    answerJson(whole({ content }));
    expect(textOf((await reply(HOST)).content)).toBe(answer);
  });

  test("includes commentary, which goes back under its phase", async () => {
    const item = (phase, text) => ({
      type: "message",
      role: "assistant",
      phase,
      content: [{ type: "output_text", text }],
    });
    answerJson({ status: "completed", output: [item("commentary", "Counting."), item("final_answer", "1")] });
    const said = await reply("openai");
    expect(textOf(said.content)).toBe("1");
    expect((await sent("openai", afterReply(said))).input.slice(1)).toMatchObject([
      { type: "message", phase: "commentary", content: "Counting." },
      { type: "message", phase: "final_answer", content: "1" },
    ]);
  });

  test("that was streamed in pieces goes back as one signed block", async () => {
    const detail = (fields) => piece({ reasoning_details: [{ type: "reasoning.text", index: 0, ...fields }] });
    answerStream(
      detail({ text: "Say " }),
      detail({ text: "1." }),
      detail({ signature: "sig" }),
      piece({ content: "1" }, "stop"),
    );
    const body = await sent(HOST, afterReply(await reply(HOST, streamed)));
    expect(body.messages[1].reasoning_details).toEqual([
      { type: "reasoning.text", index: 0, text: "Say 1.", signature: "sig" },
    ]);
  });
});

const part = (name, text, more = {}) => ({ function: { name, arguments: text }, ...more });
test.each([
  ["no index", [part("lookup", '{"a":', { id: "x" }), part(undefined, "1}"), part("lookup", '{"a":2}', { id: "y" })]],
  ["one index and no ids", [part("lookup", '{"a":1}', { index: 0 }), part("lookup", '{"a":2}', { index: 0 })]],
  [
    "a new id on each piece",
    [part("lookup", '{"a":', { id: "x" }), part("", "1}", { id: "y" }), part("lookup", '{"a":2}', { id: "z" })],
  ],
  [
    "a first {}",
    [part("lookup", "{}", { index: 0 }), part("", '{"a":1}', { index: 0 }), part("lookup", '{"a":2}', { index: 1 })],
  ],
  [
    "arguments said twice",
    [
      part("lookup", '{"a":1}', { index: 0 }),
      part("", '{"a": 1}', { index: 0 }),
      part("lookup", { a: 2 }, { index: 1 }),
    ],
  ],
  [
    "calls in turn",
    [part("look", "", { index: 0 }), part("lookup", '{"a":2}', { index: 1 }), part("up", '{"a":1}', { index: 0 })],
  ],
])("streamed calls with %s are put together", async (_, parts) => {
  answerStream(...parts.map((one) => piece({ tool_calls: [one] })), piece({}, "tool_calls"));
  const said = await reply(HOST, { ...streamed, tools: [lookup] });
  expect(callsOf(said.content).map(({ name, input }) => [name, input])).toEqual([
    ["lookup", { a: 1 }],
    ["lookup", { a: 2 }],
  ]);
});

test("a compressed answer is read, and one that is cut short is tried again", async () => {
  const packed = gzipSync(JSON.stringify(whole({ content: "Größe" })));
  const answer = (bytes) => (_, response) => void response.writeHead(200, { "content-encoding": "gzip" }).end(bytes);
  server.rule = answer(packed);
  expect(textOf((await reply(HOST)).content)).toBe("Größe");
  server.rule = answer(packed.subarray(0, 30));
  expect(await call(HOST)).toMatchObject({ error: { code: "MODEL_REPLY_INCOMPLETE", retryable: true } });
});

test.each([
  [
    400,
    { error: { message: "the request exceeds the available context size", type: "exceed_context_size_error" } },
    "MODEL_CONTEXT_OVERFLOW",
  ],
  [
    400,
    [{ error: { code: 400, message: "The input token count (2000000) exceeds the maximum" } }],
    "MODEL_CONTEXT_OVERFLOW",
  ],
  [
    400,
    { code: "Client specified an invalid argument", error: "This model's maximum prompt length is 131072" },
    "MODEL_CONTEXT_OVERFLOW",
  ],
  [400, [{ error: { code: 400, message: "API key not valid. Please pass a valid API key." } }], "MODEL_UNAUTHORIZED"],
  [403, { error: "Your team has used all available credits" }, "MODEL_BILLING"],
  [
    429,
    [{ error: { code: 429, message: "You exceeded your current quota, please check your plan and billing details." } }],
    "MODEL_RATE_LIMITED",
  ],
  [200, { error: { code: 429, message: "Provider returned error" } }, "MODEL_RATE_LIMITED"],
])("%i %j is %s", async (status, body, code) => {
  answerJson(body, status);
  expect(await call(HOST)).toMatchObject({ error: { code } });
});

test.each([
  [[{ error: { message: "Slow down", details: [{ retryDelay: "2.5s" }] } }], 2500],
  [{ error: { message: "Rate limit reached. Please try again in 1m2.5s." } }, 62_500],
  [{ error: { message: "Please try again in 250ms." } }, 250],
])("the wait in %j is %i ms", async (body, retryAfterMs) => {
  answerJson(body, 429);
  expect(await call(HOST)).toMatchObject({ retryAfterMs });
});
