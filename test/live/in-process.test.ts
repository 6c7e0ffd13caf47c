import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { HEAD_START_MS } from "../../packages/core/reducer/live.ts";
import { systemClock } from "../../packages/engine/host/clock.ts";
import "../../packages/engine/sessions/tasks/perform.ts";
import "../../packages/engine/live/in-process.ts";
import "../../packages/engine/models/realtime/model.ts";
import { loadProject } from "../../packages/local/project/load.ts";
import { InProcessExecutionEngine, LiveRequestQueue, LlmAgent } from "../../packages/sdk/index.ts";
import { PROJECT } from "../support/backend.ts";
import { until } from "../support/waiting.ts";
import { audioIn, call, desk, story, TEXT } from "./call.ts";
import { echoRule, speech } from "./realtime.ts";
import { deskRule, liveSuite, useLive } from "./suite.ts";

// The imports with no names are of lazy modules, so that compiling them is not part of the first test's time.
let skippedMs = 0;
const clock = { ...systemClock, now: () => Date.now() + skippedMs };

const t = useLive(async (env) => {
  Object.assign(process.env, env);
  const { config } = (await loadProject({ cwd: PROJECT })).host;
  const configuration = { ...config, module: join(PROJECT, "app.ts"), agents: join(PROJECT, "agents") };
  const engine = new InProcessExecutionEngine({ configuration, clock });
  return { engine, stop: () => engine.close() };
});

liveSuite(t);

describe("a live conversation", () => {
  it("is finished in text by an ordinary driver when it is approved after its client has left", async () => {
    t.provider.rule = deskRule;
    const live = call(t.engine);
    live.type('refund {"order":"A","amount":5}');
    const { invocationId: runId } = (await live.turn()).at(-1)!;
    await live.finish();

    const { approvals } = await t.engine.api.request("GET", `/v1/runs/${runId}`);
    await t.engine.api.request("POST", `/v1/runs/${runId}/approvals/${approvals[0].id}`, { body: { approved: true } });
    await until(async () => {
      skippedMs += HEAD_START_MS / 10;
      return story(await live.stored()).at(-2) === 'desk: Heard {"ok":true}';
    });
    expect(t.provider.connections.map(({ session }) => session.output_modalities)).toEqual([["audio"], ["text"]]);
    expect(t.web.at("/tools/refund")).toHaveLength(1);
  });

  it("cuts the provider's copy of a complete answer to what can have been played", async () => {
    t.provider.rule = () => ({ text: "Long", audioMs: 60_000 });
    const live = call(t.engine);
    live.type("Talk");
    await live.turn();
    t.provider.rule = echoRule;
    skippedMs += 20_000;
    live.queue.sendRealtime(speech("Enough"));
    expect(await live.finish()).toContainEqual(expect.objectContaining({ partial: true, interrupted: true }));
    const cuts = t.provider.connections[0]!.received.filter(({ type }) => type === "conversation.item.truncate");
    expect(story(live.events).at(-2)).toBe("desk: Heard (Enough)");
    expect(cuts).toMatchObject([{ audio_end_ms: expect.toSatisfy((ms) => ms >= 20_000 && ms < 60_000) }]);
  });

  it("transfers to a sub-agent on the same connection, with that agent's instruction and tools", async () => {
    t.provider.rule = ({ params }) =>
      params.instructions!.includes("Bill.")
        ? { text: "Billing here" }
        : { tools: [{ name: "transfer_to_agent", input: { agentName: "billing" } }] };
    const live = call(t.engine, {
      agent: desk({ subAgents: [new LlmAgent({ name: "billing", instruction: "Bill." })] }),
    });
    live.type("My bill");
    const events = await live.finish();
    expect(story(events).slice(-2)).toEqual(["billing: Billing here", "complete"]);
    expect(events.find((event) => audioIn([event]).length)!.author).toBe("billing");
    expect(t.provider.connections).toHaveLength(1);
  });

  it("takes a masked argument out of the provider's copy too", async () => {
    t.provider.rule = ({ lines }) =>
      lines.length > 1 ? { text: "Done" } : { tools: [{ name: "lookup", input: { order: "A", card: "4242" } }] };
    const live = call(t.engine, { runConfig: TEXT });
    live.type("Pay");
    await live.finish();
    expect(t.provider.asked[1]!.lines.join()).toMatch(/call: lookup.*result:/);
    expect(JSON.stringify([t.provider.asked[1]!.lines, live.events])).not.toContain('"4242"');
  });

  it("fails one turn for a failed response, and goes on", async () => {
    t.provider.rule = () => ({ failure: { type: "invalid_request_error", code: "insufficient_quota" } });
    const live = call(t.engine, { runConfig: TEXT });
    live.type("One");
    expect(story(await live.turn())).toEqual(["user: One", "MODEL_BILLING", "complete"]);
    t.provider.rule = echoRule;
    live.type("Two");
    expect(story(await live.finish())).toContain("desk: Heard Two");
  });

  it("passes its settings to the provider, and is refused when the provider refuses them", async () => {
    const voice = (voiceName: string) => ({ speechConfig: { voiceConfig: { prebuiltVoiceConfig: { voiceName } } } });
    const realtimeInputConfig = { automaticActivityDetection: { silenceDurationMs: 300 } };
    const runConfig = { ...voice("marin"), realtimeInputConfig, inputAudioTranscription: { language: "de" } };
    await call(t.engine, { runConfig }).finish();
    expect(t.provider.connections[0]!.session.audio).toMatchObject({
      input: {
        transcription: { language: "de" },
        turn_detection: { silence_duration_ms: 300, create_response: false },
      },
      output: { voice: "marin" },
    });
    const refused = call(t.engine, { runConfig: voice("nobody") }).readTo();
    await expect(refused).rejects.toMatchObject({ code: "MODEL_REQUEST_REFUSED" });
  });

  it("ends after ten silent minutes", async () => {
    const live = call(t.engine);
    await live.readTo((event) => event.liveSessionResumptionUpdate);
    skippedMs += 601_000;
    await expect(live.readTo()).rejects.toMatchObject({ code: "LIVE_IDLE" });
  });

  it("refuses a request after its queue is closed", () => {
    const queue = new LiveRequestQueue();
    queue.close();
    expect(() => queue.sendActivityStart()).toThrow("closed");
  });
});
