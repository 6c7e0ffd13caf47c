import { execFile, execFileSync, spawnSync } from "node:child_process";
import { appendFileSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GetParametersByPathCommand, SSMClient } from "@aws-sdk/client-ssm";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { Client } from "../support/client.ts";
import { manifestOf, proposes, say, use } from "../support/manifests.ts";
import { startMcp } from "../support/mcp.ts";
import { type LoopbackModel, startModel } from "../support/model.ts";
import { type Cloud, startCloud } from "./stand-ins/cloud.ts";
import { all, functionOf, type Graph, synthesise } from "./stand-ins/graph.ts";
import { statementsOf } from "./stand-ins/iam.ts";
import { listen } from "./stand-ins/listen.ts";
import { startMoto } from "./stand-ins/moto.ts";
import { awsEnv, clientConfig, ROOT, WORK } from "./stand-ins/tools.ts";

// The packed package, unpacked where its dependencies are found in the repository's node_modules.
const project = join(WORK, "shop");
const installed = join(project, "node_modules/stepwell");
const moto = await startMoto();
afterAll(moto.stop);

/** Takes the place of the sst binary, which needs a real account. */
const SST = `#!${process.execPath}
const fs = require("node:fs");
fs.mkdirSync(".sst", { recursive: true });
fs.writeFileSync("called.json", JSON.stringify({ args: process.argv.slice(2), env: process.env }));
fs.writeFileSync(".sst/outputs.json", JSON.stringify({ url: "https://api.invalid/" }));
process.exit(Number(process.env.SST_STATUS ?? 0));`;

async function stepwell(args: string[], env: object = {}) {
  const called = join(project, "called.json");
  rmSync(called, { force: true });
  const options = {
    cwd: project,
    env: { PATH: process.env.PATH, HOME: project, SST_BIN_PATH: join(project, "sst.cjs"), ...awsEnv(moto.url), ...env },
  };
  const result = await new Promise<{ status: unknown; stdout: string; stderr: string }>((resolve) =>
    execFile(process.execPath, [join(installed, "dist/cli.js"), ...args], options, (error, stdout, stderr) =>
      resolve({ status: error?.code ?? 0, stdout, stderr }),
    ),
  );
  return { ...result, sst: existsSync(called) ? JSON.parse(readFileSync(called, "utf8")) : undefined };
}

async function stored(stage: string) {
  const Path = `/stepwell/shop/${stage}`;
  const read = new GetParametersByPathCommand({ Path, Recursive: true, WithDecryption: true });
  const { Parameters = [] } = await new SSMClient(clientConfig(moto.url)).send(read);
  for (const { Type } of Parameters) expect(Type).toBe("SecureString");
  return Object.fromEntries(Parameters.map(({ Name, Value }) => [Name!.slice(Path.length + 1), Value!]));
}

beforeAll(async () => {
  mkdirSync(installed, { recursive: true });
  const pack = ["pack", "--ignore-scripts", "--silent", "--pack-destination", WORK];
  const tarball = execFileSync("npm", pack, { cwd: ROOT, encoding: "utf8" }).trim().split("\n").at(-1)!;
  execFileSync("tar", ["-xzf", join(WORK, tarball), "-C", installed, "--strip-components=1"]);
  expect(await stepwell(["init"])).toMatchObject({ status: 0 });
  writeFileSync(join(project, "sst.cjs"), SST, { mode: 0o755 });
  const provider = "{ driver: openai-compatible, baseURL: 'http://127.0.0.1:9/v1', apiKey: { env: HOUSE_KEY } }";
  writeFileSync(join(project, "house.yaml"), `providers: { house: ${provider} }\nagents: ./nothing\n`);
  mkdirSync(join(project, "nothing"));
});

describe("stepwell deploy", () => {
  const deploy = (stage: string, env: object = {}, ...more: string[]) =>
    stepwell(["deploy", "--no-check", "--config", "house.yaml", "--stage", stage, ...more], env);
  const HOUSE_KEY = "house-secret";

  it.each([
    ["a secret is missing", {}, [], "HOUSE_KEY"],
    ["a secret named by --secret is missing", { HOUSE_KEY }, ["--secret", "DATABASE_URL"], "DATABASE_URL"],
    ["there are no credentials", { HOUSE_KEY, AWS_ACCESS_KEY_ID: undefined }, [], "AWS_PROFILE"],
    ["there is no region", { HOUSE_KEY, AWS_REGION: undefined }, [], "AWS_REGION"],
    ["the admin key is weak", { HOUSE_KEY, STEPWELL_ADMIN_KEY: "dev" }, [], "too short"],
    ["the stage cannot go in a name", { HOUSE_KEY }, ["--stage", "a/b"], "letters, digits"],
    ["SST would refuse the stage", { HOUSE_KEY }, ["--stage", "pr_7"], "letters, digits"],
  ])("changes nothing when %s", async (_, env, more, advice) => {
    expect(await deploy("refused", env, ...more)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(advice),
      sst: undefined,
    });
    expect(await stored("refused")).toEqual({});
  });

  it("changes nothing when an agent's provider has no key", async () => {
    const refusal = { status: 2, stderr: expect.stringContaining("OPENAI_API_KEY"), sst: undefined };
    expect(await stepwell(["deploy"])).toMatchObject(refusal);
    expect(await stored("production")).toEqual({});
  });

  it("stores the secrets, makes both keys once, and prints the URL and no secret", async () => {
    const env = { HOUSE_KEY, OPENAI_API_KEY: "openai-secret", DATABASE_URL: "database-secret", UNRELATED: "x" };
    const first = await deploy("live", env, "--secret", "DATABASE_URL");
    expect(first).toMatchObject({
      status: 0,
      stdout: "https://api.invalid/\n",
      sst: { args: ["deploy", "--stage", "live"] },
    });
    expect(first.stderr).toContain("--name /stepwell/shop/live/admin-key");
    expect(first.sst.env.STEPWELL_DEPLOY_CONFIG).toBe(join(project, "house.yaml"));
    const secrets = await stored("live");
    expect(secrets).toEqual({
      "admin-key": expect.stringMatching(/^.{43,}$/),
      "master-key": expect.stringMatching(/^.{43,}$/),
      "env/HOUSE_KEY": HOUSE_KEY,
      "env/OPENAI_API_KEY": "openai-secret",
      "env/DATABASE_URL": "database-secret",
    });
    for (const secret of Object.values(secrets)) expect(first.stderr).not.toContain(secret);

    const revision = first.sst.env.STEPWELL_SECRETS_REVISION;
    expect((await deploy("live")).sst.env.STEPWELL_SECRETS_REVISION).toBe(revision);
    expect(await stored("live")).toEqual(secrets);

    const rotated = await deploy("live", { HOUSE_KEY: "rotated" }, "--secret", "HOUSE_KEY");
    expect(rotated.sst.env.STEPWELL_SECRETS_REVISION).not.toBe(revision);
    expect(rotated.stderr).toContain("Secrets changed: HOUSE_KEY.");
    expect(await stored("live")).toEqual({ ...secrets, "env/HOUSE_KEY": "rotated" });
  });

  it("stores no key without its gateway, no rotation that is unclear, and no admin key from .env", async () => {
    const admin = "a-laptop-key-of-more-than-24-characters";
    writeFileSync(join(project, ".env"), `STEPWELL_ADMIN_KEY=${admin}\n`);
    await deploy("wary", { HOUSE_KEY }).finally(() => rmSync(join(project, ".env")));
    const before = await stored("wary");
    expect(before["admin-key"]).toMatch(/^sw_/);
    await deploy("wary", { OPENAI_API_KEY: "gateway", OPENAI_BASE_URL: "http://127.0.0.1:9" });
    writeFileSync(join(project, ".env.wary"), "HOUSE_KEY=old\n");
    const rotation = await deploy("wary", { HOUSE_KEY: "new" }, "--secret", "HOUSE_KEY");
    expect(rotation.stderr).toContain("one value in the environment and another in .env.wary");
    expect(await stored("wary")).toEqual(before);
  });

  it("keeps what is stored against a laptop's variables, and takes the stage's own file, its region too", async () => {
    await deploy("kept", { HOUSE_KEY, OPENAI_API_KEY: "real" });
    const before = await stored("kept");
    const laptop = {
      HOUSE_KEY: "mine",
      OPENAI_API_KEY: "mine",
      OPENAI_BASE_URL: "http://127.0.0.1:9",
      STEPWELL_ADMIN_KEY: "dev",
    };
    expect((await deploy("kept", laptop)).stderr).toMatch(
      /differ.*: HOUSE_KEY, OPENAI_API_KEY, STEPWELL_ADMIN_KEY.*not stored.*: OPENAI_BASE_URL/s,
    );
    expect(await stored("kept")).toEqual(before);

    writeFileSync(join(project, ".env.kept"), "HOUSE_KEY=filed\nSTRAY=1\n");
    const tried = await deploy("kept", laptop, "--dry-run");
    expect(tried).toMatchObject({
      sst: { args: ["diff", "--stage", "kept"] },
      stderr: expect.stringMatching(/to change: HOUSE_KEY.*not deployed.*STRAY/s),
    });
    expect(await stored("kept")).toEqual(before);
    expect((await deploy("kept", laptop)).sst.env.STEPWELL_SECRETS_REVISION).toBe(
      tried.sst.env.STEPWELL_SECRETS_REVISION,
    );
    expect(await stored("kept")).toEqual({ ...before, "env/HOUSE_KEY": "filed" });

    writeFileSync(join(project, ".env.far"), "HOUSE_KEY=far\nAWS_REGION=eu-west-1\n");
    expect(await deploy("far")).toMatchObject({
      sst: { env: { AWS_REGION: "eu-west-1" } },
      stderr: expect.stringContaining("in eu-west-1"),
    });
    expect(await stored("far")).toEqual({});
  });

  it.each([
    [{ concurrency: 10 }, 2, /may run 10 Lambda.*request-service-quota-increase/s],
    [{ lacksUrls: true }, 2, /lacks Lambda's function URLs/],
    [{ denies: true }, 0, /! Lambda's concurrency quota could not be checked/],
    [{}, 0, /✓ The account may run 1000.*✓ us-east-1 has Lambda's response streaming/s],
  ])("of an account that answers %j exits with %i before anything changes", async (account: any, status, said) => {
    const lambda = await listen(({ url }, response) => {
      const refuse = (code, type, message) =>
        response.writeHead(code, { "x-amzn-errortype": type }).end(JSON.stringify({ message }));
      if (account.denies) return refuse(403, "AccessDeniedException", "Not for you");
      if (url.includes("account-settings"))
        return response.end(JSON.stringify({ AccountLimit: { ConcurrentExecutions: account.concurrency ?? 1000 } }));
      if (account.lacksUrls)
        return refuse(403, "AccessDeniedException", "Unable to determine service/operation name to be authorized");
      refuse(404, "ResourceNotFoundException", "No such function");
    });
    onTestFinished(lambda.stop);
    const env = { HOUSE_KEY, AWS_ENDPOINT_URL_LAMBDA: lambda.url };
    for (const command of [status ? ["deploy"] : ["deploy", "--dry-run"], ["doctor"]]) {
      const result = await stepwell([...command, "--config", "house.yaml", "--stage", "checked"], env);
      expect(result).toMatchObject({ status, stderr: expect.stringMatching(said), sst: undefined });
    }
    expect(await stored("checked")).toEqual({});
  });

  it("refuses a stage that a config with stages does not list", async () => {
    writeFileSync(join(project, "staged.yaml"), "agents: ./nothing\nstages: { staging: {} }\n");
    const result = await stepwell(["deploy", "--config", "staged.yaml", "--stage", "stagin"]);
    expect(result).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('Did you mean "staging"?'),
      sst: undefined,
    });
  });

  it("is undone by remove, which keeps production's secrets with its data", async () => {
    for (const stage of ["brief", "production"]) {
      await deploy(stage, { HOUSE_KEY });
      expect((await stepwell(["remove", "--stage", stage])).sst.args).toEqual(["remove", "--stage", stage]);
    }
    expect([Object.keys(await stored("brief")).length, Object.keys(await stored("production")).length]).toEqual([0, 3]);
  });

  describe("with AWS settings in sst.config.ts", () => {
    function configure(aws: object): void {
      const file = join(project, "sst.config.ts");
      const original = readFileSync(file, "utf8");
      writeFileSync(file, original.replace('home: "aws"', `home: "aws", providers: ${JSON.stringify({ aws })}`));
      onTestFinished(() => writeFileSync(file, original));
    }

    it("prefers AWS_PROFILE to the file's profile, as SST does", async () => {
      configure({ profile: "filed" });
      const AWS_SHARED_CREDENTIALS_FILE = join(project, "profiles");
      const keys = "aws_access_key_id = testing\naws_secret_access_key = testing\n";
      writeFileSync(AWS_SHARED_CREDENTIALS_FILE, `[filed]\n${keys}[exported]\n${keys}`);
      const env = { HOUSE_KEY, AWS_SHARED_CREDENTIALS_FILE };
      expect((await deploy("signed", env)).stderr).toContain("--profile filed");
      expect((await deploy("signed", { ...env, AWS_PROFILE: "exported" })).stderr).toContain("--profile exported");
    });

    it("changes nothing when SST alone would assume a role", async () => {
      configure({ assumeRoles: [{ roleArn: "arn:aws:iam::111111111111:role/deploy" }] });
      const refusal = { status: 2, stderr: expect.stringContaining("role_arn"), sst: undefined };
      expect(await deploy("refused", { HOUSE_KEY })).toMatchObject(refusal);
      expect(await stored("refused")).toEqual({});
    });
  });

  it("fails when SST does", async () => {
    expect(await deploy("broken", { HOUSE_KEY, SST_STATUS: "1" })).toMatchObject({ status: 1, stdout: "" });
  });
});

describe("a scaffolded project", () => {
  it("synthesises as it is, and in production keeps its table and bucket when it is removed", async () => {
    const graph = await synthesise(project, "production");
    expect(graph.outputs.url).toMatch(/^https:/);
    expect(all(graph, "dynamodb/table")).toMatchObject([
      { retained: true, inputs: { deletionProtectionEnabled: true } },
    ]);
    expect(all(graph, "s3/bucket")).toMatchObject([{ retained: true, inputs: { forceDestroy: false } }]);
    expect(functionOf(graph, "Code")).toBeUndefined();
  });
});

const CONFIG = `
code: { languages: [python] }
connections:
  shop: { driver: mcp, url: { env: SHOP_URL }, mode: read_write }
`;

const MODULE = `
import { BasePlugin, defineTool } from "stepwell";
import { z } from "zod";

const greeting = process.env.GREETING;
class Quiet extends BasePlugin {}

export const plugins = [new Quiet("quiet")];
export const tools = [
  defineTool({
    name: "local_time",
    description: "Gives the time",
    input: z.object({ timeZone: z.string() }),
    execute: ({ timeZone }) => [greeting, timeZone].join(" "),
  }),
];`;

describe("a scaffolded project with options, MCP, Python and a module that imports the package", () => {
  const OPENAI_API_KEY = "sk-never-in-the-graph";
  let graph: Graph;
  let cloud: Cloud;
  let model: LoopbackModel;
  let shop: Awaited<ReturnType<typeof startMcp>>;
  let api: Client;

  beforeAll(async () => {
    const permissions = [{ actions: ["ses:SendEmail"], resources: ["*"] }];
    const options = JSON.stringify({ alarmEmail: "ops@example.com", stepConcurrency: 50, permissions });
    const file = join(project, "sst.config.ts");
    writeFileSync(file, readFileSync(file, "utf8").replace("stepwell()", `stepwell(${options})`));
    writeFileSync(join(project, "app.ts"), MODULE);
    appendFileSync(join(project, "stepwell.config.yaml"), CONFIG);
    graph = await synthesise(project, "grown", { OPENAI_API_KEY, STEPWELL_SECRETS_REVISION: "seven" });
    model = await startModel(proposes(use("local_time", { timeZone: "Asia/Kolkata" })));
    shop = await startMcp();
    cloud = await startCloud(graph, {
      OPENAI_API_KEY,
      OPENAI_BASE_URL: model.url,
      GREETING: "Namaste",
      SHOP_URL: shop.url,
    });
    api = new Client(cloud.url, cloud.adminKey);
  });
  afterAll(() => Promise.all([model?.stop(), shop?.stop()]).then(cloud?.stop));

  it("takes its options", () => {
    const { inputs } = functionOf(graph, "Step");
    expect(inputs.reservedConcurrentExecutions).toBe(50);
    expect(inputs.environment.variables.STEPWELL_SECRETS_REVISION).toBe("seven");
    expect(statementsOf(graph, inputs.role).at(-1)?.Action).toEqual(["ses:SendEmail"]);
    expect(all(graph, "sns/topicSubscription")).toMatchObject([{ inputs: { endpoint: "ops@example.com" } }]);
  });

  it("has no secret in its resources or bundles", () => {
    expect(JSON.stringify(graph)).not.toContain(OPENAI_API_KEY);
    expect(spawnSync("grep", ["-rq", OPENAI_API_KEY, ...Object.values(graph.bundles)]).status).toBe(1);
  });

  it("runs its agent and its tool, which read their secrets from Parameter Store", async () => {
    const run = await api.run({ agent: { ref: "hello" } });
    expect(run).toMatchObject({ status: "completed", output: expect.stringContaining("Namaste Asia/Kolkata") });
    expect(model.calls[0].headers.authorization).toBe(`Bearer ${OPENAI_API_KEY}`);
  });

  it("loads the MCP client when a step needs it", async () => {
    model.rule = proposes(use("shop__lookup", { id: "A" }));
    const fields = { model: "openai/gpt-5-mini", connections: [{ ref: "shop" }] };
    const run = await api.run({ manifest: manifestOf([say("help", { tools: ["shop__lookup"] })], fields) });
    expect(run).toMatchObject({ status: "completed", output: expect.stringContaining("shipped") });
  });

  it("runs Python in the code function", async () => {
    const manifest = {
      schemaVersion: "1.0",
      steps: [{ id: "sum", type: "code", language: "python", code: "sum(range(5))" }],
    };
    expect(await api.run({ manifest })).toMatchObject({ status: "completed", output: 10 });
  });

  it("serves its description and its console", async () => {
    expect((await api.get("/openapi.json")).paths).toHaveProperty(["/v1/runs"]);
    expect(await api.get("/")).toMatch(/^<!doctype html>/i);
  });
});
