import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeEach, expect, test } from "vitest";
import { BIN, cliIn, folderWith, startCommand } from "../support/cli.ts";
import { declare, gate, manifestOf, proposes, QUICK_RETRIES, say, sayEach, use } from "../support/manifests.ts";
import { echoRule, startModel } from "../support/model.ts";
import { scratchFolder } from "../support/scratch.ts";
import { barrier, latch, never, until } from "../support/waiting.ts";

const model = await startModel();
afterAll(model.stop);
beforeEach(() => void Object.assign(model, { calls: [], rule: echoRule }));

function project(manifest, files = {}) {
  const config = { providers: { mock: { driver: "openai-compatible", baseURL: model.url } } };
  const cwd = folderWith({ "stepwell.config.yaml": config, "a.yaml": manifest, ...files });
  return { cwd, cli: cliIn(cwd) };
}

test("the output goes to stdout and progress to stderr, with no escape codes in a pipe", async () => {
  const { code, stdout, stderr } = await project(manifestOf(sayEach(2))).cli("run a.yaml");
  expect([code, stdout]).toEqual([0, "echo(s2)\n"]);
  expect(stderr).toMatch(/^run_\w+ started\n✓ s1\n✓ s2\nrun_\w+ completed: 2 steps, 30 tokens, \$0\.0002\n$/);
});

test("--stream prints an OpenAI answer as it comes, and only once", async () => {
  const rest = latch();
  model.rule = () => ({
    text: (async function* () {
      yield "Hello, ";
      await rest.opened;
      yield "world";
    })(),
  });
  const env = `OPENAI_API_KEY=test\nOPENAI_BASE_URL=${model.url}`;
  delete process.env.OPENAI_API_KEY;
  delete process.env.OPENAI_BASE_URL;
  const { cwd } = project(manifestOf([say("a")], { model: "openai/gpt" }), { ".env": env });
  const command = startCommand(cwd, ["run", "a.yaml", "--stream", "--format", "pretty"]);
  await command.prints(/Hello, /);
  rest.open();
  expect(await command.ended).toMatchObject({ code: 0, stdout: "Hello, world\n" });
});

test("parallel answers are not mixed", async () => {
  const together = barrier(2);
  model.rule = ({ prompt }) => ({
    text: (async function* () {
      yield `${prompt} begins`;
      await together();
      yield ` and ${prompt} ends`;
    })(),
  });
  const run = { schemaVersion: "1.0", agent: { ref: "a.yaml" }, execution: { mode: "parallel" } };
  const { stdout } = await project(manifestOf(sayEach(2)), { "run.yaml": run }).cli("run run.yaml --stream");
  expect(new Set(stdout.trim().split("\n"))).toEqual(new Set(["s1 begins and s1 ends", "s2 begins and s2 ends"]));
});

test("a model's escape codes are spelled out, and JSON keeps its value", async () => {
  const text = "\x1b]0;title\x07\x9b2J\rdone";
  model.rule = () => ({ text });
  const { cli } = project(manifestOf([say("a")]));
  expect((await cli("run a.yaml --stream")).stdout).toBe("\\u001b]0;title\\u0007\\u009b2J\\u000ddone\n");
  expect((await cli("run a.yaml --format json")).json()).toMatchObject({ status: "completed", output: text });
});

test("--var takes the declared type and beats --variables, which beats the run manifest", async () => {
  const manifest = manifestOf([], declare({ zip: "", count: 0, on: false, list: [], a: "", b: "" }));
  const old = (...keys) => keys.map((key) => ({ key, value: "old" }));
  const { cli } = project(manifest, {
    "run.yaml": { schemaVersion: "1.0", agent: { ref: "a.yaml" }, variables: old("a", "b") },
    "vars.json": [...old("zip"), { key: "b", value: "file" }],
  });
  const flags = "--variables vars.json --var zip=007 --var count=2.5 --var on=true --var list=[1] --run-id mine";
  expect((await cli(`run run.yaml ${flags} --format json`)).json()).toMatchObject({
    runId: "mine",
    state: { zip: "007", count: 2.5, on: true, list: [1], a: "old", b: "file" },
  });
});

test.each([
  ["run a.yaml", /a\.yaml:13: steps\[0\]\.tools\[0\]: .*no tool "nope"/],
  ["run b", /b\.yaml:13: steps\[0\]\.tools\[0\]/],
  ["run ok.yaml --variables vars.yaml", /vars\.yaml:2: \[0\]\.value: .*type number/],
  ["run ok.yaml --var count=many", /has the type number/],
  ["run ok.yaml --var cont=1", /Did you mean "count"/],
  ["run ok.yaml --var count", /name=value/],
  ["run ok.yaml --model anthropic/claude", /ANTHROPIC_API_KEY/],
  ["run ok.yaml --max-total-tokens 1,000", /whole number/],
  ["run missing.yaml", /no such file/],
  ["run ok.yaml --detach", /needs --url/],
  ["validate ok.yaml a.yaml", /a\.yaml:13:/],
  ["validate", /b\.yaml:13:/],
  ["inspect nobody", /nobody/],
  ["rnu", /Did you mean run/],
])("`%s` is bad input, and says where", async (line, message) => {
  delete process.env.ANTHROPIC_API_KEY;
  const broken = manifestOf([say("a", { tools: ["nope"] })]);
  const files = {
    "agents/b.yaml": broken,
    "ok.yaml": manifestOf([say("a")], declare({ count: 1 })),
    "vars.yaml": "- key: count\n  value: ten",
  };
  const { code, stderr } = await project(broken, files).cli(line);
  expect([code, stderr, model.calls]).toEqual([2, expect.stringMatching(message), []]);
});

test("validate needs neither keys nor an agent's inputs, but holds a run manifest to them", async () => {
  const variables = [{ key: "topic", type: "string", requiresOverride: true }];
  const run = { schemaVersion: "1.0", agent: { ref: "a.yaml" } };
  const { cli } = project(manifestOf([say("a")], { model: "groq/any", variables }), { "run.yaml": run });
  expect((await cli("validate a.yaml")).code).toBe(0);
  expect(await cli("validate run.yaml")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('"topic" is required'),
  });
});

test("a run goes through a budget, an approval and a failure, one command at a time", async () => {
  const { cli } = project(manifestOf([say("a"), say("b"), gate("ok"), say("c", { prompt: "c" })], QUICK_RETRIES));
  const advice = (text) => expect.stringContaining(`stepwell ${text}`);
  expect(await cli("run a.yaml --run-id r --max-total-tokens 15")).toMatchObject({
    code: 3,
    stderr: advice("resume r --max"),
  });
  expect(await cli("resume r --max-total-tokens 99")).toMatchObject({ code: 3, stderr: advice("approve r apr_") });
  model.rule = () => ({ status: 400 });
  expect(await cli("approve r --by ops")).toMatchObject({ code: 1, stdout: "", stderr: advice("resume r") });
  model.rule = echoRule;
  expect(await cli("resume r")).toMatchObject({ code: 0, stdout: "echo(c)\n" });
  expect(model.calls.map(({ prompt }) => prompt)).toEqual(["a", "b", "c", "c"]);

  const events = (await cli("events r --after 3:0 --format ndjson")).stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(events.find(({ type }) => type === "approval.resolved").data.decidedBy).toBe("ops");
  expect((await cli("inspect r")).stdout).toMatch(/Status +completed\nUsed +3 steps/);
  expect((await cli("runs --status completed")).stdout).toMatch(/\nr +- +completed +3 /);
  expect((await cli("delete r")).code).toBe(0);
  expect((await cli("runs --format json")).json()).toEqual({ runs: [] });
});

test("after a crash inside an irreversible tool, resume takes its outcome, its error, or leave to retry", async () => {
  const tool = `export const tools = [{ name: "pay", description: "", input: { type: "object" },
    execute: () => (process.env.CRASH ? process.exit(9) : "paid again") }];`;
  model.rule = ({ toolResults: [result] }) => (result ? { text: result } : { tools: [{ name: "pay", input: {} }] });
  const config = { module: "app.mjs", providers: { mock: { driver: "openai-compatible", baseURL: model.url } } };
  const { cwd, cli } = project(manifestOf([say("a", { tools: ["pay"] })]), {
    "app.mjs": tool,
    "stepwell.config.yaml": config,
  });
  await once(
    spawn(process.execPath, [BIN, "run", "a.yaml", "--run-id", "r"], { cwd, env: { ...process.env, CRASH: "1" } }),
    "close",
  );
  expect(await cli("resume r")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("resume r --call call_3_0@r --retry"),
  });

  const settlements = { "--outcome 49": "49", "--outcome-error declined": "declined", "--retry": "paid again" };
  for (const [flag, output] of Object.entries(settlements)) {
    const store = scratchFolder();
    cpSync(join(cwd, ".stepwell"), store, { recursive: true });
    expect(await cli(`resume r ${flag} --store`, store)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(output),
    });
  }
});

test("a misspelt --store is refused and not created, unless the command makes something", async () => {
  const { cwd, cli } = project(manifestOf(sayEach(1)));
  expect(await cli("runs --store stoer")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("no store at stoer"),
  });
  expect(existsSync(join(cwd, "stoer"))).toBe(false);
  await cli("run a.yaml --run-id first --store store");
  expect((await cli("runs --store store")).stdout).toContain("first");
});

test("an error that a tool leaves behind is logged, and its timer does not keep the command alive", async () => {
  const tool = `export const tools = [{ name: "leak", description: "", input: { type: "object" },
    execute() { Promise.reject(new Error("Stray")); setInterval(() => {}, 1000); return "ok"; } }];`;
  model.rule = proposes(use("leak"));
  const config = { module: "app.mjs", providers: { mock: { driver: "openai-compatible", baseURL: model.url } } };
  const { cwd } = project(manifestOf([say("a", { tools: ["leak"] })]), {
    "app.mjs": tool,
    "stepwell.config.yaml": config,
  });
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [BIN, "run", "a.yaml"], { cwd });
  expect([stdout, stderr]).toEqual([expect.stringContaining("ok"), expect.stringContaining("Stray")]);
});

test.each([
  ["y", 0],
  ["no", 1],
  ["later", 3],
])("on a terminal an approval is asked inline, and %s exits with %i", async (answer, code) => {
  const command = startCommand(project(manifestOf([gate("ok")])).cwd, ["run", "a.yaml"], { isTTY: true });
  await command.prints(/Go on\?.*Approve\?/s);
  command.stdin.write(`what\n${answer}\n`);
  expect((await command.ended).code).toBe(code);
});

test("an interrupt cancels the run and its model call", async () => {
  model.rule = never;
  const command = startCommand(project(manifestOf([say("a")])).cwd, ["run", "a.yaml"]);
  const call = await until(() => model.calls[0]);
  expect(await command.interrupt()).toMatchObject({ code: 1, stderr: expect.stringContaining("cancelled") });
  await call.closed;
});

test("cancel reaches a suspended sub-run before the command ends", async () => {
  const { cli } = project(manifestOf([{ id: "child", type: "sub-run", manifest: manifestOf([gate("ok")]) }]));
  expect((await cli("run a.yaml --run-id r")).code).toBe(3);
  expect(await cli("cancel r")).toMatchObject({ code: 0, stdout: "r cancelled\n" });
  expect((await cli("runs --format json")).json().runs.map(({ status }) => status)).toEqual(["cancelled", "cancelled"]);
});

test.each([
  [
    JSON.stringify({ protocolVersion: "1.0", action: "run", request: { manifest: manifestOf([say("a")]) } }),
    0,
    "result",
  ],
  [JSON.stringify({ protocolVersion: "2.0" }), 2, "error"],
  ["{", 2, "error"],
])("worker answers invocation %# with one message a line", async (input, code, type) => {
  const ended = await startCommand(project({}).cwd, ["worker"], { input }).ended;
  const messages = ended.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect([ended.code, messages.at(-1)]).toMatchObject([code, { protocolVersion: "1.0", type }]);
});

test("what a tool logs stays out of the JSON on stdout", async () => {
  model.rule = proposes(use("chatty", {}));
  const { cwd } = project(manifestOf([say("a", { tools: ["chatty"] })]), {
    "stepwell.config.yaml": {
      providers: { mock: { driver: "openai-compatible", baseURL: model.url } },
      module: "app.mjs",
    },
    "app.mjs": `export const tools = [{ name: "chatty", description: "", input: {}, execute: () => console.log("Working") }];`,
  });
  const argv = [BIN, "run", "a.yaml", "--format", "json"];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, argv, { cwd });
  expect([JSON.parse(stdout).status, stderr]).toEqual(["completed", expect.stringContaining("Working")]);
});

test.each(["run", "validate"])("%s blames the flag for a model with no provider", async (command) => {
  const { code, stderr } = await project(manifestOf([say("a")])).cli(`${command} a.yaml --model gpt-5`);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/--model gpt-5: .*provider\/model/)]);
});
