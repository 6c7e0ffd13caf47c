import { expect, it } from "vitest";
import { Client } from "../support/client.ts";
import { askDesk, gate, manifestOf, proposes, use, waitFor } from "../support/manifests.ts";
import { until } from "../support/waiting.ts";
import { suite } from "./suite.ts";

const ASKING = { manifest: manifestOf([gate("ask"), waitFor("go"), gate("again")]) };
const STREAM = { accept: "text/event-stream" };

export const runTokens = suite("a run in a browser", (t) => {
  const tokenFor = async (runId: string, body: object = {}, by: Client = t.api) =>
    (await by.ok("POST", `/v1/runs/${runId}/tokens`, body)).token as string;
  const holder = async (...given: Parameters<typeof tokenFor>) => new Client(t.url, await tokenFor(...given));

  it("is read with its token, as a bearer or in the URL, and nothing else is", async () => {
    const [{ runId }, other] = [await t.api.run(ASKING), await t.api.run(ASKING)];
    const [page, nobody] = [await holder(runId), new Client(t.url)];
    expect((await nobody.get(`/v1/runs/${runId}/events?token=${page.key}`)).events).toEqual(await page.events(runId));
    expect((await page.call("GET", `/v1/runs/${other.runId}`)).status).toBe(403);
    const allowed = [];
    for (const [path, methods] of Object.entries<any>((await nobody.get("/openapi.json")).paths)) {
      for (const [method, operation] of Object.entries<any>(methods)) {
        if (operation["x-access"] === "public") continue;
        const { status } = await page.call(
          method.toUpperCase(),
          path.replace("{id}", runId).replace(/\{\w+\}/g, "1:1"),
        );
        if (status !== 403) allowed.push(`${method} ${path.replace("/v1/runs/{id}", "")}`);
      }
    }
    expect(allowed.sort()).toEqual(
      [
        "",
        "/approvals/{approvalId}/{field}",
        "/events",
        "/events/{cursor}/{field}",
        "/input",
        "/output",
        "/result",
        "/steps",
      ].map((path) => `get ${path}`),
    );
    expect((await nobody.call("GET", `/v1/runs/${runId}?token=${t.api.key}`)).status).toBe(401);
  });

  it("is approved, signalled and cancelled with tokens that allow it, and that show nothing more", async () => {
    const run = await t.api.run(ASKING);
    const path = `/v1/runs/${run.runId}`;
    const approver = await holder(run.runId, { allow: ["approve"] });
    expect(Object.keys((await approver.decide(run, { approved: true })).body)).toEqual(["runId", "status"]);
    expect((await approver.call("POST", `${path}/cancel`)).status).toBe(403);
    await (await holder(run.runId, { allow: ["signal"] })).ok("POST", `${path}/signals/go`, {});
    await until(async () => (await t.api.settled(run.runId)).approvals[0]?.stepId === "again");
    expect(
      (await (await holder(run.runId, { allow: ["cancel", "read"] })).ok("POST", `${path}/cancel`)).stopReason,
    ).toBe("cancelled");
  });

  it("cannot have a call's arguments corrected with a token", async () => {
    t.model.rule = proposes(use("refund", { order: "A", amount: 40 }));
    const run = await t.api.run(askDesk());
    const approver = await holder(run.runId, { allow: ["approve"] });
    expect((await approver.decide(run, { approved: true, input: { order: "A", amount: 400 } })).status).toBe(403);
  });

  it("is closed to a token that is altered, expired, of a revoked key or of an earlier run with its id", async () => {
    const request = { runId: "once", manifest: manifestOf([]) };
    await t.api.run(request);
    const key = await t.api.ok("POST", "/v1/keys", {});
    const [good, brief, orphan] = [
      await tokenFor("once"),
      await tokenFor("once", { ttl: 1 }),
      await tokenFor("once", {}, new Client(t.url, key.apiKey)),
    ];
    await t.api.ok("DELETE", `/v1/keys/${key.id}`);
    const [claims, signature] = good.slice(4).split(".");
    const wider = Buffer.from(Buffer.from(claims!, "base64url").toString().replace('"read"', '"read","cancel"'));
    const statusWith = async (token: string) => (await new Client(t.url, token).call("GET", "/v1/runs/once")).status;
    expect(
      await Promise.all([good, brief, orphan, `swt_${wider.toString("base64url")}.${signature}`].map(statusWith)),
    ).toEqual([200, 401, 401, 401]);
    await t.api.ok("DELETE", "/v1/runs/once");
    await t.api.run(request);
    expect(await statusWith(good)).toBe(404);
  });

  it("tells an EventSource to leave once the run has ended and it has every event, and no other reader", async () => {
    const run = await t.api.run({ manifest: manifestOf([gate("ask")]) });
    const statusAfter = async (cursor: any, header: boolean) => {
      const id = `${cursor.attempt}:${cursor.sequence}`;
      const path = `/v1/runs/${run.runId}/events${header ? "" : `?after=${id}`}`;
      return (await t.api.call("GET", path, undefined, { ...STREAM, ...(header && { "last-event-id": id }) })).status;
    };
    expect(await statusAfter(run.lastEventCursor, true)).toBe(200);
    await t.api.decide(run, { approved: true });
    const { lastEventCursor: last } = await t.api.settled(run.runId);
    expect([
      await statusAfter(run.lastEventCursor, true),
      await statusAfter(last, false),
      await statusAfter(last, true),
    ]).toEqual([200, 200, 204]);
  });

  it("may be called from the pages of the config's origins alone, refusals included", async () => {
    const allowedTo = async (origin: string, method: string) => {
      const headers = { origin, "access-control-request-method": "POST" };
      const answer = await new Client(t.url).call(method, "/v1/runs/any/cancel", undefined, headers);
      return `${answer.status} ${answer.headers.get("access-control-allow-origin")}`;
    };
    const [own, other] = ["https://shop.example", "https://shop.example.net"];
    expect([await allowedTo(own, "OPTIONS"), await allowedTo(own, "POST")]).toEqual([`204 ${own}`, `401 ${own}`]);
    expect([await allowedTo(other, "OPTIONS"), await allowedTo(other, "POST")]).toEqual(["204 null", "401 null"]);
  });
});
