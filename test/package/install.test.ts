import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { createContext, runInContext } from "node:vm";
import { build } from "esbuild";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { folderWith, ROOT } from "../support/cli.ts";
import { until } from "../support/waiting.ts";
import { startWeb } from "../support/web.ts";
import { EXISTING, FIRST_PROGRAMS, TYPES } from "./programs.ts";

const scratch = mkdtempSync(join(tmpdir(), "stepwell-package-"));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith("VITEST")));

const attempt = (cwd: string, command: string, ...argv: string[]) =>
  promisify(execFile)(command, argv, { cwd, env, maxBuffer: 1 << 26 }).catch((error) => error);

async function run(cwd: string, command: string, ...argv: string[]): Promise<string> {
  const ended = await attempt(cwd, command, ...argv);
  if (ended instanceof Error) throw new Error(ended.message + (ended as any).stdout);
  return ended.stdout;
}

async function serve(cwd: string, argv: string[], more = {}) {
  const server = spawn(process.execPath, argv, { cwd, env: { ...env, STEPWELL_ADMIN_KEY: "key", ...more } });
  onTestFinished(() => void server.kill("SIGKILL"));
  let printed = "";
  for (const stream of [server.stdout, server.stderr]) stream.on("data", (chunk) => (printed += chunk));
  async function prints(pattern: RegExp) {
    const [found] = (await until(() => pattern.exec(printed))) as RegExpExecArray;
    printed = "";
    return found;
  }
  const url = await prints(/http:\/\/[\d.]+:\d+/);
  const call = (path, body?, headers = {}) =>
    fetch(url + path, {
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
      headers: { authorization: "Bearer key", ...headers },
    });
  return { server, url, prints, call, json: async (path, body?) => (await call(path, body)).json() };
}

/** The work tree as a commit of it would be: nothing built, nothing installed. */
async function checkOut(name: string) {
  const folder = join(scratch, name);
  const files = await run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of files.split("\0"))
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(folder, file));
  return folder;
}

const SOURCES = {
  async "npm pack"() {
    const folder = await checkOut("packed");
    symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"), "junction");
    await run(folder, "npm", "pack");
    return join(folder, readdirSync(folder).find((file) => file.endsWith(".tgz"))!);
  },
  async "a git URL"() {
    const folder = await checkOut("repository");
    await run(folder, "git", "init", "-q");
    await run(folder, "git", "add", ".");
    await run(folder, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Test");
    return `git+${pathToFileURL(folder)}`;
  },
};

const homeOf = (source: string) => join(scratch, `From ${source}`);

beforeAll(() =>
  Promise.all(
    Object.entries(SOURCES).map(async ([source, make]) => {
      const home = folderWith({ "package.json": {} }, homeOf(source));
      await run(home, "npm", "install", "--no-audit", "--no-fund", "--prefer-offline", await make());
    }),
  ).then(() => {}),
);

const TSC = join(ROOT, "node_modules/.bin/tsc");
const NODE_TYPES = ["--types", "node", "--typeRoots", join(ROOT, "node_modules/@types")];
const code = (language: string) => ({
  schemaVersion: "1.0",
  steps: [{ id: "sum", type: "code", language, code: "console.log(6 * 7)" }],
});

describe.each(Object.keys(SOURCES))("installed from %s", (source) => {
  const home = homeOf(source);
  const bin = join(home, "node_modules/.bin/stepwell");
  let count = 0;
  const folder = (files = {}) =>
    folderWith({ "package.json": { type: "module" }, ...files }, join(home, `My project ${++count}`));

  test("it takes at most 120 MB, and its README's links lead to its manual", async () => {
    expect(Number.parseInt(await run(home, "du", "-sk", "node_modules"), 10) * 1024).toBeLessThan(120e6);
    const root = join(home, "node_modules/stepwell");
    const links = [...readFileSync(join(root, "README.md"), "utf8").matchAll(/\]\((?!https?:)([^)#]+)/g)].map(
      ([, file]) => file!,
    );
    expect(links.length).toBeGreaterThan(10);
    expect([...links, "dist/schemas/manifest.json"].filter((file) => !existsSync(join(root, file)))).toEqual([]);
  });

  test.each([
    ["manifest", "run hello --model echo", "Jaipur"],
    ["function", "validate", ""],
    ["webhook", "triggers try new-order test/order.json --model echo", "would run review-order"],
    ["chat", "validate", ""],
  ])("the template %s runs, passes its tests and compiles", async (template, command, printed) => {
    const cwd = folder();
    await run(cwd, bin, "init", "--template", template);
    expect(readFileSync(join(cwd, "sst.config.ts"), "utf8")).toContain('name: "my-project-');
    const [said, tested] = await Promise.all([
      run(cwd, bin, ...command.split(" ")),
      run(cwd, "npm", "test"),
      run(cwd, TSC, ...NODE_TYPES),
    ]);
    expect([said, tested]).toEqual([expect.stringContaining(printed), expect.stringMatching(/pass [12]\n.*fail 0/)]);
  });

  test("the three runtimes' first programs compile under --strict, and run", async () => {
    const programs = Object.entries(FIRST_PROGRAMS);
    const cwd = folder({
      ...Object.fromEntries(programs.map(([name, [text]]) => [`${name}.ts`, text])),
      "types.ts": TYPES,
      "tide.json": EXISTING["tide.json"],
    });
    const flags = ["--ignoreConfig", "--strict", "--module", "nodenext", "--target", "es2022", ...NODE_TYPES];
    await run(cwd, TSC, ...flags, "--outDir", ".", "types.ts", ...programs.map(([name]) => `${name}.ts`));
    await run(cwd, TSC, ...flags, "--experimentalDecorators", "--outDir", "old", "hazel.ts");
    for (const [name, [, printed]] of programs) expect(await run(cwd, "node", `${name}.js`)).toBe(printed);
    expect(await run(cwd, "node", "old/hazel.js")).toBe(FIRST_PROGRAMS.hazel[1]);
  });

  test("JavaScript steps run, and Python and the Stripe export say what to install", async () => {
    const configs = {
      "js.json": { code: { languages: ["javascript"] } },
      "py.json": { code: { languages: ["python"] } },
      "stripe.json": { billing: { stripe: { apiKey: { env: "KEY" }, eventName: "steps" } } },
    };
    const cwd = folder({ ...configs, "code.json": code("javascript") });
    const [js, py, stripe] = await Promise.all(
      Object.keys(configs).map((config) => attempt(cwd, bin, "run", "code.json", "--config", config)),
    );
    expect([js.stdout, py.stderr, stripe.stderr]).toEqual(
      ["42", "npm install pyodide@", "npm install stripe@"].map((text) => expect.stringContaining(text)),
    );
  });

  test("the functions for AWS are built from what is installed", async () => {
    const cwd = folder(EXISTING);
    await run(cwd, "node", join(home, "node_modules/stepwell/dist/bundle.js"), join(cwd, "out"));
    const maps = readdirSync(join(cwd, "out/step")).filter((file) => file.endsWith(".map"));
    expect(maps.flatMap((file) => JSON.parse(readFileSync(join(cwd, "out/step", file), "utf8")).sources)).toContain(
      "src/lib/db.ts",
    );
  });

  test("a module imports by the tsconfig's paths, and a tool's slip shows its line to the operator and not to the model", async () => {
    const { stdout, stderr } = await attempt(folder(EXISTING), bin, "run", "sum");
    expect(stderr).toMatch(/✗ total: .*reading 'total'.*\n +at totalOf \(src\/lib\/db\.ts:4:\d+\)/);
    expect(stderr).not.toContain("✓ sum");
    expect([stdout.includes("reading 'total'"), stdout.includes("db.ts")]).toEqual([true, false]);
  });

  test("under Vitest a mock holds, and an assertion that nobody waits for fails its test", async () => {
    const cwd = folder(EXISTING);
    mkdirSync(join(cwd, "node_modules"));
    symlinkSync(join(ROOT, "node_modules/vitest"), join(cwd, "node_modules/vitest"), "junction");
    folderWith({ "scaffold/package.json": { devDependencies: { vitest: "*" } } }, cwd);
    await run(cwd, bin, "init", "scaffold");
    const vitest = join(ROOT, "node_modules/.bin/vitest");
    expect(await run(cwd, vitest, "run", "mock")).toMatch(/1 passed/);
    expect(await run(join(cwd, "scaffold"), vitest, "run", "--root", ".")).toMatch(/1 passed/);
    expect(await attempt(cwd, "node", "--test", "unheard.test.mjs")).toMatchObject({
      code: 1,
      stdout: expect.stringContaining("Wrong prompt"),
    });
  });

  test("serve takes up edits, keeps the last good code, and goes on with a run that a script has approved", async () => {
    const [cwd, web] = [folder(EXISTING), await startWeb()];
    onTestFinished(web.stop);
    const { server, prints, call, json } = await serve(cwd, [bin, "serve", "--port", "0"], { ERP_URL: web.url });
    const outputOf = async (ref: string) => (await json("/v1/runs?wait=30", { agent: { ref } })).output;
    const edit = (files: object, pattern = /Reloaded/) => folderWith({ ...files }, cwd) && prints(pattern);
    expect(await outputOf("greet")).toBe("one");
    await edit({ "src/lib/greeting.mjs": 'export const greeting = "two";' });
    expect(await outputOf("greet")).toBe("two");
    await edit({ "src/lib/mailer.ts": 'export { send } from "./later";' }, /later.*last good/s);
    expect(await outputOf("mail")).toBe("really mailed ann");
    await edit({ "src/lib/later.ts": 'export const send = () => "edited";' });
    expect(await outputOf("mail")).toBe("edited");
    await edit({ "stepwell.config.yaml": "modul: ./app.ts" }, /"module".*last good/s);
    await edit({ "stepwell.config.yaml": `${EXISTING["stepwell.config.yaml"]}policy: [{ tool: mail, effect: deny }]` });
    expect((await json("/v1/runs?wait=30", { agent: { ref: "mail" } })).stopReason).toBe("policy_denied");

    await json("/v1/runs?wait=30", { agent: { ref: "order" }, runId: "order" });
    expect([await run(cwd, "node", "approve.mjs"), web.at("/orders").length]).toEqual(["completed\n", 1]);
    expect([(await call("/")).status, (await call("/openapi.json")).status]).toEqual([200, 200]);
    server.kill("SIGTERM");
    expect(await once(server, "exit")).toEqual([0, null]);
  });

  test.each(["esm", "cjs"] as const)(
    "a program that is bundled as %s runs, and says what to mark external for a store on disk",
    async (format) => {
      const [cwd, elsewhere] = [folder(EXISTING), folderWith({})];
      const outfile = join(elsewhere, format === "esm" ? "small.mjs" : "small.cjs");
      await build({
        entryPoints: [join(cwd, "small.mjs")],
        outfile,
        bundle: true,
        platform: "node",
        format,
        logLevel: "error",
      });
      expect(await run(elsewhere, "node", outfile)).toBe("Bundled\n");
      expect((await attempt(elsewhere, "node", outfile, "store")).stderr).toContain("--external:stepwell");
    },
  );

  test("Hono mounts the API and the hooks, and the client reaches them with under 30 KB and nothing of Node's", async () => {
    const cwd = folder(EXISTING);
    const { url, call } = await serve(cwd, ["mount.mjs"]);
    const { runId } = await (await call("/agents/v1/hooks/ping", {}, { "x-token": "token" })).json();
    expect(await (await call("/")).text()).toBe("Mine");

    const options = { bundle: true, minify: true, platform: "browser", globalName: "client", write: false } as const;
    const { text } = (await build({ entryPoints: [join(cwd, "web.mjs")], ...options })).outputFiles[0]!;
    expect(Buffer.byteLength(text)).toBeLessThan(30_000);
    const web = { fetch, Request, Headers, URL, TextDecoderStream, AbortSignal, setTimeout, clearTimeout };
    const { ExecutionClient, RemoteExecutionEngine } = runInContext(`${text};client`, createContext(web));
    const client = new ExecutionClient(new RemoteExecutionEngine({ url: `${url}/agents`, apiKey: "key" }));
    const again = await client.submit({ agent: { ref: "tide" } });
    for (const one of [runId, again]) expect((await client.follow(one)).result.output).toBe("Mounted");
  });
});
