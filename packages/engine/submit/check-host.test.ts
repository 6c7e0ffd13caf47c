import { expect, test } from "vitest";
import * as z from "zod";
import { checkHost } from "./check-host.ts";
import { prepare } from "./prepare.ts";

const triage = {
  schemaVersion: "1.0",
  variables: [{ key: "title", type: "string", requiresOverride: true }],
  steps: [],
};
const hostOf = (config = {}, tools = []): any => ({ config, env: {}, agents: { triage }, module: { tools } });
const problems = (...given) => checkHost(hostOf(...given)).map(({ path, message }) => `${path.join(".")}: ${message}`);
const trigger = (more) => ({
  triggers: {
    hook: { source: "github", secret: { env: "S" }, agent: "triage", variables: { title: "body.title" }, ...more },
  },
});
const tool = (input) => ({ name: "refund", description: "", input, execute() {} });

test("a sound host has no problem", () => {
  const policy = [{ tool: "*", effect: "deny", when: "input.items[.price > 5].length && tenant != tool" }];
  const egress = { allow: ["127.0.0.1", "::1", "fd00::/8", "10.2.0.0/16", "erp.internal"] };
  const hook = trigger({ when: "event == 'issues'", callback: { events: ["run.*", "diagnostic"] } });
  expect(problems({ policy, egress, ...hook })).toEqual([]);
  for (const input of [{}, { type: "object" }, { properties: {} }, z.object({})])
    expect(problems({}, [tool(input)])).toEqual([]);
});

test.each([
  [{ policy: [{ tool: "refund", effect: "deny", when: "amount > 500" }] }, /^policy.0.when: .*Write input.amount/],
  [trigger({ when: "payload.action == 'opened'" }), /^triggers.hook.when: Only body, headers, event/],
  [trigger({ variables: {} }), /^triggers.hook.variables: .*requires "title"/],
  [trigger({ callback: { events: ["run.complete"] } }), /^triggers.hook.callback.events.0: .*"run.completed"/],
  [{ egress: { allow: ["127.0.0.1:8080"] } }, /^egress.allow.0: .*no scheme, port/],
  [{ egress: { allow: ["http://erp.internal"] } }, /^egress.allow.0: .*no scheme, port/],
  [{ egress: { allow: ["*.internal"] } }, /^egress.allow.0: .*no scheme, port/],
])("a setting that could never take effect is refused: %j", (config, problem) => {
  expect(problems(config)).toEqual([expect.stringMatching(problem)]);
});

test.each([{ order: z.string() }, { order: "string" }, { type: z.string() }])(
  "a tool whose input is bare fields, which would admit anything, is refused",
  (input) => expect(problems({}, [tool(input)])).toEqual([expect.stringContaining("lists bare fields")]),
);

test.each(["requireApproval", "needsApproval", "requireConfirmation"])("a tool with %s is refused", (flag) => {
  expect(problems({}, [{ ...tool({}), [flag]: true }])).toEqual([expect.stringContaining("Write requiresApproval")]);
});

test.each([
  [{ type: "sub-run", manifestRef: "triage", variableMappings: { titel: "a" } }, /variableMappings.titel: .*"title"/],
  [{ type: "approval", prompt: "?", when: "my-var == 'a'" }, /when: .*Write \{\{ my-var \}\}/],
])("a step that could never work is refused at submit: %j", async (step, problem) => {
  const manifest: any = {
    schemaVersion: "1.0",
    variables: [{ key: "my-var", type: "string" }],
    steps: [{ id: "a", ...step }],
  };
  await expect(prepare(hostOf(), { manifest })).rejects.toThrow(problem);
});

test("a request's own rules and callback are held to the same", async () => {
  const asked = (more) => prepare(hostOf(), { manifest: { schemaVersion: "1.0", steps: [] }, ...more });
  const callback = { url: "https://example.com", events: ["run.complete"] };
  await expect(asked({ callback })).rejects.toThrow(/callback.events\[0\].*"run.completed"/);
  await expect(asked({ policy: [{ tool: "*", effect: "deny", when: "amount" }] })).rejects.toThrow("input.amount");
});

const routed = (more) => trigger({ agent: undefined, variables: undefined, ...more });
const nightly = (more) => ({
  schedules: { job: { cron: "0 2 * * *", agent: "triage", variables: { title: "" }, ...more } },
});

test.each([
  [trigger({ source: "hmac" }), "Name the header"],
  [trigger({ source: "githb" }), 'Did you mean "github"?'],
  [trigger({ header: "x" }), "only for the source hmac or token"],
  [trigger({ signal: { name: "paid" } }), "exactly one of agent, signal and decide"],
  [trigger({ session: { appName: "shop", userId: "body.u", sessionId: "body.s" }, goal: "body.text" }), "quote a text"],
  [routed({ routes: [{ signal: { name: "paid" }, goal: "body.text" }] }), "routes.0.goal: This is only for an agent"],
  [trigger({ variables: undefined, routes: [{ signal: { name: "paid" } }] }), "Move this into one of them"],
  [nightly({ timeZone: "Europe/Berln" }), 'Did you mean "Europe/Berlin"?'],
  [nightly({ variables: {} }), 'schedules.job.variables: The variable "title" is required'],
])("a trigger or a schedule that could not work is refused: %j", (config, fix) => {
  expect(problems(JSON.parse(JSON.stringify(config)))).toEqual([expect.stringContaining(fix)]);
});
