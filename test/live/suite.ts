import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { dial } from "../../packages/sdk/engines/live-socket.ts";
import { getFunctionCalls, getFunctionResponses, LlmAgent, SequentialAgent } from "../../packages/sdk/index.ts";
import { SECRETS, startSurroundings } from "../support/backend.ts";
import { never, until } from "../support/waiting.ts";
import type { Web } from "../support/web.ts";
import { audioIn, call, desk, story, TEXT } from "./call.ts";
import { echoRule, type RealtimeServer, type Rule, speech, startRealtime } from "./realtime.ts";

/** The fixture project, behind one of the SDK's engines. */
export type Serve<More> = (env: Record<string, string>) => Promise<{ engine: any; stop(): unknown } & More>;
export type Live<More = object> = { engine: any; provider: RealtimeServer; web: Web } & More;

/** Starts the project once for a file, with the Realtime server as its provider. */
export function useLive<More>(serve: Serve<More>) {
  const t = {} as Live<More>;
  let stop: () => Promise<void>;
  beforeAll(async () => {
    const [around, provider] = await Promise.all([startSurroundings(), startRealtime(SECRETS.MODEL_KEY)]);
    const served = await serve({ ...around.env, MODEL_URL: provider.url });
    Object.assign(t, served, { provider, web: around.web });
    stop = async () => {
      provider.stop();
      await around.stop();
      await served.stop();
    };
  });
  beforeEach(() => {
    Object.assign(t.provider, { rule: echoRule, asked: [], connections: [] });
    Object.assign(t.web, { rule: () => undefined, requests: [] });
  });
  afterAll(() => stop?.());
  return t;
}

/** Asks for a tool when the user says "NAME {arguments}", and otherwise repeats what came last. */
export const deskRule: Rule = (asked) => {
  const [, name, input] = /^user: \(?(\w+) (\{.*?)\)?$/.exec(asked.lines.at(-1)!) ?? [];
  return name ? { tools: [{ name, input: input! }] } : echoRule(asked);
};

/** Gives a way to cut the client's latest connection, as a network would. */
export function cuttable({ api }: any) {
  const links: { close(): void }[] = [];
  const { link } = api;
  api.link = async () => links[links.push(await (link?.() ?? dial(...(await api.socket())))) - 1];
  onTestFinished(() => void Object.assign(api, { link }));
  return () => links.at(-1)!.close();
}

/** What holds on every transport. */
export function liveSuite(t: Live) {
  const usage = () => t.engine.api.request("GET", "/v1/usage");

  describe("a live conversation", () => {
    it("goes through a tool call, an approval, an interruption and two reconnects, and is billed once for each", async () => {
      const before = await usage();
      const cut = cuttable(t.engine);
      const live = call(t.engine);
      t.provider.rule = deskRule;

      live.queue.sendRealtime(speech('lookup {"order":'));
      live.queue.sendRealtime(speech('"A-17"}\0'));
      expect(audioIn(await live.turn()).toString()).toBe('Heard {"ok":true}');

      live.type('refund {"order":"A-17","amount":20}');
      expect((await live.turn()).flatMap(getFunctionCalls).at(-1)).toMatchObject({
        name: "adk_request_confirmation",
        args: { originalFunctionCall: { name: "refund", args: { order: "A-17", amount: 20 } } },
      });
      expect(t.web.at("/tools/refund")).toHaveLength(0);
      cut();
      live.confirm(true);
      expect(audioIn(await live.turn()).toString()).toBe('Heard {"ok":true}');

      t.provider.rule = () => ({
        text: "Our terms are",
        tools: [{ name: "lookup", input: { order: "B" } }],
        hold: never(),
      });
      live.type("Read me the terms");
      await live.readTo((event) => audioIn([event]).length);
      t.provider.rule = echoRule;
      live.queue.sendRealtime(speech("Stop\0"));
      await live.readTo((event) => event.partial && event.interrupted);
      await live.turn();
      await live.turn();

      t.provider.connections.at(-1)!.socket.terminate();
      live.type("Bye");
      await live.finish();

      const stored = await live.stored();
      expect(story(stored)).toEqual([
        ...['user: lookup {"order":"A-17"}', "call lookup", "response lookup", 'desk: Heard {"ok":true}', "complete"],
        ...['user: refund {"order":"A-17","amount":20}', "call refund", "call adk_request_confirmation", "complete"],
        ...["response adk_request_confirmation", "response refund", 'desk: Heard {"ok":true}', "complete"],
        ...["user: Read me the terms", "desk: Our terms are (interrupted)", "complete"],
        ...["user: Stop", "desk: Heard (Stop)", "complete"],
        ...["user: Bye", "desk: Heard Bye", "complete"],
      ]);
      expect(live.events.filter(({ partial }) => !partial)).toEqual(stored);
      expect(audioIn(stored)).toHaveLength(0);
      expect(stored[0]!.inputTranscription).toEqual({ text: 'lookup {"order":"A-17"}', finished: true });
      expect(stored.at(-2)).toMatchObject({
        outputTranscription: { text: "Heard Bye", finished: true },
        usageMetadata: { totalTokenCount: 15 },
      });

      expect(t.provider.connections).toHaveLength(3);
      expect(t.provider.asked.at(-1)).toMatchObject({
        params: { instructions: "Help.", tools: [{ name: "lookup" }, { name: "refund" }] },
        lines: [
          ...['user: lookup {"order":"A-17"}', 'call: lookup {"order":"A-17"}', 'result: {"ok":true}'],
          ...['assistant: Heard {"ok":true}', 'user: refund {"order":"A-17","amount":20}'],
          ...['call: refund {"amount":20,"order":"A-17"}', 'result: {"ok":true}', 'assistant: Heard {"ok":true}'],
          ...[
            "user: Read me the terms",
            "assistant: Our terms are",
            "user: Stop",
            "assistant: Heard (Stop)",
            "user: Bye",
          ],
        ],
      });
      expect(t.web.at("/tools/").map(({ path }) => path)).toEqual(["/tools/lookup", "/tools/refund"]);

      // Seven responses and two tool calls.
      const after = await usage();
      const grown = ["steps", "chargedMicroUsd", "totalTokens"].map((figure) => after[figure] - before[figure]);
      expect([t.provider.asked.length, ...grown]).toEqual([7, 9, 900, 105]);
    });

    it("puts tool calls through the same validation, policy and approval as any run", async () => {
      t.provider.rule = deskRule;
      const live = call(t.engine, { runConfig: TEXT });
      const outcome = async () => JSON.stringify((await live.turn()).flatMap(getFunctionResponses).at(-1)?.response);
      const asked = (text: string) => {
        live.type(text);
        return outcome();
      };
      expect(await asked('refund {"order":"A","amount":900}')).toContain("Too large");
      expect(await asked('lookup {"order":7}')).toMatch(/error.*order/);
      expect(await asked('lookup {"order":')).toContain("not a JSON object");
      await asked('refund {"order":"A","amount":5}');
      live.confirm(false);
      expect(await outcome()).toContain("refused");
      expect(t.web.at("/tools/")).toEqual([]);
    });

    it("gives a client that comes back with its handle what it missed, and the answer that was cut off", async () => {
      const first = call(t.engine, { runConfig: TEXT });
      first.type("One");
      await first.turn();
      t.provider.rule = () => ({ text: "Half", hold: never() });
      first.type("Two");
      await first.readTo((event) => event.partial && event.content);
      await first.vanish();

      t.provider.rule = echoRule;
      const { sessionId } = first;
      const second = call(t.engine, { sessionId, runConfig: TEXT, liveSessionResumptionHandle: first.handle() });
      expect(story(await second.turn())).toEqual(["user: Two", "desk: Heard Two", "complete"]);
      expect(t.provider.asked.at(-1)!.lines).toEqual(["user: One", "assistant: Heard One", "user: Two"]);
      await second.finish();
      await until(() => t.provider.connections.every(({ socket }) => socket.readyState === socket.CLOSED));
    });

    it("answers again when the provider drops in the middle of an answer", async () => {
      t.provider.rule = () => ({ text: "Half", hold: never() });
      const live = call(t.engine);
      live.type("Hello");
      await live.readTo((event) => audioIn([event]).length);
      t.provider.rule = echoRule;
      t.provider.connections[0]!.socket.terminate();
      const rest = await live.finish();
      expect(rest[0]).toMatchObject({ partial: true, interrupted: true });
      expect([audioIn(rest).toString(), ...story(rest)]).toEqual(["Heard Hello", "desk: Heard Hello", "complete"]);
    });

    it("carries messages larger than a frame both ways, stores no image, and takes speech that the client marks", async () => {
      t.provider.rule = () => ({ text: "Long", audioMs: 4000 });
      const live = call(t.engine, {
        runConfig: { realtimeInputConfig: { automaticActivityDetection: { disabled: true } } },
      });
      const words = "語😀".repeat(6000);
      const image = { mimeType: "image/png", data: "AAAA" };
      live.queue.sendContent({ parts: [{ text: words }, { inlineData: image }] });
      expect(audioIn(await live.turn())).toHaveLength(4 + 4000 * 48);
      expect(t.provider.asked[0]!.lines).toEqual([`user: ${words}`, "user: [image]"]);
      expect((await live.stored())[0]!.content!.parts).toEqual([{ text: words }]);

      t.provider.rule = echoRule;
      live.queue.sendActivityStart();
      live.queue.sendRealtime(speech("Enough"));
      live.queue.sendActivityEnd();
      expect(story(await live.finish())).toEqual(["user: Enough", "desk: Heard (Enough)", "complete"]);
    });

    it("cancels the turn on an abort, says so, and leaves the session usable", async () => {
      t.provider.rule = deskRule;
      t.web.rule = never;
      const abort = new AbortController();
      const live = call(t.engine, { runConfig: TEXT, abortSignal: abort.signal });
      live.type('lookup {"order":"A"}');
      await live.readTo((event) => getFunctionCalls(event).length);
      await until(() => t.web.requests.length);
      abort.abort();
      expect(story(await live.readTo())).toEqual(["response lookup", "CANCELLED", "complete"]);

      const next = call(t.engine, { sessionId: live.sessionId, runConfig: TEXT });
      next.type("Again");
      expect(story(await next.finish())).toEqual(["user: Again", "desk: Heard Again", "complete"]);
    });

    it("reports a bad request and goes on, and ends when another connection takes its session", async () => {
      const live = call(t.engine, { runConfig: TEXT });
      live.type(" ");
      live.queue.sendRealtime({ mimeType: "audio/pcm;rate=16000", data: "AAAA" });
      live.queue.sendRealtime({ mimeType: "audio/pcm", data: "not base64" });
      live.queue.sendActivityStart();
      live.type("Hello");
      expect((await live.turn()).flatMap(({ errorCode }) => errorCode ?? [])).toEqual([
        "MESSAGE_EMPTY",
        "LIVE_MEDIA_UNSUPPORTED",
        "REQUEST_INVALID",
        "LIVE_ACTIVITY_UNEXPECTED",
      ]);
      await call(t.engine, { sessionId: live.sessionId }).finish();
      await expect(live.readTo()).rejects.toMatchObject({ code: "LIVE_REPLACED" });
    });

    it.each([
      ["REQUEST_INVALID", "proactivity", { runConfig: { proactivity: { proactiveAudio: true } } }],
      ["LIVE_UNSUPPORTED", "temperature", { agent: desk({ generateContentConfig: { temperature: 1 } }) }],
      ["LIVE_UNSUPPORTED", "sequential", { agent: new SequentialAgent({ name: "all", subAgents: [desk()] }) }],
      ["MODEL_NOT_FOUND", "mock/other", { agent: new LlmAgent({ name: "desk", model: "mock/other" }) }],
      ["SESSION_NOT_FOUND", "no session", { liveSessionResumptionHandle: "abc.0" }],
    ])("is refused with %s, naming %s", async (code, name, options) => {
      const refused = call(t.engine, options).readTo();
      await expect(refused).rejects.toMatchObject({ code, message: expect.stringContaining(name) });
    });
  });
}
