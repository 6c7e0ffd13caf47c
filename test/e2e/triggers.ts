import { createHmac, randomUUID } from "node:crypto";
import { sign } from "@octokit/webhooks-methods";
import { Webhook } from "standardwebhooks";
import Stripe from "stripe";
import { expect, it } from "vitest";
import { SECRETS } from "../support/backend.ts";
import { Client } from "../support/client.ts";
import { atOnce } from "../support/waiting.ts";
import { suite } from "./suite.ts";

const FORM = { "content-type": "application/x-www-form-urlencoded" };
const seconds = () => Math.floor(Date.now() / 1000);

export const triggers = suite("triggers", (t) => {
  const deliver = (trigger: string, body: string, headers: Record<string, string>) =>
    new Client(t.url).call("POST", `/v1/hooks/${trigger}`, body, headers);
  const outputOf = async ({ body }: { body: any }) => (await t.admin.settled(body.runId)).output;
  const log = async (trigger: string) => (await t.admin.get(`/v1/triggers/${trigger}/deliveries`)).deliveries;

  const opened = (title?: string) => JSON.stringify({ action: "opened", issue: { title } });
  const github = async (body: string, secret = SECRETS.GITHUB_SECRET, headers = {}) =>
    deliver("issue", body, {
      "x-hub-signature-256": await sign(secret, body),
      "x-github-delivery": randomUUID(),
      ...headers,
    });

  function slack(trigger: string, body: string, headers = {}) {
    const timestamp = `${seconds()}`;
    const signature = createHmac("sha256", SECRETS.SLACK_SECRET).update(`v0:${timestamp}:${body}`).digest("hex");
    return deliver(trigger, body, {
      "x-slack-request-timestamp": timestamp,
      "x-slack-signature": `v0=${signature}`,
      ...headers,
    });
  }

  function stripe(payload: string, timestamp = seconds()) {
    const signature = Stripe.webhooks.generateTestHeaderString({
      payload,
      timestamp,
      secret: SECRETS.STRIPE_HOOK_SECRET,
    });
    return deliver("dispute", payload, { "stripe-signature": signature });
  }

  it("makes one run of a delivery sent twenty times at once", async () => {
    const answers = await atOnce(20, () => github(opened("Crash"), undefined, { "x-github-delivery": "same" }));
    expect(answers.map(({ status, body }) => [status, body.runId])).toEqual(
      Array(20).fill([202, answers[0]!.body.runId]),
    );
    expect(await outputOf(answers[0]!)).toBe("echo(Label Crash)");
    expect(t.model.calls).toHaveLength(1);
    const outcomes = (await log("issue")).flatMap((one: any) =>
      one.runId === answers[0]!.body.runId ? one.outcome : [],
    );
    expect(outcomes.toSorted()).toEqual([...Array(19).fill("duplicate"), "started"]);
  });

  it("starts a run for each dispatch, and takes any other body that comes again for a replay", async () => {
    const twice = async (event: string, more: object) => {
      const body = JSON.stringify({ action: "opened", issue: { title: event }, ...more });
      const send = () => github(body, undefined, { "x-github-event": event });
      const answers = [await send(), await send()];
      await Promise.all(answers.map(outputOf));
      return answers.map((answer) => answer.body.outcome);
    };
    expect(await twice("repository_dispatch", { client_payload: {} })).toEqual(["started", "started"]);
    expect(await twice("workflow_dispatch", {})).toEqual(["started", "duplicate"]);
    expect(await twice("issues", {})).toEqual(["started", "duplicate"]);
    expect(await log("issue")).toContainEqual(
      expect.objectContaining({ event: "issues", reason: expect.stringContaining("replay") }),
    );
  });

  it("takes the old secret during a rotation, and a form, and treats the payload's text as data", async () => {
    const title = "Größe {{ title }} {{ 1 + 1 }} 🙂";
    const form = new URLSearchParams({ payload: opened(title) }).toString();
    expect(await outputOf(await github(form, SECRETS.OLD_GITHUB_SECRET, FORM))).toBe(`echo(Label ${title})`);
  });

  it("starts nothing for a wrong signature, a filtered payload or a missing variable, and logs why", async () => {
    const before = await t.admin.get("/v1/runs");
    const answers = [
      await github(opened("Forged"), "a guess"),
      await github(JSON.stringify({ action: "closed" })),
      await github(opened()),
      await deliver("absent", "{}", {}),
    ];
    expect(answers.map(({ status }) => status)).toEqual([401, 200, 400, 404]);
    expect(await t.admin.get("/v1/runs")).toEqual(before);
    const logged = (await log("issue")).map(({ outcome, reason }: any) => `${outcome}: ${reason}`);
    for (const line of [/^failed: .*signature/, /^filtered: .*body\.action/, /^failed: .*body\.issue\.title/])
      expect(logged).toContainEqual(expect.stringMatching(line));
  });

  it("takes a Stripe event once however it is signed again, and not when the signature is stale", async () => {
    const event = JSON.stringify({ id: "evt_1", data: { object: { reason: "fraud" } } });
    expect((await stripe(event, seconds() - 400)).status).toBe(401);
    const first = await stripe(event, seconds() - 10);
    expect(await outputOf(first)).toBe("echo(Label fraud)");
    expect((await stripe(event)).body).toMatchObject({ outcome: "duplicate", runId: first.body.runId });
  });

  it("answers Slack's challenge, runs its commands, and makes one run of a message under new event ids", async () => {
    const challenge = await slack("mention", JSON.stringify({ type: "url_verification", challenge: "abc" }));
    expect(challenge).toMatchObject({ status: 200, body: { challenge: "abc" } });
    const command = await slack("command", "command=%2Flabel&text=a+b%26c&trigger_id=1", FORM);
    expect([command.status, command.body, command.headers.get("content-length")]).toEqual([200, "", "0"]);
    expect(await outputOf({ body: (await log("command"))[0] })).toBe("echo(Label a b&c)");
    const mention = (id: string, ts: string) =>
      slack("mention", JSON.stringify({ event_id: id, event: { channel: "C1", ts, text: `at ${ts}` } }));
    const answers = [await mention("Ev1", "1.1"), await mention("Ev2", "1.1"), await mention("Ev3", "1.2")];
    expect(answers.map(({ body }) => body.outcome)).toEqual(["started", "duplicate", "started"]);
    expect(await Promise.all(answers.map(outputOf))).toEqual(["1.1", "1.1", "1.2"].map((ts) => `echo(Label at ${ts})`));
  });

  it("holds a delivery until its tenant exists, and then keeps its run suspended until there is credit", async () => {
    const [body, now] = [JSON.stringify({ title: "Later" }), seconds()];
    const send = (prefix = "webhook") =>
      deliver("unfunded", body, {
        [`${prefix}-id`]: "msg_1",
        [`${prefix}-timestamp`]: `${now}`,
        [`${prefix}-signature`]: new Webhook(SECRETS.STANDARD_SECRET).sign("msg_1", new Date(now * 1000), body),
      });
    const problem = async () =>
      (await t.admin.get("/v1/triggers")).triggers.find(({ name }: any) => name === "unfunded")?.problem;
    const { status, body: answer } = await send();
    expect([status, answer.outcome, (await send("svix")).body.runId]).toEqual([202, "held", answer.runId]);
    expect(await problem()).toContain("unfunded, does not exist");

    const api = await t.admin.newTenant({ id: "unfunded", creditMicroUsd: 0 });
    expect([(await api.settled(answer.runId)).stopReason, await problem()]).toEqual(["credit_exhausted", undefined]);
    await t.admin.ok("POST", "/v1/tenants/unfunded/credits", { microUsd: 100 });
    expect(await api.settled(answer.runId)).toMatchObject({ output: "echo(Label Later)" });
    expect((await api.get("/v1/runs")).runs).toHaveLength(1);
  });

  it("says what a saved payload would do, and starts nothing", async () => {
    const tried = await t.admin.ok("POST", "/v1/triggers/issue/try", { body: JSON.parse(opened("Maybe")) });
    expect(tried).toMatchObject({ outcome: "matched", agent: "triage", variables: [{ key: "title", value: "Maybe" }] });
    expect(JSON.stringify(await t.admin.get("/v1/runs"))).not.toContain("Maybe");
  });
});
