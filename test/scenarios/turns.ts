import { describe, expect, test } from "vitest";
import { loadTurnTasks } from "../../packages/engine/driver/perform.ts";
import { logging, type Script, Stage, usesTools } from "../simulation/stage.ts";
import { MINUTE, SECOND } from "../simulation/timeline.ts";
import { gate, manifestOf, say } from "../support/manifests.ts";

await loadTurnTasks();

const SESSION = "/v1/sessions/shop/ines/one";
const desk = (more = {}) => ({ type: "llm", name: "desk", model: "mock/m", ...more });

async function talking(script: Script, turn: object = { agent: desk() }) {
  const stage = new Stage(script);
  await stage.call("POST", "/v1/sessions", { appName: "shop", userId: "ines", sessionId: "one" });
  const post = (text: string) => stage.call("POST", `${SESSION}/turns`, { ...turn, newMessage: { parts: [{ text }] } });
  const send = async (text: string): Promise<string> => (await post(text)).body.runId;
  const texts = async () =>
    (await stage.get(SESSION)).events.map((event: any) => event.errorCode ?? event.content.parts[0].text);
  return { stage, post, send, texts };
}

/** What the store is asked to do during some work. */
async function cost({ store: { meter } }: Stage, work: () => Promise<unknown>) {
  const before = { ...meter };
  await work();
  return {
    writes: meter.writes - before.writes,
    reads: meter.reads - before.reads,
    bytes: meter.bytesRead - before.bytesRead,
  };
}

describe("a turn", () => {
  test("takes as many writes as the same loop in a plain run", async () => {
    const script: Script = {
      tools: { look: {} },
      model: ({ turn }) => (turn < 2 ? { calls: ["look"] } : { text: "Done" }),
    };
    const { stage, send } = await talking(script, { agent: desk({ tools: ["look"] }) });
    const plain = await cost(stage, () => stage.run({ manifest: manifestOf([say("go", { tools: ["look"] })]) }));
    await stage.pass(MINUTE);
    const turn = await cost(stage, async () => stage.stopped(await send("go")));
    expect([stage.asked.length, turn.writes]).toEqual([6, plain.writes]);
  });

  test("reads no more of a long history than its model's window takes, and sends what all of it would have given", async () => {
    const config = { models: { small: { provider: "mock", model: "m", capabilities: { maxInputTokens: 200 } } } };
    async function costAfter(events: number) {
      const script = { config, tools: { look: {} }, model: usesTools("look") };
      const { stage, send } = await talking(script, { agent: desk({ model: { ref: "small" }, tools: ["look"] }) });
      for (let n = events; n > 0; n--)
        await stage.call("POST", `${SESSION}/events`, {
          author: "user",
          content: { parts: [{ text: `${n} before the last message` }] },
        });
      const { bytes } = await cost(stage, async () => stage.stopped(await send("last")));
      return { bytes, sent: stage.asked.map(({ messages }) => messages) };
    }
    const [whole, short, long] = [await costAfter(15), await costAfter(60), await costAfter(600)];
    expect([short.sent, long.sent]).toEqual([whole.sent, whole.sent]);
    expect(long.bytes).toBeLessThan(1.1 * short.bytes);
  });

  test("whose hook keeps killing its worker fails, and a resume stores all that was owed", async () => {
    let isBroken = true;
    const plugins: Script["plugins"] = (process) => [
      { name: "p", onEventCallback: () => (isBroken ? process.crash() : undefined) },
    ];
    const { stage, send, texts } = await talking({ plugins }, { agent: desk(), plugins: ["p"] });
    const runId = await send("Hi");
    expect([(await stage.stopped(runId)).error.code, await texts()]).toEqual(["SESSION_WRITE_FAILED", ["Hi"]]);
    isBroken = false;
    await stage.call("POST", `/v1/runs/${runId}/resume`, {});
    expect([(await stage.stopped(runId)).status, await texts(), stage.asked.length]).toEqual([
      "completed",
      ["Hi", "Hi"],
      1,
    ]);
  });
});

describe("waiting turns", () => {
  const answer: Script["model"] = ({ prompt, messages }) => ({
    text: "ok",
    ms: prompt === "0" && messages.length === 1 ? 100 * SECOND : 0,
  });
  const inOrder = (count: number) => Array.from({ length: count }, (_, n) => [`${n}`, "ok"]).flat();

  test("say so, are never written to, and are refused past a hundred", async () => {
    const { stage, post, send, texts } = await talking({ model: answer, latencyMs: 0 });
    const runIds: string[] = [];
    for (let n = 0; n <= 100; n++) runIds.push(await send(`${n}`));
    expect((await post("more")).body.error.code).toBe("SESSION_QUEUE_FULL");
    await stage.pass(MINUTE);
    expect(runIds.slice(1).filter((runId) => stage.record(runId).version > 1)).toEqual([]);
    expect(await stage.get(`/v1/runs/${runIds[1]}`)).toMatchObject({ status: "queued", waits: [{ kind: "queue" }] });
    await stage.stopped(runIds[100]!);
    expect(await texts()).toEqual(inOrder(100));
  });

  test.each([
    ["as the second is let in", logging("step.started")],
    ["as the first leaves", logging("run.completed")],
  ])("go on in order within two seconds when their process dies %s", async (_, site) => {
    const { stage, send, texts } = await talking({
      model: ({ messages }) => ({ text: "ok", ms: messages.length > 1 || stage.asked.length > 1 ? 0 : 3000 }),
      platform: "laptop",
      latencyMs: 0,
    });
    const runIds: string[] = [];
    for (let n = 0; n < 12; n++) runIds.push(await send(`${n}`));
    let diedAt = 0;
    stage.onFault = () => {
      diedAt = stage.timeline.now;
    };
    stage.inject("crashAfter", site);
    await stage.stopped(runIds[11]!);
    expect([await texts(), stage.record(runIds[11]!).stoppedAt! - diedAt < 2 * SECOND]).toEqual([inOrder(12), true]);
  });
});

test("a decision that comes again reads no more after a long run than after a short one", async () => {
  async function costAfter(steps: number) {
    const stage = new Stage({ latencyMs: 0 });
    const loop = { id: "loop", type: "loop", loop: { maxIterations: steps }, steps: [say("say")] };
    const { runId, approvals } = await stage.run({ manifest: manifestOf([loop, gate("ask")]) });
    await stage.approve(runId, approvals[0].id);
    stage.redeploy();
    const statuses: number[] = [];
    const { bytes } = await cost(stage, async () => {
      for (const id of [approvals[0].id, "apr_3"]) statuses.push((await stage.approve(runId, id)).status);
    });
    expect(statuses).toEqual([200, 404]);
    return bytes;
  }
  expect(await costAfter(200)).toBeLessThan(1.2 * (await costAfter(5)));
});
