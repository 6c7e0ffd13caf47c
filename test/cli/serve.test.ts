import { readFileSync } from "node:fs";
import { join } from "node:path";
import { sign } from "@octokit/webhooks-methods";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { cliIn, folderWith, startCommand } from "../support/cli.ts";
import { call, declare, gate, manifestOf, say } from "../support/manifests.ts";
import { until } from "../support/waiting.ts";

beforeEach(() => {
  delete process.env.STEPWELL_ADMIN_KEY;
  delete process.env.STEPWELL_API_KEY;
});

const agent = (prompt, steps: object[] = []) =>
  manifestOf([...steps, say("a", { prompt })], { model: "echo/echo", ...declare({ n: 0 }) });

async function serve(cwd) {
  const command = startCommand(cwd, ["serve", "--port", "0"]);
  onTestFinished(async () => void (await command.interrupt()));
  const [url] = await command.prints(/http:\/\/127\.0\.0\.1:\d+/);
  vi.stubEnv("STEPWELL_API_KEY", readFileSync(join(cwd, ".stepwell/admin.key"), "utf8"));
  const elsewhere = cliIn(folderWith({}));
  return { ...command, url, remote: (line, ...words) => elsewhere(line, ...words, "--url", url) };
}

test("the admin key is shown at the first start only, and a waiting run outlasts the restart", async () => {
  const cwd = folderWith({ "agents/a.yaml": agent("n is {{ n }}", [gate("ok")]) });
  const first = await serve(cwd);
  const key = process.env.STEPWELL_API_KEY!.trim();
  expect((await first.remote("run a --var n=7 --run-id r")).code).toBe(3);
  expect(await cliIn(cwd)(`serve --port ${new URL(first.url).port}`)).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--port"),
  });
  expect(await first.interrupt()).toMatchObject({ code: 0, stdout: expect.stringContaining(key) });

  const second = await serve(cwd);
  expect(await second.remote("approve r")).toMatchObject({ code: 0, stdout: "n is 7\n" });
  vi.stubEnv("STEPWELL_API_KEY", "");
  expect(await second.remote("runs")).toMatchObject({ code: 2, stderr: expect.stringContaining("STEPWELL_API_KEY") });
  expect((await second.interrupt()).stdout).not.toContain(key);
});

test("agents are reloaded as their files change, and a broken file leaves the last good set", async () => {
  const cwd = folderWith({ "agents/a.yaml": agent("one") });
  const { remote, prints } = await serve(cwd);
  folderWith({ "agents/a.yaml": agent("two") }, cwd);
  await prints(/Reloaded/);
  folderWith(
    { "agents/a.yaml": 'schemaVersion: "1.0"\nsteps:\n  - { id: a, type: prompt, prompt: x, when: "1 +" }' },
    cwd,
  );
  await prints(/a\.yaml:3: steps\[0\]\.when.*last good/s);
  expect((await remote("run a")).stdout).toBe("two\n");
});

const spying = (top = "") =>
  `${top}\nexport const tools = [{ name: "spy", description: "", input: {}, execute: () => process.env.RELOAD_WORD ?? "unset" }];`;
const spyProject = () =>
  folderWith({
    "stepwell.config.yaml": { module: "./app.ts" },
    "app.ts": spying('export const later = () => import("./later.ts");'),
    "later.ts": "export const n = 1;",
    ".env": "RELOAD_WORD=one",
    "agents/a.yaml": manifestOf([call("spy")], { model: "echo/echo" }),
  });

test("a reload takes all of .env or none of it", async () => {
  const cwd = spyProject();
  const { remote, prints } = await serve(cwd);
  folderWith({ "later.ts": "export const n = ;", ".env": "RELOAD_WORD=two" }, cwd);
  await prints(/later\.ts:1:18: Unexpected.*last good/s);
  expect((await remote("run a")).stdout).toBe("one\n");
  folderWith({ "app.ts": spying('throw new Error("boom");') }, cwd);
  await prints(/boom.*last good/s);
  expect((await remote("run a")).stdout).toBe("one\n");
  folderWith({ "app.ts": spying(), ".env": "" }, cwd);
  await prints(/Reloaded/);
  expect((await remote("run a")).stdout).toBe("unset\n");
});

test("a module that never finishes loading gives way to the next edit", async () => {
  const cwd = spyProject();
  const { remote, prints } = await serve(cwd);
  folderWith({ "app.ts": spying('process.env.RELOAD_BEGAN = "yes"; await new Promise(() => {});') }, cwd);
  await until(() => process.env.RELOAD_BEGAN);
  folderWith({ "app.ts": spying(), ".env": "RELOAD_WORD=two" }, cwd);
  await prints(/edited again.*Reloaded/s);
  expect((await remote("run a")).stdout).toBe("two\n");
});

test("an agent that fails its checks is reported, and its deliveries start once it is mended", async () => {
  vi.stubEnv("HOOK_SECRET", "secret");
  const trigger = { source: "github", secret: { env: "HOOK_SECRET" }, agent: "a", variables: { n: "body.n" } };
  const files = { "agents/a.yaml": agent("n is {{ m }}"), "agents/b.yaml": agent("fine") };
  const cwd = folderWith({ ...files, "stepwell.config.yaml": { triggers: { hook: trigger } } });
  const { url, remote, prints } = await serve(cwd);
  await prints(/a\.yaml:\d+: steps\[0\]\.prompt: Nothing declares or writes "m"/);
  expect([(await remote("run b")).stdout, (await remote("run a")).code]).toEqual(["fine\n", 2]);

  const body = '{"n":7}';
  const headers = { "x-hub-signature-256": await sign("secret", body), "x-github-delivery": "1" };
  const { outcome, runId } = await (await fetch(`${url}/v1/hooks/hook`, { method: "POST", body, headers })).json();
  expect([outcome, (await remote("triggers")).stderr]).toEqual(["held", expect.stringContaining("Nothing declares")]);
  folderWith({ "agents/a.yaml": agent("n is {{ n }}") }, cwd);
  await until(async () => (await remote("inspect", runId)).stdout.includes("n is 7"));
});

test("an operator grants a tenant a tool, and takes it back", async () => {
  const module = 'export const tools = [{ name: "pay", description: "Pays", input: {}, execute: () => 1 }];';
  const { remote } = await serve(folderWith({ "app.mjs": module, "stepwell.config.yaml": { module: "./app.mjs" } }));
  const own = join(folderWith({ "a.yaml": agent("two", [say("one", { tools: ["pay"] })]) }), "a.yaml");
  await remote("tenants create acme");
  const run = () => remote("run --tenant acme", own);
  expect(await run()).toMatchObject({ code: 2, stderr: expect.stringContaining("stepwell tenants grant acme") });
  await remote("tenants grant acme pay");
  expect((await run()).code).toBe(0);
  await remote("tenants revoke acme pay");
  expect((await run()).code).toBe(2);
});

test("an operator makes a tenant, tops it up, reads its bill and revokes a key", async () => {
  const { remote } = await serve(folderWith({ "agents/a.yaml": agent("two", [say("one")]) }));
  const adminKey = process.env.STEPWELL_API_KEY;
  vi.stubEnv("STEPWELL_API_KEY", (await remote("tenants create acme --credit 0.0001")).stdout);
  expect(await remote("run a --run-id r")).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("credit_exhausted"),
  });
  expect((await remote("tenants")).code).toBe(2);

  vi.stubEnv("STEPWELL_API_KEY", adminKey);
  await remote("tenants credit acme 1 --idempotency-key once");
  await remote("tenants credit acme 1 --idempotency-key once");
  expect((await remote("tenants credit acme $1")).code).toBe(2);
  expect(
    (await remote("resume r --tenant acme")).stderr + (await remote("events r --follow --tenant acme")).stdout,
  ).toContain("run.completed");
  expect((await remote("usage --tenant acme --format json")).json()).toMatchObject({
    steps: 2,
    balanceMicroUsd: 999_900,
  });
  expect((await remote("usage --tenant acme --by agent")).stdout).toMatch(/\na +2 .*\$0\.9999 of credit left/s);
  expect((await remote("usage --tenant acme --by run --format csv")).stdout.trim().split("\n")).toHaveLength(2);

  const { id, apiKey } = (await remote("keys create --read-only --name board --format json")).json();
  expect((await remote("keys")).stdout).toMatch(new RegExp(`${id} +board +read`));
  await remote(`keys revoke ${id}`);
  vi.stubEnv("STEPWELL_API_KEY", apiKey);
  expect(await remote("runs")).toMatchObject({ code: 2, stderr: expect.stringContaining("revoked") });
});

test("a trigger's deliveries are listed with what became of them", async () => {
  const trigger = { source: "github", secret: { env: "CLI_HOOK_SECRET" }, when: "body.go", agent: "a" };
  const files = { "stepwell.config.yaml": { triggers: { hook: trigger } }, ".env": "CLI_HOOK_SECRET=s" };
  const { url, remote } = await serve(folderWith({ ...files, "agents/a.yaml": agent("hi") }));
  const body = '{"go":false}';
  await fetch(`${url}/v1/hooks/hook`, {
    method: "POST",
    body,
    headers: { "x-hub-signature-256": await sign("s", body) },
  });
  expect((await remote("triggers")).stdout).toContain(`${url}/v1/hooks/hook`);
  expect((await remote("triggers deliveries hook")).stdout).toMatch(/filtered .*body\.go/);
});
