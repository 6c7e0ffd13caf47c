import { afterEach, describe, expect, test, vi } from "vitest";
import { hostWith, KEY, lookup, modelBench } from "../../../test/support/model-call.ts";
import { say } from "../../core/schema/messages.ts";
import { resolveModel } from "./resolve.ts";
import { readEndpoint } from "./wire/endpoint.ts";

const { server, call, sent } = await modelBench();
const request = { messages: [say("user", "hello big world")], signal: new AbortController().signal };
const refusal = (message: RegExp) =>
  expect.objectContaining({ kind: "invalid", message: expect.stringMatching(message) });
afterEach(() => vi.unstubAllEnvs());

describe("resolving", () => {
  test.each([
    ["openai", "OPENAI_API_KEY", "https://api.openai.com/v1"],
    ["anthropic", "ANTHROPIC_API_KEY", "https://api.anthropic.com/v1/"],
    ["google", "GOOGLE_GENERATIVE_AI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai/"],
    ["xai", "XAI_API_KEY", "https://api.x.ai/v1"],
    ["groq", "GROQ_API_KEY", "https://api.groq.com/openai/v1"],
    ["cohere", "COHERE_API_KEY", "https://api.cohere.ai/compatibility/v1"],
  ] as const)("%s needs only %s, and names it when it is missing", (driver, variable, baseURL) => {
    vi.stubEnv(variable, "from-the-process");
    expect(() => resolveModel(hostWith({}), `${driver}/m`)).toThrow(refusal(new RegExp(variable)));
    expect(readEndpoint(driver, { driver }, { [variable]: KEY })).toMatchObject({ baseURL, apiKey: KEY });
  });

  test.each([
    ["https://api.openai.com/v1/", KEY],
    ["https://eu.api.openai.com/v1", KEY],
    ["https://gateway.example.com/v1", KEY],
    ["https://proxy.example.com/v1", undefined],
    ["https://api.openai.com.example.com/v1", undefined],
    ["http://api.openai.com/v1", undefined],
  ])("the usual key for %s is %s", (baseURL, apiKey) => {
    const env = { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: "https://gateway.example.com/v1" };
    expect(readEndpoint("openai", { driver: "openai", baseURL }, env).apiKey).toBe(apiKey);
  });

  test("an unknown provider or profile is refused with the likely name", () => {
    const host = hostWith({ config: { models: { fast: { provider: "echo", model: "m" } } } });
    expect(() => resolveModel(host, "opnai/m")).toThrow(refusal(/Did you mean "openai"/));
    expect(() => resolveModel(host, { ref: "fsat" })).toThrow(refusal(/Did you mean "fast"/));
    expect(() => resolveModel(host, "constructor/m")).toThrow(refusal(/no model provider/));
  });

  test("a base URL that is missing or holds a password is refused without being shown", () => {
    const using = (baseURL?: string) => () =>
      resolveModel(hostWith({ config: { providers: { own: { driver: "openai-compatible", baseURL } } } }), "own/m");
    expect(using()).toThrow(refusal(/providers\.own\.baseURL/));
    expect(using("http://me:hunter2@127.0.0.1/v1")).toThrow(refusal(/^(?!.*hunter2).*hold no password/));
  });

  test("a model's name may hold slashes, and finds its price", () => {
    const price = { inputUsdPerMillion: 1, outputUsdPerMillion: 2 };
    const host = hostWith({ config: { pricing: { models: { "echo/a/b": price } } } });
    expect(resolveModel(host, "echo/a/b")).toMatchObject({ provider: "echo", model: "a/b", price });
  });

  test("openai honours the host's OPENAI_BASE_URL, and nothing in the process's environment", async () => {
    vi.stubEnv("OPENAI_ORG_ID", "org-leak");
    vi.stubEnv("OPENAI_PROJECT_ID", "project-leak");
    vi.stubEnv("OPENAI_CUSTOM_HEADERS", "x-custom: leak");
    await resolveModel(hostWith({ env: { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: server.url } }), "openai/m").call(
      request,
    );
    expect(server.calls.at(-1)!.headers.authorization).toBe(`Bearer ${KEY}`);
    expect(JSON.stringify(server.calls.at(-1)!.headers)).not.toContain("leak");
  });

  test("a host with no key gets no authorization header, and gets its own headers", async () => {
    vi.stubEnv("OPENAI_API_KEY", "leak");
    await call(
      "openai-compatible",
      {},
      { settings: { apiKey: undefined, headers: { "anthropic-workspace-id": "w" } } },
    );
    expect(server.calls.at(-1)!.headers).toMatchObject({ "anthropic-workspace-id": "w" });
    expect(server.calls.at(-1)!.headers).not.toHaveProperty("authorization");
  });

  test("echo answers with the last user message, a word at a time", async () => {
    const words: string[] = [];
    const outcome = await resolveModel(hostWith({}), "echo/any").call({
      ...request,
      onDelta: (d) => words.push(d.text),
    });
    expect(words).toEqual(["hello ", "big ", "world"]);
    expect(outcome).toMatchObject({ reply: { content: [{ text: "hello big world" }], usage: { totalTokens: 6 } } });
  });

  test("a provider in code that throws or hangs gives a failure", async () => {
    const providers = { throws: () => Promise.reject(new Error("boom")), hangs: () => new Promise<never>(() => {}) };
    const host = hostWith({ module: { providers } });
    expect(await resolveModel(host, "throws/m").call(request)).toMatchObject({ error: { code: "MODEL_FAILED" } });
    const hung = resolveModel(host, "hangs/m").call({ ...request, signal: AbortSignal.timeout(1) });
    expect(await hung).toMatchObject({ error: { code: "MODEL_TIMEOUT", retryable: true } });
  });
});

describe("options", () => {
  test("a provider gets the plain options and its own group, under its API's names", async () => {
    const options = { topP: 0.5, openai: { reasoningEffort: "low", textVerbosity: "high" }, groq: { topP: 0.1 } };
    const body = await sent("openai", {}, { options });
    expect(body).toMatchObject({ top_p: 0.5, reasoning: { effort: "low" }, text: { verbosity: "high" } });
    expect(await sent("groq", {}, { options })).toEqual({ model: "m", messages: expect.any(Array), top_p: 0.1 });
  });

  test("a manifest's options merge shallowly over the profile's", async () => {
    const options = { temperature: 1, seed: 7, own: { serviceTier: "flex" } };
    const body = await sent("groq", {}, { provider: "own", options, manifest: { temperature: 0 } });
    expect(body).toMatchObject({ temperature: 0, seed: 7, service_tier: "flex" });
  });

  test.each(["messages", "input", "model", "tools", "stream", "store", "headers", "previousResponseId", "n"])(
    "nobody can set %s",
    (name) => {
      expect(() => call("openai", {}, { manifest: { openai: { [name]: "x" } } })).toThrow(refusal(new RegExp(name)));
      expect(() => call("openai", {}, { options: { [name]: "x" } })).toThrow(refusal(new RegExp(name)));
    },
  );

  test("a manifest can set only sampling options", () => {
    expect(() => call("openai", {}, { manifest: { serviceTier: "priority" } })).toThrow(refusal(/model profile/));
  });
});

describe("capabilities", () => {
  test("maxOutputTokens bounds what a step asks for", async () => {
    const body = await sent("openai", { maxOutputTokens: 900 }, { capabilities: { maxOutputTokens: 100 } });
    expect(body.max_output_tokens).toBe(100);
  });

  test("a model that cannot stream gives one delta", async () => {
    const deltas: unknown[] = [];
    const body = await sent("groq", { onDelta: (delta) => deltas.push(delta) }, { capabilities: { streaming: false } });
    expect([body.stream, deltas]).toEqual([undefined, [{ kind: "text", text: "echo(hi)" }]]);
  });

  test("tools and images are refused for a model that lacks them", async () => {
    const capabilities = { tools: false, imageInput: false };
    const messages = [{ role: "user" as const, content: [{ type: "image" as const, data: "AAAA" }] }];
    for (const asked of [{ tools: [lookup] }, { messages }])
      expect(await call("groq", asked, { capabilities })).toMatchObject({ error: { code: "MODEL_UNSUPPORTED" } });
  });
});
