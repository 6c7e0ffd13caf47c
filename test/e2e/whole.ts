import { randomUUID } from "node:crypto";
import { gzipSync } from "node:zlib";
import { sign } from "@octokit/webhooks-methods";
import { expect, it } from "vitest";
import { SECRETS } from "../support/backend.ts";
import { Client } from "../support/client.ts";
import { askDesk, declare, manifestOf, proposes, say, use } from "../support/manifests.ts";
import { suite } from "./suite.ts";

const ID = "1234567890123456789";
const JSON_TYPE = { "content-type": "application/json" };
/** JSON in which the id is a number, as no JavaScript value can write it. */
const withBareId = (value) => JSON.stringify(value).replaceAll(`"${ID}"`, ID);

export const wholeValues = suite("values arrive whole", (t) => {
  const hook = (more = {}) => ({ id: "hook", type: "webhook", url: `${t.web.url}/erp`, ...more });

  it("from a request, through a condition and code, to a webhook", async () => {
    const steps = [
      say("neighbour", { when: `id == ${ID.slice(0, -1)}8` }),
      { id: "next", type: "code", language: "javascript", code: "BigInt(variables.id) + 1n", outputVariable: "next" },
      hook({ url: `${t.web.url}/orders/{{ id }}`, body: { next: "{{ next }}" }, when: `id == ${ID}` }),
    ];
    const run = await t.api.run(withBareId({ manifest: manifestOf(steps, declare({ id: 0 })), variables: { id: ID } }));
    expect([run.error, t.model.calls]).toEqual([undefined, []]);
    expect(t.web.requests).toMatchObject([{ path: `/orders/${ID}`, body: { next: "1234567890123456790" } }]);
  });

  it("from a delivery to a prompt", async () => {
    const body = withBareId({ action: "opened", issue: { title: ID } });
    const headers = {
      "x-hub-signature-256": await sign(SECRETS.GITHUB_SECRET, body),
      "x-github-delivery": randomUUID(),
    };
    const { runId } = await new Client(t.url).ok("POST", "/v1/hooks/issue", body, headers);
    expect((await t.admin.settled(runId)).output).toBe(`echo(Label ${ID})`);
  });

  it("from a model to a tool, and to the output", async () => {
    t.model.rule = proposes(use("lookup", withBareId({ order: ID })));
    await t.api.run(askDesk());
    expect(t.web.requests[0].body.input).toEqual({ order: ID });
    t.model.rule = () => ({ text: withBareId({ id: ID }) });
    const outputSchema = { type: "object", properties: { id: { type: "integer" } } };
    expect((await t.api.run({ manifest: manifestOf([say("a", { outputSchema })]) })).output).toEqual({ id: ID });
  });

  it.each([
    ["a long id", JSON_TYPE, withBareId({ id: ID }), ID],
    ["Latin-1", { "content-type": "text/plain; charset=ISO-8859-1" }, Buffer.from("Größe", "latin1"), "Größe"],
    ["Shift JIS", { "content-type": 'text/plain;charset="shift_jis"' }, Buffer.from("93fa967b", "hex"), "日本"],
    ["a byte order mark", JSON_TYPE, '\ufeff{"n":1}', '{"n":1}'],
    ["gzip", { ...JSON_TYPE, "content-encoding": "gzip" }, gzipSync('{"n":1}'), '{"n":1}'],
    ["half an emoji", JSON_TYPE, '{"t":"cut \\ud83d"}', "cut \ufffd"],
  ])("from a webhook's answer with %s", async (_, headers, body, shown) => {
    t.web.rule = () => ({ headers, body });
    expect(JSON.stringify((await t.api.run({ manifest: manifestOf([hook()]) })).output)).toContain(shown);
  });

  it.each([
    ["gzip", gzipSync("Some text".repeat(50)).subarray(0, 20)],
    ["compress", Buffer.from([0x1f, 0x9d, 0x90])],
  ])("and an answer in %s that cannot be unpacked is no success", async (encoding, body) => {
    t.web.rule = () => ({ headers: { "content-encoding": encoding }, body });
    const { status, error } = await t.api.run({ manifest: manifestOf([hook({ method: "GET" })]) });
    expect([status, error.message]).toEqual(["failed", expect.stringContaining("answered 200")]);
  });

  it("or the code that would round them fails", async () => {
    const run = await t.api.run({
      manifest: manifestOf([{ id: "round", type: "code", language: "javascript", code: `({ id: Number("${ID}") })` }]),
    });
    expect(run.error.message).toContain("may have lost digits");
  });

  it("with braces that hold no name as text, and spaces in a path", async () => {
    const prompt = 'Like {{"ok": true}} or {{#each rows}}: {{ row.First Name }}';
    const { output } = await t.api.run({
      manifest: manifestOf([say("a", { prompt })], declare({ row: { "First Name": "Ada" } })),
    });
    expect(output).toBe('echo(Like {{"ok": true}} or {{#each rows}}: Ada)');
  });

  it("and an image from a tool reaches the model as an image", async () => {
    t.web.rule = () => ({ body: [{ type: "image", mimeType: "image/png", data: "AAEC" }] });
    t.model.rule = proposes(use("lookup", { order: "A" }));
    await t.api.run(askDesk());
    const { body, toolResults } = t.model.calls[1];
    expect(JSON.stringify(body)).toContain('"image_url":{"url":"data:image/png;base64,AAEC"}');
    expect(toolResults).toEqual([expect.not.stringContaining("AAEC")]);
  });

  it("and a step with tools and a schema calls its tool, and is then held to the schema", async () => {
    t.model.rule = ({ body, toolResults }) => {
      if (body.response_format) return body.tools ? { status: 400 } : { text: '{"n":1}' };
      return toolResults.length ? { text: "One, I think." } : { tools: [use("lookup", { order: "A" })] };
    };
    const step = say("a", {
      tools: ["lookup"],
      outputSchema: { type: "object" },
      policies: { outputRepair: { maxAttempts: 0 } },
    });
    expect([(await t.api.run({ manifest: manifestOf([step]) })).output, t.web.requests.length]).toEqual([{ n: 1 }, 1]);
  });
});
