import { expect, test } from "vitest";
import type { Variable } from "../../core/schema/manifest.ts";
import type { Json } from "../../core/values/json.ts";
import type { TriggerConfig } from "../host/config.ts";
import { matchTrigger, type Payload } from "./match.ts";

function match(trigger: Partial<TriggerConfig>, payload: Partial<Payload>, type: Variable["type"] = "string") {
  const variables = [{ key: "v", type, requiresOverride: true }];
  return matchTrigger(
    { config: {}, env: {}, module: {}, agents: { a: { schemaVersion: "1.0", steps: [], variables } } },
    { source: "github", secret: { env: "SECRET" }, agent: "a", ...trigger },
    { body: {}, headers: {}, ...payload },
  )[0];
}

test.each([
  ['body.channel + ":" + body.ts', { channel: "C", ts: "1" }, "C:1"],
  ['body.channel + ":" + body.ts', { channel: "C" }, undefined],
  ['body.channel + ":" + body.ts', { channel: "C", ts: null }, undefined],
  ['"{{ body.channel }}:{{ body.ts }}"', { channel: "C" }, undefined],
  ["body.channel + body.items[0].id", { channel: "C" }, undefined],
  ['headers["a"] + headers["b"]', {}, undefined],
  ["body.id || body.ts", { ts: "1" }, "1"],
  ["{{ body.ts }}", { ts: "1798260656.000100" }, "1798260656.000100"],
])("the dedupeKey %s of %j is %s", (dedupeKey, body, key) => {
  expect(match({ dedupeKey }, { body })).toEqual({ outcome: "matched", agent: "a", variables: [], dedupeKey: key });
});

test.each<[string, Json, Variable["type"], Json]>([
  ["{{ body.x }}", "007", "string", "007"],
  ["body.x", { a: 1 }, "string", '{"a":1}'],
  ["body.x", "-1.5", "number", -1.5],
  ["body.x", "false", "boolean", false],
  ["body.x", "5", "json", "5"],
  ['body.y || "none"', "", "string", "none"],
])("%s of %j gives a %s variable %j", (v, x, type, value) => {
  expect(match({ variables: { v } }, { body: { x } }, type)).toMatchObject({ variables: [{ key: "v", value }] });
});

test("a value that is joined from a missing path is missing", () => {
  expect(match({ variables: { v: '"Issue: " + body.issue.title' } }, {})).toMatchObject({
    outcome: "failed",
    reason: expect.stringContaining("body.issue.title"),
  });
});

test("a header's name is read in any case", () => {
  const when = 'headers["X-GitHub-Event"] == "Issues" && body.headers["A"]';
  const payload = { headers: { "x-github-event": "Issues" }, body: { headers: { A: 1 } } };
  expect(match({ when }, payload).outcome).toBe("matched");
});

test("a sender's check of the URL starts nothing, unless the condition asks for it", () => {
  expect(match({}, { event: "ping" }).outcome).toBe("filtered");
  expect(match({ source: "slack" }, { body: { ssl_check: "1" } }).outcome).toBe("filtered");
  expect(match({ when: 'event == "ping"' }, { event: "ping" }).outcome).toBe("matched");
});

test.each([
  [
    'body.n > 1 && body.action == "a && b" && body.n',
    'This part of the condition is false: body.action == "a && b", since body.action is "closed"',
  ],
  [
    "body.n && (body.gone || body.n > 5)",
    "This part of the condition is false: (body.gone || body.n > 5), since body.gone is missing and body.n is 2",
  ],
  [
    "body.n && body.gone || body.gone",
    "The condition is false: body.n && body.gone || body.gone, since body.n is 2 and body.gone is missing",
  ],
  ['headers.sign == "a" || body.token == "a"', 'The condition is false: headers.sign == "a" || body.token == "a"'],
])("a delivery that fails %s is told which part, with no secret", (when, reason) => {
  const payload = { body: { n: 2, action: "closed", token: "secret" }, headers: { sign: "secret" } };
  expect(match({ when }, payload)).toEqual({ outcome: "filtered", reason });
});
