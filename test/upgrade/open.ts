import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { manifestsOf } from "../../packages/engine/host/agents.ts";
import { systemClock } from "../../packages/engine/host/clock.ts";
import { createApp } from "../../packages/engine/http/app.ts";
import { openLocal } from "../../packages/local/open.ts";
import type { Store } from "../../packages/local/store.ts";
import { scriptedModel } from "../../packages/sdk/testing.ts";
import { Client } from "../support/client.ts";
import { endWaits, expectWaiting, LIMITED, patient } from "./waits.ts";

/** One folder for each released version. Never change one: add another with `record.test.ts`. */
export const STORES = join(import.meta.dirname, "../fixtures/stores");
export const versions = () => readdirSync(STORES);
const asBytes = (key: string, value: any) => (key === "B" ? Buffer.from(value, "base64") : value);
export const stored = (version: string, file: string) =>
  JSON.parse(readFileSync(join(STORES, version, file), "utf8"), asBytes);

export const SESSION = "/v1/sessions/shop/ines/first";
export const TURN = { agent: { type: "llm", name: "helper", model: "echo/echo" } };

/** An engine on the store, and a client for each key. Its clock starts at `from`, so nothing stored has expired. */
export function open(store: Store, from = Date.now()) {
  const refunds: unknown[] = [];
  const execute = (input: unknown) => refunds.push(input) && { refunded: true };
  const tools = [
    { name: "refund", description: "Refunds", input: { type: "object" }, requiresApproval: true, execute },
  ];
  const desk = async ({ messages }: any): Promise<any> => {
    const call = {
      type: "tool-call",
      call: { id: "call_1", name: "refund", input: { order: messages[0].content[0].text } },
    };
    const content = [
      messages.at(-1).role === "tool" ? { type: "text", text: `Refunded ${call.call.input.order}` } : call,
    ];
    return {
      ok: true,
      reply: { content, finishReason: "stop", usage: { inputTokens: 10, outputTokens: 5, totalTokens: 15 } },
    };
  };
  const offset = from - Date.now();
  const clock = { ...systemClock, now: () => Date.now() + offset };
  const module = { tools, providers: { desk, limited: scriptedModel(() => "ok") }, agents: [patient] };
  const host = { config: LIMITED, env: {}, agents: manifestsOf(module.agents), module };
  const { engine, close } = openLocal({ store, host, clock, log() {} });
  onTestFinished(close);
  const app = createApp(engine, { adminKey: "admin" });
  const as = (key: string) =>
    Object.assign(new Client("http://stepwell.test", key), {
      fetch: async (method: string, path: string, body?: unknown, headers = {}) =>
        app.request(`http://stepwell.test${path}`, {
          method,
          headers: { authorization: `Bearer ${key}`, ...headers },
          body: JSON.stringify(body),
        }),
    });
  return { as, refunds, close };
}

/** Everything reads as it did when it was stored, and everything that was unfinished can be finished. */
export async function expectWhole({ apiKey, recordedAt, answers, repeat, waiting }: any, store: Store) {
  const { as, refunds, close } = open(store, recordedAt);
  if (waiting) await expectWaiting(as, waiting);
  const shop = as(apiKey);
  for (const [path, answer] of Object.entries(answers))
    expect(await shop.get(path), path).toMatchObject(answer as object);
  expect(await shop.submit(repeat, { "idempotency-key": "once" })).toBe("finished");

  let run = await shop.settled("suspended");
  while (run.status === "suspended") {
    expect((await shop.decide(run, { approved: true })).status).toBe(200);
    run = await shop.settled("suspended");
  }
  expect(run).toMatchObject({
    status: "completed",
    output: ["Refunded A", "Refunded B", "Refunded C"],
    usage: { steps: 9 },
  });
  expect(refunds).toEqual([{ order: "B" }, { order: "C" }]);

  const turn = await shop.ok("POST", `${SESSION}/turns`, { ...TURN, newMessage: { parts: [{ text: "Again" }] } });
  expect(await shop.settled(turn.runId)).toMatchObject({ status: "completed" });
  const before = answers["/v1/usage"];
  expect(await shop.get("/v1/usage")).toMatchObject({
    steps: before.steps + 6,
    balanceMicroUsd: before.balanceMicroUsd - 600,
  });

  await close();
  if (waiting) await endWaits(open(store, recordedAt + 25 * 3_600_000).as, waiting);
}
