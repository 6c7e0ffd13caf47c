import { expect, it } from "vitest";
import { SECRETS } from "../support/backend.ts";
import { Client } from "../support/client.ts";
import { askDesk, manifestOf, proposes, say, use } from "../support/manifests.ts";
import { never, until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

const CARD = "4111111111111111";

export const leaks = suite("what must stay hidden", (t) => {
  const allOf = async (runId: string) =>
    JSON.stringify([
      await t.api.events(runId),
      await t.api.get(`/v1/runs/${runId}/result`),
      t.model.calls.map(({ body }) => body),
    ]);

  it.each([
    [
      "a result that is JSON as text",
      { headers: { "content-type": "application/json" }, body: JSON.stringify(`{"card":"${CARD}"}`) },
    ],
    ["an error that holds JSON", { status: 400, body: `Refused: {"card":"${CARD}"}` }],
  ])("a masked field in %s", async (_, answer) => {
    t.model.rule = proposes(use("lookup", { order: "A" }));
    t.web.rule = () => answer;
    const { runId, output } = await t.api.run(askDesk());
    expect(output).toContain("[REDACTED]");
    expect(await allOf(runId)).not.toContain(CARD);
  });

  it("the host's credentials, when a tool or a streaming model repeats them", async () => {
    const { MODEL_KEY, STRIPE_KEY } = SECRETS;
    t.web.rule = () => ({ body: { debug: `key=${STRIPE_KEY}` } });
    t.model.rule = ({ toolResults }) =>
      toolResults.length
        ? { text: ["Your key is ", MODEL_KEY.slice(0, 7), MODEL_KEY.slice(7), "."] }
        : { tools: [use("lookup", { order: "A" })] };
    const { runId, output } = await t.api.run(askDesk({ stream: true }));
    const deltas = (await t.api.events(runId)).map(({ data }) => data?.delta ?? "").join("");
    expect([output, deltas]).toEqual(Array(2).fill("Your key is [REDACTED]."));
    expect(await allOf(runId)).not.toMatch(new RegExp(`${MODEL_KEY}|${STRIPE_KEY}`));
  });

  it("a run's events, from a key that is revoked while it streams them", async () => {
    t.model.rule = never;
    const { id, apiKey } = await t.api.ok("POST", "/v1/keys", {});
    const runId = await t.api.submit({ manifest: manifestOf([say("slow")]) });
    for await (const { event } of new Client(t.url, apiKey).stream(runId))
      if (event.type === "model.started") await t.api.ok("DELETE", `/v1/keys/${id}`);
    expect((await t.api.get(`/v1/runs/${runId}`)).status).toBe("running");
    await t.api.ok("POST", `/v1/runs/${runId}/cancel`);
  });

  it("a deleted session's files and turns, from a new session with its id", async () => {
    const session = "/v1/sessions/shop/ana/first";
    const create = () => t.api.ok("POST", "/v1/sessions", { appName: "shop", userId: "ana", sessionId: "first" });
    await create();
    for (const name of ["passport", "user:photo"])
      await t.api.ok("POST", `${session}/artifacts/${name}`, { artifact: { text: "private" } });
    t.model.rule = proposes(use("refund", { order: "A", amount: 1 }));
    for (const tools of [[], ["refund"]]) {
      const turn = {
        agent: { type: "llm", name: "desk", model: "mock/m", tools },
        newMessage: { parts: [{ text: "Hi" }] },
      };
      await t.api.settled((await t.api.ok("POST", `${session}/turns`, turn)).runId);
    }
    const other = await t.api.run({ manifest: manifestOf([]) });
    await t.api.ok("DELETE", session);
    await create();
    expect(Object.values(await t.api.get(`${session}/artifacts`))).toEqual([["user:photo"]]);
    await until(async () => (await t.api.get("/v1/runs")).runs.length === 1);
    expect((await t.api.get("/v1/runs")).runs[0].runId).toBe(other.runId);
  });
});

export const grants = suite("grants", (t) => {
  const using = (...tools: string[]) => manifestOf([say("a", { tools })]);

  it.each([
    ["a step", { manifest: using("mail") }],
    ["a pattern that is wider than the grant", { manifest: using("*") }],
    ["a sub-run", { manifest: manifestOf([{ id: "sub", type: "sub-run", manifest: using("mail") }]) }],
    ["an agent that comes with the request", { agent: { ref: "desk" }, agents: { desk: using("mail") } }],
  ])("keep a tool from %s", async (_, request) => {
    const api = await t.admin.newTenant({ tools: ["look*"] });
    const { status, body } = await api.call("POST", "/v1/runs", request);
    expect([status, body.error.code, (await api.get("/v1/runs")).runs]).toEqual([403, "TOOL_NOT_GRANTED", []]);
  });

  it("keep a tool from a turn", async () => {
    const api = await t.admin.newTenant({ tools: undefined });
    await api.ok("POST", "/v1/sessions", { appName: "shop", userId: "ana", sessionId: "s" });
    const agent = { type: "llm", name: "desk", model: "mock/m", tools: ["mail"] };
    const turn = await api.call("POST", "/v1/sessions/shop/ana/s/turns", {
      agent,
      newMessage: { parts: [{ text: "Hi" }] },
    });
    expect(turn.body.error.code).toBe("TOOL_NOT_GRANTED");
  });

  it("are not needed for a deployed agent, are the admin's to give, and leave a run that has begun alone", async () => {
    const api = await t.admin.newTenant({ tools: undefined });
    t.model.rule = proposes(use("lookup", { order: "A" }));
    expect((await api.run(askDesk())).output).toBe('{"ok":true}');
    const grant = (by: Client, tools: string[]) => by.call("PATCH", `/v1/tenants/${api.id}`, { tools });
    expect([(await grant(api, ["*"])).status, (await grant(t.admin, ["refund"])).status]).toEqual([403, 200]);

    t.model.rule = proposes(use("refund", { order: "A", amount: 1 }));
    const waiting = await api.run({ manifest: using("refund") });
    await grant(t.admin, []);
    expect((await api.call("POST", "/v1/runs", { manifest: using("refund") })).status).toBe(403);
    await api.decide(waiting, { approved: true });
    expect((await api.settled(waiting.runId)).output).toBe('{"ok":true}');
  });
});
