import { describe, expect, it, onTestFinished } from "vitest";
import { GOOGLE_SEARCH, getFunctionCalls, LlmAgent } from "../../packages/sdk/index.ts";
import { scriptedModel } from "../../packages/sdk/testing.ts";
import { startModel } from "../support/model.ts";
import { gist, model, open, searching, using } from "./desk.ts";

const asks = using(["google_search", { query: "Tide at Cork?" }]);
const web = { title: "tides.example", uri: "https://tides.example/cork" };
const groundingMetadata = { groundingChunks: [{ web }, {}], searchEntryPoint: { renderedContent: "<div></div>" } };
const parts = [{ text: "Hm", thought: true }, { text: "At " }, { text: "noon" }];
const found = { candidates: [{ content: { parts }, finishReason: "STOP", groundingMetadata }] };

async function search(status: number, body: unknown, { named = "gemini-x", policy, rule, ...more }: any = {}) {
  const gemini = await startModel(rule ?? searching(asks, status, body));
  onTestFinished(() => gemini.stop());
  const providers = { google: { baseURL: `${gemini.url}beta/openai/`, apiKey: { env: "KEY" } } };
  const agent = new LlmAgent({ name: "desk", model: named, tools: [GOOGLE_SEARCH] });
  const options = { configuration: { providers, policy }, environment: { KEY: "secret-key" }, ...more };
  const { send, runner, key } = await open(agent, asks, options);
  return { events: await send("When?"), runner, key, searches: gemini.calls.filter((call) => call.body.contents) };
}

describe("GOOGLE_SEARCH", () => {
  it("asks the agent's model through Gemini's own API, and gives the answer with its sources", async () => {
    const { events, searches } = await search(200, found);
    const result = JSON.stringify({ answer: "At noon", sources: [web] });
    expect(events.map(gist)).toEqual([
      "desk: calls google_search",
      `desk: google_search gives ${result}`,
      `desk: got ${result}`,
    ]);
    expect(searches).toMatchObject([
      {
        path: "/v1beta/models/gemini-x:generateContent",
        headers: { "x-goog-api-key": "secret-key" },
        body: { contents: [{ role: "user", parts: [{ text: "Tide at Cork?" }] }], tools: [{ googleSearch: {} }] },
      },
    ]);
    expect(searches[0]?.headers.authorization).toBeUndefined();
  });

  it("keeps a model's name from changing the path", async () => {
    const { searches } = await search(200, found, { named: "google/../files?x=#" });
    expect(searches.map(({ path }) => path)).toEqual(["/v1beta/models/..%2Ffiles%3Fx%3D%23:generateContent"]);
  });

  it.each([
    [200, { candidates: [{ content: { parts }, finishReason: "MAX_TOKENS" }] }, "MAX_TOKENS"],
    [200, { promptFeedback: { blockReason: "SAFETY" } }, "SAFETY"],
  ])("tells the model of a search that has no whole answer: %s %j", async (status, body, said) => {
    const { events } = await search(status, body);
    expect(gist(events[1])).toContain('google_search gives {"error"');
    expect(gist(events[1])).toContain(said);
  });

  it("keeps the metadata of each of two searches at once", async () => {
    const twice = using(["google_search", { query: "A?" }], ["google_search", { query: "B?" }]);
    const { events, runner, key } = await search(200, found, { rule: searching(twice, 200, found) });
    const files = getFunctionCalls(events[0]).map(({ id }) =>
      runner.artifactService.loadArtifact({ ...key, filename: `grounding-${id}.json` }),
    );
    expect(await Promise.all(files)).toEqual(Array(2).fill({ text: JSON.stringify(groundingMetadata) }));
  });

  it("tries again after a rate limit", async () => {
    let tries = 0;
    const rule = (call, response) =>
      call.body.contents && !tries++ ? { status: 429 } : searching(asks, 200, found)(call, response);
    const { events, searches } = await search(200, found, { rule });
    expect([gist(events[1]), searches.length]).toEqual([expect.stringContaining("At noon"), 2]);
  });

  it("fails the turn at once on an error that would come again, without the key", async () => {
    const { events, searches } = await search(400, { error: { message: "No search for secret-key" } });
    expect([events.at(-1).errorMessage, searches.length]).toEqual([
      expect.stringContaining("No search for [REDACTED]"),
      1,
    ]);
  });

  it("sends nothing to the host when code stands in for the provider", async () => {
    const google = scriptedModel([{ toolCalls: [{ name: "google_search", input: { query: "A?" } }] }]);
    const { events, searches } = await search(200, found, { providers: { google } });
    expect([events.at(-1).errorMessage, searches]).toEqual([expect.stringContaining("replace the tool"), []]);
  });

  it("is held by policy", async () => {
    const policy = [{ id: "closed", tool: "google_search", effect: "deny", onDeny: "continue" }];
    const { events, searches } = await search(200, found, { policy });
    expect([gist(events[1]), searches]).toEqual([expect.stringContaining("error"), []]);
  });

  it("fails the turn of an agent whose model is not Gemini's", async () => {
    const { send } = await open(new LlmAgent({ name: "desk", model, tools: [GOOGLE_SEARCH] }), asks);
    expect((await send("When?")).at(-1).errorMessage).toContain("does not have the driver google");
  });
});
