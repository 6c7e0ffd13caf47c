import { expect, it } from "vitest";
import {
  GOOGLE_SEARCH,
  LlmAgent,
  node,
  ParallelAgent,
  RemoteExecutionEngine,
  Runner,
  Workflow,
} from "../../packages/sdk/index.ts";
import { suite } from "../e2e/suite.ts";
import { answering, gist, historyProblem, model, say, searching, talkTo, using } from "./desk.ts";

const desk = (...tools: string[]) => new LlmAgent({ name: "desk", model, tools });

export const conversations = suite("conversations", (t) => {
  const runnerFor = (agent: any, more = {}, { key: apiKey } = t.api) =>
    new Runner({ appName: "shop", agent, engine: new RemoteExecutionEngine({ url: t.url, apiKey }), ...more });

  it("run the module's tools by name, through a confirmation, and are billed to the tenant", async () => {
    t.model.rule = using(["lookup", { order: "A" }], ["refund", { order: "A", amount: 40 }]);
    const { send, session } = await talkTo(runnerFor(desk("lookup", "refund")));
    const request = (await send("Refund A")).at(-1);
    expect(t.web.at("/tools/refund")).toEqual([]);
    expect(gist((await send(answering(request, { confirmed: true }))).at(-1))).toBe(
      'desk: got {"ok":true} {"ok":true}',
    );
    expect((await session()).events).toHaveLength(7);
    expect(await t.api.get("/v1/usage")).toMatchObject({ steps: 4 });
  });

  it("search with Google on the tenant's own key, and only for a tenant that is granted it", async () => {
    const found = { candidates: [{ content: { parts: [{ text: "Noon" }] }, finishReason: "STOP" }] };
    t.model.rule = searching(using(["google_search", { query: "Tide?" }]), 200, found);
    const ask = async () =>
      (await talkTo(runnerFor(new LlmAgent({ name: "desk", model: "gemini-x", tools: [GOOGLE_SEARCH] })))).send("Hi");
    await t.api.ok("PUT", "/v1/provider-keys/google", { apiKey: "the-tenants-key" });
    expect(gist((await ask()).at(-1))).toBe('desk: got {"answer":"Noon","sources":[]}');
    expect(t.model.calls.map(({ headers }) => headers["x-goog-api-key"])).toEqual([
      undefined,
      "the-tenants-key",
      undefined,
    ]);
    await t.admin.ok("PATCH", `/v1/tenants/${t.api.id}`, { tools: [] });
    await expect(ask()).rejects.toMatchObject({ code: "TOOL_NOT_GRANTED" });
  });

  it("queue two messages that arrive at once", async () => {
    t.model.rule = using(["lookup", { order: "A" }]);
    const { send, session } = await talkTo(runnerFor(desk("lookup")));
    await Promise.all([send("one"), send("two")]);
    const turns = (await session()).events.map(({ invocationId }: any) => invocationId);
    expect(turns).toEqual([...new Set(turns)].flatMap((id) => [id, id, id, id]));
    expect(t.model.calls.map(historyProblem)).toEqual([undefined, undefined, undefined, undefined]);
  });

  it("run the module's functions and plugins by name, and refuse a name that it lacks", async () => {
    const elsewhere = (name: string) => node(() => expect.unreachable(), { name });
    const fan = new ParallelAgent({ name: "fan", subAgents: ["a", "b"].map((name) => new LlmAgent({ name, model })) });
    const flow = (name: string) => new Workflow({ name: "flow", edges: [["START", fan, elsewhere(name)]] });
    const events = await (await talkTo(runnerFor(flow("shout"), { plugins: [{ name: "stamp" }] }))).send("REPLY: hi");
    expect(events.map(gist).sort()).toEqual(["a: hi", "b: hi", "shout: HI"]);
    expect(events.map(({ customMetadata }) => customMetadata)).toEqual(Array(3).fill({ stamped: true }));

    const refused = async (agent: any, more = {}) => (await talkTo(runnerFor(agent, more))).send("Hi");
    await expect(refused(flow("whisper"))).rejects.toThrow('no function "whisper.run"');
    await expect(refused(desk(), { plugins: [{ name: "stamps" }] })).rejects.toThrow('Did you mean "stamp"');
    await expect(refused(desk("lookups"))).rejects.toThrow('no tool "lookups"');
  });

  it("finish a turn that nobody follows, once for one Idempotency-Key", async () => {
    const runner = runnerFor(desk());
    const { key, session } = await talkTo(runner);
    const post = (text: string) =>
      runner.engine.api.request<any>("POST", `/v1/sessions/shop/${key.userId}/${key.sessionId}/turns`, {
        body: { agent: { type: "llm", name: "desk", model }, newMessage: say(text) },
        headers: { "idempotency-key": "once" },
      });
    const { runId } = await post("Hi");
    expect((await post("Hi")).runId).toBe(runId);
    await expect(post("Bye")).rejects.toMatchObject({ code: "IDEMPOTENCY_CONFLICT" });
    await t.api.settled(runId);
    expect((await session()).events.map(gist)).toEqual(["user: Hi", "desk: echo(Hi)"]);
  });

  it("keep sessions, artifacts and memory under any names, and from every other tenant", async () => {
    const [mine, theirs] = [runnerFor(desk()), runnerFor(desk(), {}, await t.admin.newTenant())];
    const key = { appName: "shop", userId: "ana/é@example.com", sessionId: "50% #1?" };
    const file = { ...key, filename: "../a b.txt" };
    await mine.sessionService.createSession(key);
    for await (const _ of mine.runAsync({
      userId: key.userId,
      sessionId: key.sessionId,
      newMessage: say("My kettle"),
    }));
    await mine.memoryService.addSessionToMemory((await mine.sessionService.getSession(key))!);
    await mine.artifactService.saveArtifact({ ...file, artifact: { text: "a" } });
    const seenBy = async ({ sessionService, artifactService, memoryService }: Runner) => [
      (await sessionService.listSessions({ appName: "shop" })).sessions.map(({ id }) => id),
      await artifactService.loadArtifact(file),
      (await memoryService.searchMemory({ ...key, query: "kettle" })).memories.length,
    ];
    expect(await seenBy(mine)).toEqual([[key.sessionId], { text: "a" }, 2]);
    expect(await seenBy(theirs)).toEqual([[], undefined, 0]);
  });
});
