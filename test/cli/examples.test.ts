import { execFile, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test, vi } from "vitest";
import { cliIn, folderWith, ROOT, startCommand } from "../support/cli.ts";
import { proposes, use } from "../support/manifests.ts";
import { startModel } from "../support/model.ts";
import { until } from "../support/waiting.ts";
import { startWeb } from "../support/web.ts";

const read = (file) => readFileSync(join(ROOT, file), "utf8");

/** A folder in which this package, zod and Hono are installed. */
function installed() {
  const cwd = folderWith({ "package.json": { type: "module" } });
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(ROOT, join(cwd, "node_modules/stepwell"), "junction");
  for (const name of ["zod", "hono"])
    symlinkSync(join(ROOT, "node_modules", name), join(cwd, "node_modules", name), "junction");
  return cwd;
}

function examples(folder = "") {
  const cwd = installed();
  cpSync(join(ROOT, "examples", folder), cwd, { recursive: true, filter: (file) => !/\.(env|stepwell)$/.test(file) });
  return cwd;
}

async function node(cwd, ...argv) {
  const env = { ...process.env, OPENAI_API_KEY: "" };
  return (await promisify(execFile)(process.execPath, argv, { cwd, env })).stdout;
}

const blockOf = (page, marker) => read(page).split(`<!-- ${marker} -->\n\`\`\`sh\n`)[1]!.split("\n```")[0]!;

async function runBlock(cwd, marker, page = "docs/quick-start.md") {
  const block = blockOf(page, marker);
  let printed = "";
  for (const line of block.split("\n")) {
    const [, , command, ...words] = line.match(/"[^"]*"|\S+/g)!.map((word) => word.replaceAll('"', ""));
    const { code, stdout, stderr } = await cliIn(cwd)(command!, ...words);
    expect(code, `${line}\n${stderr}`).toBe(0);
    printed += stdout;
  }
  return printed;
}

test("each file that the docs show is shown as it is", () => {
  const pages = readdirSync(join(ROOT, "docs")).filter((name) => name.endsWith(".md"));
  const shown = pages.flatMap((page) => [
    ...read(`docs/${page}`).matchAll(/<!-- file: (\S+) -->\n```\w+\n(.*?)```\n/gs),
  ]);
  expect(shown.length).toBeGreaterThan(3);
  for (const [, file, text] of shown) expect(text, file).toBe(read(file));
});

test("the quick start's commands work in a scaffolded project, which init never overwrites", async () => {
  const cwd = folderWith({ ".gitignore": "mine", "package.json": { scripts: { start: "mine" } } }, installed());
  expect((await cliIn(cwd)("init")).code).toBe(0);
  expect(JSON.parse(readFileSync(join(cwd, "package.json"), "utf8")).scripts).toMatchObject({
    start: "mine",
    test: "node --test",
  });
  expect(readFileSync(join(cwd, ".gitignore"), "utf8")).toMatch(/^mine\n.*\n\.env\n/);
  expect(await runBlock(cwd, "run")).toContain("Greet someone in Lisbon");
  expect(await cliIn(cwd)("init")).toMatchObject({ code: 2, stderr: expect.stringContaining("nothing was written") });
});

test.skipIf(spawnSync("sh", ["-c", "command -v curl && command -v openssl"]).status !== 0)(
  "the guide's order is checked, signed, taken once, approved and shipped",
  async () => {
    const [cwd, model, web] = [installed(), await startModel(), await startWeb()];
    onTestFinished(async () => void (await Promise.all([model.stop(), web.stop()])));
    expect((await cliIn(cwd)("init --template webhook")).code).toBe(0);
    expect(await runBlock(cwd, "run", "docs/guide.md")).toContain("would run review-order");

    const config = read("templates/webhook/stepwell.config.yaml").replace("https://warehouse.example", web.url);
    folderWith({ "stepwell.config.yaml": config }, cwd);
    for (const [name, value] of Object.entries({
      SHOP_SECRET: "s3cret",
      OPENAI_API_KEY: "key",
      OPENAI_BASE_URL: model.url,
    }))
      vi.stubEnv(name, value);
    const server = startCommand(cwd, ["serve", "--port", "0"]);
    onTestFinished(async () => void (await server.interrupt()));
    const [URL] = await server.prints(/http:\/\/127\.0\.0\.1:\d+/);
    const send = async () =>
      JSON.parse(
        (
          await promisify(execFile)("sh", ["-c", blockOf("docs/guide.md", "send")], {
            env: { ...process.env, URL, NO_PROXY: "*" },
          })
        ).stdout,
      );
    const { runId } = await send();
    expect(await send()).toMatchObject({ outcome: "duplicate", runId });

    await until(async () => (await cliIn(cwd)("runs --metadata order=A-1002")).stdout.includes("awaiting_approval"));
    const found = async (text) =>
      (await cliIn(cwd)("triggers deliveries new-order --format json --search", text)).json().deliveries;
    expect([(await found("a-1002")).length, await found("A-1003")]).toEqual([2, []]);
    expect((await cliIn(cwd)("approve", runId)).code).toBe(0);
    expect(web.at("/shipments").map(({ body }) => body.order)).toEqual(["A-1002"]);
    expect((await cliIn(cwd)("inspect --input", runId)).json().variables.order.total).toBe(5000);
  },
);

test("the quick start's examples work offline", async () => {
  expect(await runBlock(examples(), "run: examples")).toMatch(/has been shipped.*would run triage.*would run dispute/s);
});

test("npm start shows the steps, the callbacks and the bill, and says that it is offline", async () => {
  expect(await node(ROOT, "examples/start.mjs")).toMatch(
    /offline `echo`.*fact: Tell me.*step\.completed headline.*run\.completed.*2 steps.*\$0\.0002/s,
  );
});

test("the library's examples run, and end by themselves", async () => {
  expect(
    await node(
      examples(),
      "--import",
      "./library/follow.mjs",
      "--import",
      "./library/refund.mjs",
      "library/handler.mjs",
    ),
  ).toBe(
    "fact is done\nheadline is done\ncompleted Write a headline for this: Tell me one surprising fact about tides.\ncompleted Refunded $49. 3\nHello\n",
  );
});

test("the mounted engine answers beside the app's own routes", async () => {
  const script = `const { app } = await import("./library/mount.mjs");
    for (const path of ["/", "/agents/healthz"]) console.log(await (await app.request(path)).text());`;
  expect(await node(examples(), "--input-type=module", "-e", script)).toBe('The shop\n{"status":"ok"}\n');
});

test("the support desk refunds after approval, takes no for an answer, and is denied a large refund", async () => {
  const cli = cliIn(examples("support-desk"));
  const ask = (id, order) => cli(`run support --model offline/desk --run-id ${id} --goal`, `Refund ${order}`);
  expect([(await ask("a", "ORD-1001")).code, (await ask("b", "ORD-1001")).code]).toEqual([3, 3]);
  expect((await cli("approve a")).stdout).toBe("I have refunded $49 for ORD-1001.\n");
  expect((await cli("deny b")).stdout).toContain("not approved");
  expect(await ask("c", "ORD-1002")).toMatchObject({ code: 1, stderr: expect.stringContaining("policy_denied") });
});

async function online(folder, call) {
  const [model, web] = await Promise.all([startModel(proposes(call)), startWeb()]);
  onTestFinished(async () => void (await Promise.all([model.stop(), web.stop()])));
  Object.assign(process.env, { OPENAI_BASE_URL: model.url, GITHUB_API_URL: web.url, STRIPE_API_URL: web.url });
  Object.assign(process.env, { OPENAI_API_KEY: "test", GITHUB_TOKEN: "test", STRIPE_SECRET_KEY: "test" });
  return { model, web, cli: cliIn(examples(folder)) };
}

test("an opened issue is labelled", async () => {
  const label = use("add_label", { repository: "example/widgets", number: 42, label: "bug" });
  const { model, web, cli } = await online("github-triage", label);
  expect((await cli("triggers try new-issue opened.json --run")).code).toBe(0);
  expect(model.calls[0]?.prompt).toContain("Crash when the config is empty");
  expect(web.requests).toMatchObject([{ path: "/repos/example/widgets/issues/42/labels", body: { labels: ["bug"] } }]);
});

test("a dispute's answer reaches Stripe only after approval", async () => {
  const { web, cli } = await online(
    "stripe-dispute",
    use("submit_evidence", { disputeId: "du_example", statement: "Sent" }),
  );
  const waiting = await cli("triggers try dispute created.json --run --format json");
  expect([waiting.code, web.requests]).toEqual([3, []]);
  await cli(`approve ${waiting.json().runId}`);
  expect(web.requests).toMatchObject([
    { path: "/v1/disputes/du_example", text: expect.stringContaining("=Sent&submit=true") },
  ]);
});

test.each(["receivables", "nightly-batch"])("the tests of %s pass", async (folder) => {
  expect(await node(examples(folder), "--test", "--test-reporter=tap")).toMatch(/# pass [1-9]\n# fail 0/);
});

test("an invoice is collected from the command line, with a corrected mail", async () => {
  const cli = cliIn(examples("receivables"));
  const { runId } = (await cli("triggers try stripe failed.json --run --model offline/writer --format json")).json();
  const waiting = await cli(`approve ${runId} --arguments`, '{"to": "boss@example.com", "text": "Pay"}');
  expect(waiting).toMatchObject({
    code: 3,
    stderr: expect.stringContaining(`stepwell signal invoice.paid --run ${runId}`),
  });
  expect(waiting.stderr).toContain('← {"to":"boss@example.com"');
  expect(await cli(`signal invoice.paid --run ${runId} --data 49`)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("49"),
  });
});

test("schedules are set, listed, paused, run and deleted from the command line", async () => {
  const cli = cliIn(examples("nightly-batch"));
  expect(await cli("schedules set noon --agent digest --cron", "0 12 * *")).toMatchObject({ code: 2 });
  expect((await cli("schedules set noon --agent digest --cron", "0 12 * * *")).stdout).toMatch(/next +\S+T12:00:00/);
  await cli("schedules pause digest");
  expect((await cli("schedules")).stdout).toMatch(/digest .*paused.*\nnoon /);
  expect((await cli("schedules run digest --format json")).json().output.stars).toEqual([5, 2]);
  expect([(await cli("schedules delete noon")).code, (await cli("schedules show noon")).code]).toEqual([0, 2]);
});
