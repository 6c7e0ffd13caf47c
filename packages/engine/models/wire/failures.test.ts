import { describe, expect, test } from "vitest";
import { KEY, modelBench } from "../../../../test/support/model-call.ts";

const { server, call, answerJson, answerStream, answerWith } = await modelBench();
const streamed = { onDelta: () => {} };
const failed = (code: string, retryable: boolean) => ({ ok: false, error: { code, retryable } });
const never = new Promise(() => {});

test("a host that answers a streamed request with plain JSON is named as one that cannot stream", async () => {
  answerJson({ choices: [{ message: { content: "Hi" }, finish_reason: "stop" }] });
  expect(JSON.stringify(await call("openai-compatible", streamed))).toContain("capabilities.streaming");
});

test.each([
  [429, { code: "rate_limit_exceeded" }, "MODEL_RATE_LIMITED", true],
  [429, { code: "slow_down" }, "MODEL_RATE_LIMITED", true],
  [429, { type: "insufficient_quota" }, "MODEL_BILLING", false],
  [429, { code: "credit_balance_exhausted" }, "MODEL_BILLING", false],
  [429, { code: "organization_usage_limit_exceeded" }, "MODEL_BILLING", false],
  [429, { code: "project_spend_limit_exceeded" }, "MODEL_BILLING", false],
  [402, {}, "MODEL_BILLING", false],
  [401, {}, "MODEL_UNAUTHORIZED", false],
  [404, {}, "MODEL_NOT_FOUND", false],
  [400, {}, "MODEL_REQUEST_REFUSED", false],
  [400, { code: "tool_use_failed" }, "MODEL_UNAVAILABLE", true],
  [400, { code: "context_length_exceeded" }, "MODEL_CONTEXT_OVERFLOW", false],
  [400, { message: "prompt is too long: 250000 tokens" }, "MODEL_CONTEXT_OVERFLOW", false],
  [413, { code: "rate_limit_exceeded" }, "MODEL_CONTEXT_OVERFLOW", false],
  [408, {}, "MODEL_UNAVAILABLE", true],
  [529, {}, "MODEL_UNAVAILABLE", true],
])("%i %j is %s, after one request", async (status, error, code, retryable) => {
  server.rule = () => ({ status, error });
  const before = server.calls.length;
  expect(await call("openai")).toMatchObject(failed(code, retryable));
  expect(server.calls).toHaveLength(before + 1);
});

test("Retry-After is handed back, not slept on", async () => {
  server.rule = () => ({ status: 429, headers: { "retry-after": "90" } });
  expect(await call("openai")).toMatchObject({ retryAfterMs: 90_000 });
});

test.each([[[{ error: { message: "Bad field" } }]], [{ message: "Bad field" }], [{ error: "Bad field" }]])(
  "the host's words are found in %j",
  async (body) => {
    answerJson(body, 400);
    expect(await call("google")).toMatchObject({ error: { message: expect.stringContaining("Bad field") } });
  },
);

test("an error never repeats the key, whole or in part", async () => {
  answerJson({ error: { message: `Bad request from ${KEY}` } }, 400);
  expect(await call("openai")).toMatchObject({ error: { message: expect.stringContaining("from [REDACTED]") } });
  answerJson({ error: { message: "Incorrect API key provided: sk-te***6789" } }, 401);
  expect(JSON.stringify(await call("openai"))).not.toContain("6789");
});

describe.each(["openai", "openai-compatible"] as const)("%s", (driver) => {
  const begun =
    driver === "openai"
      ? { type: "response.output_text.delta", delta: "Ha" }
      : { choices: [{ delta: { content: "Ha" } }] };

  test("a stream that ends cleanly before its last event is not a result", async () => {
    answerStream(begun);
    expect(await call(driver, streamed)).toMatchObject(failed("MODEL_REPLY_INCOMPLETE", true));
  });

  test("a dropped connection is retried, before or during the reply", async () => {
    server.rule = (_, response) => void response.destroy();
    expect(await call(driver)).toMatchObject(failed("MODEL_UNREACHABLE", true));
    let drop!: () => void;
    server.rule = (_, response) => {
      drop = () => response.destroy();
      return { text: "Ha", hold: never };
    };
    expect(await call(driver, { onDelta: () => drop() })).toMatchObject(failed("MODEL_REPLY_INCOMPLETE", true));
  });

  test("an abort in the middle of a stream is not a result, and hangs up", async () => {
    server.rule = () => ({ text: "Ha", hold: never });
    const stop = new AbortController();
    const outcome = await call(driver, { signal: stop.signal, onDelta: () => stop.abort() });
    expect(outcome).toMatchObject(failed("MODEL_ABORTED", true));
    await server.calls.at(-1)!.closed;
  });

  test("a stream that reports an error and stays open is hung up on", async () => {
    server.rule = (_, response) => {
      response.writeHead(200, { "content-type": "text/event-stream" });
      response.write(`data: ${JSON.stringify({ error: { message: "Overloaded" } })}\n\n`);
    };
    expect(await call(driver, streamed)).toMatchObject(failed("MODEL_UNAVAILABLE", true));
    await server.calls.at(-1)!.closed;
  });

  test.each([{}, streamed])("a stalled body ends at the deadline (%o)", async (mode) => {
    server.rule = () => ({ text: "Ha", hold: never });
    expect(await call(driver, { ...mode, signal: AbortSignal.timeout(30) })).toMatchObject(
      failed("MODEL_TIMEOUT", true),
    );
  });

  test("a 200 that is no reply is not a result", async () => {
    answerWith(200, "text/html", "<h1>Welcome</h1>");
    expect(await call(driver)).toMatchObject(failed("MODEL_REPLY_INCOMPLETE", true));
    answerJson({ error: { code: "insufficient_quota" } });
    expect(await call(driver)).toMatchObject(failed("MODEL_BILLING", false));
  });
});

test.each([
  ["groq", { x_groq: { error: "over capacity" } }],
  ["groq", { error: { message: "over capacity" } }],
  ["openai", { type: "error", code: "server_error", message: "over capacity" }],
  ["openai", { type: "response.failed", response: { status: "failed", error: { message: "over capacity" } } }],
] as const)("an error inside a stream of %s is reported: %j", async (driver, event) => {
  answerStream(event);
  const error = { retryable: true, message: expect.stringContaining("over capacity") };
  expect(await call(driver, streamed)).toMatchObject({ error });
});
