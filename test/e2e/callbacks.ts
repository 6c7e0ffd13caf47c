import { Webhook } from "standardwebhooks";
import { expect, it } from "vitest";
import { gate, manifestOf, QUICK_RETRIES, say, sayEach } from "../support/manifests.ts";
import { until } from "../support/waiting.ts";
import type { Received } from "../support/web.ts";
import { suite } from "./suite.ts";

export const callbacks = suite("callbacks", (t) => {
  const to = (events?: string[]) => ({ url: `${t.web.url}/callbacks/${t.api.id}`, events });
  const received = () => t.web.at(`/callbacks/${t.api.id}`);
  const arrival = (type: string) => until(() => received().find(({ body }) => body.type === type));
  const verify = (secret: string, { text, headers }: Received) => new Webhook(secret).verify(text, headers) as any;
  const attempts = async (runId: string) => (await t.api.get(`/v1/runs/${runId}/callbacks`)).attempts;
  const hello = manifestOf([say("hello")]);

  it("reports progress and completion in order, signed with the tenant's own secret", async () => {
    const run = await t.api.run({ manifest: manifestOf([say("one"), gate("ask"), say("two")]), callback: to() });
    const { approvalId } = (await arrival("approval.requested")).body.data;
    await t.api.decide(run, { approved: true }, { id: approvalId });
    const last = await arrival("run.completed");
    const { secret } = await t.api.get("/v1/callback-secret");
    expect(last.headers["user-agent"]).toBe("Stepwell");
    expect(received().map((request) => verify(secret, request).type)).toEqual([
      ...["run.started", "step.completed", "approval.requested", "run.suspended"],
      ...["run.resumed", "step.completed", "step.completed", "run.completed"],
    ]);
    expect(last.body.data).toMatchObject({ runId: run.runId, status: "completed", output: "echo(two)" });
    const others = await t.admin.get("/v1/callback-secret");
    expect(() => verify(others.secret, last)).toThrow(/signature/);
    expect((await t.api.settled(run.runId)).usage.steps).toBe(2);
  });

  it("retries with the same id and bytes, holds later events back, and never delays the run", async () => {
    t.web.rule = () => ({ status: 500 });
    const { runId, status } = await t.api.run({ manifest: manifestOf(sayEach(2)), callback: to(["run.*"]) });
    expect(status).toBe("completed");
    await until(() => received().length);
    t.web.rule = () => undefined;
    await arrival("run.completed");
    const [first, ...repeats] = received()
      .slice(0, -1)
      .map(({ headers, text }) => [headers["webhook-id"], text]);
    expect(new Set(repeats.map(String))).toEqual(new Set([String(first)]));
    await until(async () => (await attempts(runId)).length === received().length);
    expect((await attempts(runId)).slice(-3)).toMatchObject([
      { type: "run.started", delivered: false, status: 500 },
      { type: "run.started", delivered: true },
      { type: "run.completed", delivered: true },
    ]);
  });

  it("gives up on a 410, follows no redirect, and sends again by hand with both secrets after a rotation", async () => {
    t.web.rule = () => ({ status: 410 });
    const { runId } = await t.api.run({ manifest: hello, callback: to(["run.completed"]) });
    const { cursor, id } = await until(async () => (await attempts(runId))[0]);
    const resend = () => t.api.ok("POST", `/v1/runs/${runId}/callbacks/${cursor}/resend`);
    t.web.rule = () => ({ status: 307, headers: { location: "/elsewhere" } });
    expect(await resend()).toMatchObject({ delivered: false, status: 307 });
    expect(t.web.at("/elsewhere")).toEqual([]);

    t.web.rule = () => undefined;
    const secrets = [await t.api.get("/v1/callback-secret"), await t.api.ok("POST", "/v1/callback-secret")];
    expect(secrets[0]).not.toEqual(secrets[1]);
    expect(await resend()).toMatchObject({ id, delivered: true, manual: true });
    for (const { secret } of secrets) expect(verify(secret, received()[2]!)).toEqual(received()[0]!.body);
  });

  it("still sends what a deleted run owes, with its values in place of their URLs", async () => {
    const text = "x".repeat(20_000);
    t.model.rule = () => ({ text });
    t.web.rule = () => ({ status: 503 });
    const { runId } = await t.api.run({ manifest: hello, callback: to(["run.*"]) });
    expect((await t.api.get(`/v1/runs/${runId}`)).callbacksOwed).toBe(2);
    await t.api.ok("DELETE", `/v1/runs/${runId}`);
    expect((await t.api.call("GET", `/v1/runs/${runId}`)).status).toBe(404);
    t.web.rule = () => undefined;
    expect((await arrival("run.completed")).body.data.output).toBe(text);
  });

  it("names the last error when a provider's retries run out", async () => {
    t.model.rule = () => ({ status: 500, error: { message: "The GPU is on fire" } });
    await t.api.submit({ manifest: manifestOf([say("hello")], QUICK_RETRIES), callback: to(["run.failed"]) });
    expect((await arrival("run.failed")).body.data.error.message).toContain("The GPU is on fire");
    expect(t.model.calls).toHaveLength(3);
  });

  it("sends a large output as its URL", async () => {
    const large = "x".repeat(2_000_000);
    t.model.rule = () => ({ text: large });
    await t.api.submit({ manifest: hello, callback: to(["run.completed"]) });
    const { text, body } = await arrival("run.completed");
    expect(text.length).toBeLessThan(2000);
    expect((await t.api.get(body.data.outputUrl)) === large).toBe(true);
  });
});
