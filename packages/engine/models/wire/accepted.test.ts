import { expect, test } from "vitest";
import { echoRule } from "../../../../test/support/model.ts";
import { hostWith, lookup, modelBench } from "../../../../test/support/model-call.ts";
import { say } from "../../../core/schema/messages.ts";
import { resolveModel } from "../resolve.ts";
import { mendSchema } from "./mend-schema.ts";

const { server, call, sent } = await modelBench();

const object = (properties, more = {}) => ({ type: "object", properties, ...more });
const text = { type: "string" };

test.each([
  [{}, object({})],
  [object([], { required: null }), object({})],
  [object({ tags: { type: "array" } }), object({ tags: { type: "array", items: {} } })],
  [
    object({ pair: { type: "array", items: [text, true] } }),
    object({ pair: { type: "array", items: { anyOf: [text, {}] } } }),
  ],
  [object({}, { required: ["id"] }), object({ id: {} }, { required: ["id"] })],
  [
    {
      oneOf: [
        object({ kind: { const: "a" }, id: text }, { required: ["kind", "id"] }),
        object({ kind: { const: "b" } }, { required: ["kind"] }),
      ],
    },
    object({ kind: { anyOf: [{ const: "a" }, { const: "b" }] }, id: text }, { required: ["kind"] }),
  ],
])("the tool schema %j is offered as %j", (given, offered) => {
  expect(mendSchema(given)).toEqual(offered);
});

test("an option that a model refuses is left out, named, and not sent again", async () => {
  const refusal = {
    status: 400,
    error: { message: "Unsupported value: 'temperature' does not support 0.2 with this model." },
  };
  server.rule = (asked) => ("temperature" in asked.body ? refusal : echoRule(asked));
  const config = {
    providers: { host: { driver: "openai-compatible", baseURL: server.url } },
    models: { main: { provider: "host", model: "m", options: { temperature: 0.2, seed: 7 } } },
  };
  const host = hostWith({ config });
  const ask = () =>
    resolveModel(host, { ref: "main" }).call({ messages: [say("user", "hi")], signal: new AbortController().signal });
  const before = server.calls.length;
  for (const outcome of [await ask(), await ask()]) expect(outcome.reply.omitted).toEqual(["temperature"]);
  expect(server.calls.slice(before).map(({ body }) => [body.temperature, body.seed])).toEqual([
    [0.2, 7],
    [undefined, 7],
    [undefined, 7],
  ]);
});

test("a value that is out of range is the user's mistake, and is not left out", async () => {
  server.rule = () => ({ status: 400, error: { message: "temperature must be at most 2" } });
  expect(await call("openai-compatible", {}, { options: { temperature: 9 } })).toMatchObject({
    error: { code: "MODEL_REQUEST_REFUSED" },
  });
});

test("the cap takes the name that the host asks for", async () => {
  const refusal = {
    status: 400,
    error: { message: "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead." },
  };
  server.rule = (asked) => (asked.body.max_tokens ? refusal : echoRule(asked));
  expect((await call("openai-compatible", { maxOutputTokens: 50 })).ok).toBe(true);
  expect(server.calls.at(-1).body.max_completion_tokens).toBe(50);
});

test.each(["openai-compatible", "google", "groq"])(
  "%s never gets tools and a response format together",
  async (driver) => {
    const request = { tools: [lookup], outputSchema: object({ n: text }) };
    const [first, last] = [await sent(driver, request), await sent(driver, { ...request, forbidCalls: true })];
    expect([first.tools.length, first.response_format, first.messages[0].content]).toEqual([
      1,
      undefined,
      expect.stringContaining('"n"'),
    ]);
    expect([last.tools, last.response_format.type]).toEqual([undefined, "json_schema"]);
  },
);

test("half an emoji is not sent", async () => {
  expect((await sent("openai-compatible", { messages: [say("user", "cut \ud83d")] })).messages[0].content).toBe(
    "cut \ufffd",
  );
});
