import { expect, it } from "vitest";
import { manifestOf, QUICK_RETRIES, say } from "../support/manifests.ts";
import { atOnce, until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

const SESSION = "/v1/sessions/shop/ana/first";
const KEY = { "idempotency-key": "once" };

export const repeats = suite("a request that is sent twice", (t) => {
  const create = () => t.api.ok("POST", "/v1/sessions", { appName: "shop", userId: "ana", sessionId: "first" }, KEY);

  /** Sends it twice at once and once more. Gives the answer that all three got. */
  async function thrice(path: string, body?: unknown) {
    const send = () => t.api.ok("POST", path, body, KEY);
    const [first, ...rest] = [...(await atOnce(2, send)), await send()];
    expect(rest).toEqual([first, first]);
    return first;
  }

  it("resumes a run once, though it has failed again since", async () => {
    t.model.rule = () => ({ status: 400 });
    const { runId } = await t.api.run({ manifest: manifestOf([say("a")], QUICK_RETRIES) });
    for (const _ of [1, 2]) {
      await t.api.ok("POST", `/v1/runs/${runId}/resume`, {}, KEY);
      await t.api.settled(runId);
    }
    expect(t.model.calls).toHaveLength(2);
    const other = await t.api.call("POST", `/v1/runs/${runId}/resume`, { budget: { maxTotalTokens: 9 } }, KEY);
    expect(other.body.error.code).toBe("IDEMPOTENCY_CONFLICT");
  });

  it("makes one session, one event and one version of a file", async () => {
    expect(await create()).toEqual(await create());
    await thrice(`${SESSION}/events`, { author: "user", content: { role: "user", parts: [{ text: "Hi" }] } });
    await thrice(`${SESSION}/artifacts/note`, { artifact: { text: "a" } });
    expect((await t.api.get(SESSION)).events).toHaveLength(1);
    expect(JSON.stringify(await t.api.get(`${SESSION}/artifacts/note/versions`)).match(/"version"/g)).toHaveLength(1);
    const other = await t.api.call("POST", `${SESSION}/artifacts/note`, { artifact: { text: "b" } }, KEY);
    expect(other.body.error.code).toBe("IDEMPOTENCY_CONFLICT");
  });

  it("answers a tool's question once, with or without a key", async () => {
    await create();
    t.model.rule = ({ toolResults }) =>
      toolResults.length ? { text: "Done" } : { tools: [{ name: "refund", input: { order: "A", amount: 1 } }] };
    const agent = { type: "llm", name: "desk", model: "mock/m", tools: ["refund"] };
    const turn = (part: object, headers?: typeof KEY) =>
      t.api.ok("POST", `${SESSION}/turns`, { agent, newMessage: { parts: [part] } }, headers);
    const { runId } = await turn({ text: "Refund A" });
    await t.api.settled(runId);
    const { id, name } = (await t.api.get(SESSION)).events.at(-1).content.parts[0].functionCall;
    const yes = { functionResponse: { id, name, response: { confirmed: true } } };
    const answers = [await turn(yes, KEY), await t.api.settled(runId).then(() => turn(yes, KEY)), await turn(yes)];
    expect(answers.map(({ after }) => after)).toEqual(Array(3).fill(answers[0].after));
    const { events } = await t.api.get(SESSION);
    expect([events.filter(({ author }: any) => author === "user").length, t.web.requests.length]).toEqual([2, 1]);
  });

  it("resends a callback once, and rotates the secret once", async () => {
    const callback = { url: `${t.web.url}/${t.api.id}`, events: ["run.completed"] };
    const { runId } = await t.api.run({ manifest: manifestOf([say("a")]), callback });
    const { cursor } = await until(async () => (await t.api.get(`/v1/runs/${runId}/callbacks`)).attempts[0]);
    const resend = () => t.api.ok("POST", `/v1/runs/${runId}/callbacks/${cursor}/resend`, undefined, KEY);
    expect(await resend()).toEqual(await resend());
    expect(t.web.at(`/${t.api.id}`)).toHaveLength(2);
    expect(await thrice("/v1/callback-secret")).toEqual(await t.api.get("/v1/callback-secret"));
  });
});
