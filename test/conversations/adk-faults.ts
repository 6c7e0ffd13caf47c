import { describe, expect, it } from "vitest";
import {
  InMemoryArtifactService,
  InMemorySessionService,
  LlmAgent,
  PolicyOutcome,
  SecurityPlugin,
} from "../../packages/sdk/index.ts";
import { answering, calls, gate, gist, model, open, systemOf, tool, using } from "./desk.ts";

const desk = (tools: any[] = [], more = {}) => new LlmAgent({ name: "desk", model, tools, ...more });

function refunds(more = {}) {
  const paid: unknown[] = [];
  return { paid, refund: tool("refund", (input) => void paid.push(input), more) };
}

describe("what goes wrong in Google's ADK 2.0", () => {
  it("pays once for two approvals at the same moment, and for a later one", async () => {
    const { paid, refund } = refunds({ requireConfirmation: true });
    const { send } = await open(desk([refund]), using(["refund"]));
    const yes = answering((await send("Refund")).at(-1), { confirmed: true });
    const [first, second] = await Promise.all([send(yes), send(yes)]);
    expect([second, await send(yes)]).toEqual([first, first]);
    expect(paid).toHaveLength(1);
  });

  it("lists the files that a turn has saved in its run's result", async () => {
    const save = tool("save", (_, context) => context.saveArtifact("note.txt", { text: "a" }));
    const { send, runner } = await open(desk([save]), using(["save"], ["save"]));
    const [{ invocationId }] = await send("Save");
    expect((await runner.engine.api.request<any>("GET", `/v1/runs/${invocationId}/result`)).artifacts).toEqual([
      { filename: "note.txt", version: 1 },
    ]);
  });

  it("goes on after a message that the provider refuses, which the session keeps", async () => {
    const { send, session } = await open(desk([]), ({ body }) =>
      JSON.stringify(body).includes("poison") ? { status: 400 } : { text: "Fine" },
    );
    const ends = [];
    for (const text of ["Hello", "poison", "Again"]) ends.push((await send(text)).at(-1).errorCode);
    expect(ends).toEqual([undefined, "MODEL_REQUEST_REFUSED", undefined]);
    expect((await session()).events.map(gist)).toContain("user: poison");
  });

  it("lets a SecurityPlugin's CONFIRM be approved, and its DENY reach the model", async () => {
    const { paid, refund } = refunds();
    const evaluate = ({ toolArgs }: any) => ({
      outcome: toolArgs.n > 1 ? PolicyOutcome.DENY : PolicyOutcome.CONFIRM,
      reason: "Money",
    });
    const plugins = [new SecurityPlugin({ policyEngine: { evaluate } })];
    const { send } = await open(desk([refund]), using(["refund", { n: 1 }], ["refund", { n: 2 }]), { plugins });
    const request = (await send("Refund")).at(-1);
    expect([gist(request), paid]).toEqual(["desk: calls adk_request_confirmation", []]);
    expect(gist((await send(answering(request, { confirmed: true }))).at(-1))).toContain("denies this call. Money");
    expect(paid).toEqual([{ n: 1 }]);
  });

  it.each([
    ["an unknown tool", "refnud", [], "Did you mean"],
    [
      "a plugin that throws",
      "refund",
      [{ name: "p", beforeToolCallback: () => Promise.reject(new Error("oops")) }],
      "oops",
    ],
  ])("tells the model of %s, and soon stops one that insists", async (_, name, plugins, told) => {
    const { send, llm } = await open(desk([refunds().refund]), () => calls(name), { plugins });
    expect((await send("Refund")).at(-1).errorCode).toBe("TOOL_CALLS_REJECTED");
    expect(llm.calls).toHaveLength(5);
    expect(llm.calls[1]!.toolResults[0]).toContain(told);
  });

  it("uses a fallback from onModelErrorCallback, and calls a plugin's agent hooks", async () => {
    const says = (text: string) => ({ role: "model", parts: [{ text }] });
    const plugin = {
      name: "p",
      beforeAgentCallback: ({ callbackContext }: any) => callbackContext.state.set("greeted", true),
      onModelErrorCallback: () => ({ content: says("Try later") }),
      afterAgentCallback: ({ agent }: any) => says(`${agent.name} is done`),
    };
    const { send, session } = await open(desk(), () => ({ status: 500 }), { plugins: [plugin] });
    expect((await send("Hi")).map(gist)).toEqual(["desk: ", "desk: Try later", "desk: desk is done"]);
    expect((await session()).state).toEqual({ greeted: true });
  });

  it("keeps a lookup's result beside a gated refund, and a valid history while the approval is open", async () => {
    const { paid, refund } = refunds({ requireConfirmation: true });
    const rule = (call: any) =>
      call.prompt === "Refund" ? using(["lookup"], ["refund"])(call, null!) : { text: "Soon" };
    const { send, llm } = await open(desk([tool("lookup", () => "found"), refund]), rule);
    const events = await send("Refund");
    expect(events.slice(1).map(gist)).toEqual([
      'desk: lookup gives {"result":"found"}',
      "desk: calls adk_request_confirmation",
    ]);
    expect((await send("How long?")).map(gist)).toEqual(["desk: Soon"]);
    expect(gist((await send(answering(events[2], { confirmed: true }))).at(-1))).toBe(
      'desk: got {"result":"found"} {"result":null}',
    );
    expect((await send("Done?")).map(gist)).toEqual(["desk: Soon"]);
    expect(JSON.stringify(llm.calls.at(-1)!.body.messages)).not.toContain("no result");
    expect(paid).toHaveLength(1);
  });

  it("says so when a turn is aborted, signals the tool, and records that it may have acted", async () => {
    const abort = new AbortController();
    const signalled = gate();
    const refund = tool("refund", (_, { abortSignal }) => {
      abortSignal.addEventListener("abort", () => signalled.open());
      abort.abort();
      return new Promise(() => {});
    });
    const { send, session } = await open(desk([refund]), ({ prompt }) =>
      prompt === "Refund" ? calls("refund") : { text: "Here" },
    );
    const events = await send("Refund", { abortSignal: abort.signal });
    await signalled.passed;
    expect(events.map(gist)).toEqual([
      "desk: calls refund",
      expect.stringContaining("may or may not have acted"),
      "desk: CANCELLED",
    ]);
    expect((await session()).events.slice(1)).toEqual(events);
    expect((await send("Hello?")).map(gist)).toEqual(["desk: Here"]);
  });

  it("gives the call limit and a provider's error codes of their own", async () => {
    const { send } = await open(desk([refunds().refund]), ({ prompt }) =>
      prompt === "Loop" ? calls("refund") : { status: 401 },
    );
    expect((await send("Loop", { runConfig: { maxLlmCalls: 2 } })).at(-1).errorCode).toBe("LLM_CALL_LIMIT_EXCEEDED");
    expect((await send("Fail")).at(-1).errorCode).toMatch(/^MODEL_/);
  });

  it("refuses an existing session id, and shares initial user: and app: state", async () => {
    const sessions = new InMemorySessionService();
    const key = { appName: "shop", userId: "ana", sessionId: "a/1?" };
    const state = { own: 1, "user:plan": "pro", "app:open": true };
    await sessions.createSession({ ...key, state });
    await expect(sessions.createSession(key)).rejects.toMatchObject({ code: "SESSION_EXISTS" });
    expect((await sessions.getOrCreateSession(key)).state).toEqual(state);
    expect((await sessions.createSession({ ...key, sessionId: "b" })).state).toEqual({
      "user:plan": "pro",
      "app:open": true,
    });
  });

  it("lets the agent see temp: keys from stateDelta and from tools, for that turn alone", async () => {
    const agent = desk([tool("note", (_, { state }) => state.set("temp:b", 2))], {
      instruction: "[{temp:a?}{temp:b?}]",
    });
    const { send, session, llm } = await open(agent, using(["note"]));
    const events = await send("Hi", { stateDelta: { "temp:a": 1 } });
    await send("Hi");
    expect(llm.calls.map(systemOf)).toEqual(["[1]", "[12]", "[]", "[2]"]);
    expect(JSON.stringify([events, await session()])).not.toContain("temp:");
  });

  it("finds words next to punctuation in memory, and stores an empty artifact", async () => {
    const { send, session, runner, key } = await open(desk(), () => ({ text: "Noted" }));
    await send("My kettle, order A-17, leaks");
    await runner.memoryService.addSessionToMemory(await session());
    for (const query of ["kettle?", "A-17"])
      expect((await runner.memoryService.searchMemory({ ...key, query })).memories).toHaveLength(1);

    const artifacts = new InMemoryArtifactService();
    const file = { ...key, filename: "notes/100%.txt" };
    expect(await artifacts.saveArtifact({ ...file, artifact: { text: "" } })).toBe(0);
    expect([await artifacts.loadArtifact(file), await artifacts.listVersions(file)]).toEqual([{ text: "" }, [0]]);
    await artifacts.deleteArtifact(file);
    expect([await artifacts.loadArtifact(file), await artifacts.getArtifactVersion(file)]).toEqual([
      undefined,
      undefined,
    ]);
  });
});
