import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { loadTurnTasks } from "../../packages/engine/driver/perform.ts";
import { gist } from "../conversations/desk.ts";
import { Stage } from "../simulation/stage.ts";
import { MINUTE } from "../simulation/timeline.ts";

await loadTurnTasks();

/** Every transaction of version 0.1.0 over two turns: one that looks, and asks before it pays, and one that waits for it. */
const { transactions, bothQueuedAt } = JSON.parse(
  readFileSync(new URL("../fixtures/midway/0.1.0-turns.json", import.meta.url), "utf8"),
);

const SESSION = "/v1/sessions/shop/ines/busy";

test("turns of 0.1.0 that were killed after any write go on in order, and store and yield each event once", async () => {
  for (let count = bothQueuedAt; count <= transactions.length; count++) {
    const stage = new Stage({
      seed: 2,
      latencyMs: 0,
      tools: {
        look: { effect: "read", counts: "n" },
        pay: { effect: "idempotent", requiresApproval: true, counts: "n" },
      },
      model: ({ messages }) => (messages.length === 1 ? { calls: ["look", "pay"] } : { text: "Done" }),
    });
    stage.timeline.now = transactions[count - 1].at;
    for (const { writes } of transactions.slice(0, count)) await stage.store.table.write(writes);
    const runIds = [...stage.store.runs.keys()];
    const agent = { type: "llm", name: "desk", model: "mock/m" };
    await stage.call("POST", `${SESSION}/turns`, { agent, newMessage: { parts: [{ text: "Third" }] } });
    await stage.pass(10 * MINUTE);
    const [approval] = (await stage.get(`/v1/runs/${runIds[0]}`)).approvals;
    if (approval) await stage.approve(runIds[0]!, approval.id);
    await stage.pass(MINUTE);

    const { events, state } = await stage.get(SESSION);
    const story = (wanted: (event: any) => boolean) => events.filter(wanted).map(gist);
    expect([count, state, story(({ invocationId }) => invocationId === runIds[0])]).toEqual([
      count,
      { n: 2 },
      [
        "user: First",
        "desk: calls look, calls pay",
        'desk: look gives {"result":"look"}',
        "desk: calls adk_request_confirmation",
        'user: adk_request_confirmation gives {"confirmed":true}',
        'desk: pay gives {"result":"pay"}',
        "desk: Done",
      ],
    ]);
    expect([count, story(({ invocationId }) => invocationId !== runIds[0])]).toEqual([
      count,
      ["user: Second", "desk: Done", "user: Third", "desk: Done"],
    ]);
    expect([count, story(() => true).indexOf("user: Second")]).toEqual([count, 4]);
    for (const runId of runIds) {
      const yielded = (await stage.events(runId, "session.event")).map(({ data }) => data.event);
      const stored = events.filter(({ invocationId, author }: any) => invocationId === runId && author !== "user");
      expect([count, stage.record(runId).status, yielded]).toEqual([count, "completed", stored]);
    }
  }
}, 60_000);
