import { createHmac, randomUUID } from "node:crypto";
import { expect, it } from "vitest";
import { SECRETS } from "../support/backend.ts";
import { Client } from "../support/client.ts";
import { gate, manifestOf, waitFor } from "../support/manifests.ts";
import { suite } from "./suite.ts";

export const routedTriggers = suite("triggers for any sender", (t) => {
  const deliver = (trigger, body, headers) => new Client(t.url).call("POST", `/v1/hooks/${trigger}`, body, headers);

  function shop(fields, id: string = randomUUID(), secret = SECRETS.SHOP_SECRET) {
    const body = JSON.stringify({ tenant: t.api.id, ...fields });
    const signature = createHmac("sha512", secret).update(body).digest("base64");
    return deliver("shop", body, { "x-shop-signature": `v1=${signature}`, "x-shop-id": id });
  }

  it("let every route that matches act once, for the tenant that the payload names", async () => {
    const seen = (id, more = {}) => waitFor("order.seen", "17", { id, includeInFinalOutput: true, ...more });
    const waiter = await t.api.run({ manifest: manifestOf([seen("first"), seen("second")]) });
    const [placed, id] = [{ type: "order.placed", order: 17, amount: 5 }, randomUUID()];
    const outcomes = ({ body }) => body.routes.map(({ outcome }) => outcome);

    expect((await shop(placed, id, "another secret")).status).toBe(401);
    const first = await shop(placed, id);
    expect([outcomes(first), outcomes(await shop(placed, id))]).toEqual([
      ["started", "signalled"],
      ["duplicate", "duplicate"],
    ]);
    expect(await t.api.settled(first.body.runId)).toMatchObject({
      metadata: { order: 17, trigger: "shop" },
      budget: { maxTotalTokens: 500 },
    });
    expect(outcomes(await shop({ type: "order.paid", order: "17", amount: 9 }))).toEqual(["signalled"]);
    expect((await t.api.settled(waiter.runId)).output.map(({ data }) => data)).toEqual([5, 9]);
  });

  it("say why a delivery does nothing", async () => {
    expect(await shop({ type: "order.lost" })).toMatchObject({ status: 200, body: { outcome: "filtered" } });
    expect((await shop({ type: "order.paid" })).body.error.message).toContain("no body.order, which signal.key needs");
    expect((await shop({ type: "order.paid", order: 1, tenant: "nobody" })).body.error.message).toContain(
      "no such tenant",
    );
  });

  it("speak in a session, made if need be, and never store the token", async () => {
    const chat = (text, token = SECRETS.SHOP_SECRET) =>
      deliver("chat", { tenant: t.api.id, user: "ada", thread: 7, text }, { authorization: `Bearer ${token}` });
    expect((await chat("One", "wrong")).status).toBe(401);
    const [one, again, two] = [await chat("One"), await chat("One"), await chat("Two")];
    expect(again.body).toMatchObject({ outcome: "duplicate", runId: one.body.runId });
    const { metadata } = await t.api.settled(two.body.runId);
    expect(metadata).toMatchObject({ sessionId: "7", auth: "Bearer [REDACTED]" });
    const { events } = await t.api.get("/v1/sessions/chat/ada/7");
    expect(events.map(({ content }) => content.parts[0].text)).toEqual([
      "One",
      expect.stringContaining("One"),
      "Two",
      expect.stringContaining("Two"),
    ]);
  });

  it("decide an approval from Slack's buttons, once", async () => {
    const run = await t.admin.run({ manifest: manifestOf([gate("check")]) });
    function press(action_id) {
      const actions = [{ block_id: run.runId, value: run.approvals[0].id, action_id }];
      const payload = JSON.stringify({
        type: "block_actions",
        trigger_id: randomUUID(),
        user: { username: "ada" },
        actions,
      });
      const [body, timestamp] = [`${new URLSearchParams({ payload })}`, `${Math.floor(Date.now() / 1000)}`];
      return deliver("buttons", body, {
        "content-type": "application/x-www-form-urlencoded",
        "x-slack-request-timestamp": timestamp,
        "x-slack-signature": `v0=${createHmac("sha256", SECRETS.SLACK_SECRET).update(`v0:${timestamp}:${body}`).digest("hex")}`,
      });
    }
    expect([(await press("approve")).status, (await press("deny")).status]).toEqual([200, 409]);
    expect((await t.admin.settled(run.runId)).output.approved).toBe(true);
    expect((await t.admin.events(run.runId)).find(({ type }) => type === "approval.resolved").data.decidedBy).toBe(
      "ada",
    );
  });

  it("take the word of the module's own verifier, and a throw for a refusal", async () => {
    const body = `${randomUUID()};Not JSON`;
    const statuses = [await deliver("acme", body, {}), await deliver("acme", body, { "x-acme": "guess" })].map(
      ({ status }) => status,
    );
    expect(statuses).toEqual([401, 401]);
    const { runId } = (await deliver("acme", body, { "x-acme": SECRETS.SHOP_SECRET })).body;
    expect((await t.admin.settled(runId)).output).toContain("Not JSON");
    expect((await deliver("acme", `${body}!`, { "x-acme": SECRETS.SHOP_SECRET })).body.outcome).toBe("duplicate");
  });
});
