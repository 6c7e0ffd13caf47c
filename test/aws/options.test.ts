import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { WebSocket } from "ws";
import { folderWith } from "../support/cli.ts";
import { Client } from "../support/client.ts";
import { call, manifestOf, say } from "../support/manifests.ts";
import { startCdn } from "./stand-ins/cdn.ts";
import { startCloud } from "./stand-ins/cloud.ts";
import { all, functionOf, synthesise } from "./stand-ins/graph.ts";
import { permits, statementsOf } from "./stand-ins/iam.ts";
import { ROOT, WORK } from "./stand-ins/tools.ts";

const SST_CONFIG = readFileSync(join(ROOT, "sst.config.ts"), "utf8");
const architecture = process.arch === "x64" ? "x86_64" : "arm64";

function projectWith(name: string, options: string, files = {}) {
  mkdirSync(join(WORK, name), { recursive: true });
  return folderWith(
    { "sst.config.ts": SST_CONFIG.replace("stepwell()", `stepwell(${options})`), ...files },
    join(WORK, name),
  );
}

const ADD_ON = `extern "C" int napi_create_int32(void*, int, void**);
extern "C" void* napi_register_module_v1(void* env, void*) { void* value; napi_create_int32(env, 42, &value); return value; }`;

/** A project whose tool needs a native add-on and a file. */
function projectWithAddOn(name: string, options: string) {
  const project = projectWith(name, options, {
    "package.json": { type: "module", dependencies: { answer: "file:./answer" } },
    "answer/package.json": { name: "answer", version: "1.0.0", main: "index.js" },
    "answer/index.js": 'module.exports = require("./answer.node");',
    "texts/greeting.txt": "The answer is",
    "stepwell.config.yaml":
      "module: ./app.mjs\npricing: { stepMicroUsd: 1 }\nstages: { wide: { pricing: { stepMicroUsd: 7 } } }\n",
    "app.mjs": `import { readFileSync } from "node:fs";
      import answer from "answer";
      const execute = () => [readFileSync(new URL("texts/greeting.txt", import.meta.url), "utf8"), answer].join(" ");
      export const tools = [{ name: "answer", description: "", input: {}, execute }];`,
  });
  execFileSync("g++", ["-shared", "-fPIC", "-x", "c++", "-o", join(project, "answer/answer.node"), "-"], {
    input: ADD_ON,
  });
  cpSync(join(project, "answer"), join(project, "node_modules/answer"), { recursive: true });
  // The project's own package.json hides the repository's, through which the other projects find the package.
  execFileSync("ln", ["-s", ROOT, join(project, "node_modules/stepwell")]);
  return project;
}

describe("a deployment with every option", () => {
  let graph;
  let cloud;
  let cdn;
  beforeAll(async () => {
    const options = `{
      vpc: { privateSubnets: ["subnet-nat"], securityGroups: ["sg-1"] },
      domain: { name: "agents.example.com", dns: false, cert: "arn:aws:acm:us-east-1:123456789012:certificate/1" },
      install: ["answer"], copyFiles: [{ from: "texts" }], architecture: "${architecture}", apiMemoryMb: 512,
      transform: {
        step: { environment: { MINE: "yes" }, permissions: [{ actions: ["sqs:SendMessage"], resources: ["*"] }], transform: { role: { description: "Ours" } } },
        table: (args) => { args.stream = "new-image"; },
      },
    }`;
    graph = await synthesise(projectWithAddOn("wide", options), "wide", { HOME: WORK, npm_config_offline: "true" });
    cloud = await startCloud(graph);
    cdn = await startCdn(graph, {
      [new URL(graph.outputs.functionUrl).host]: cloud.url,
      "stepwellsockets.invalid": cloud.sockets.url,
    });
  });
  afterAll(() => [cdn?.stop(), cloud?.stop()]);

  it("puts the functions that run your code in the VPC, and leaves the API where it can stream", () => {
    const inVpc = ["Api", "Step", "Sweeper", "Live", "Gate"].filter((name) => functionOf(graph, name).inputs.vpcConfig);
    expect(inVpc).toEqual(["Step", "Live"]);
    const statements = statementsOf(graph, functionOf(graph, "Live").inputs.role);
    expect(permits(statements, { action: "ec2:CreateNetworkInterface", resource: "*" })).toBe(true);
  });

  it("adds what a transform gives to what the functions need, and names them and their roles", () => {
    const { inputs, arn } = functionOf(graph, "Step");
    expect(inputs.environment.variables).toMatchObject({ MINE: "yes", STEPWELL_TABLE: graph.outputs.table });
    expect(statementsOf(graph, inputs.role).at(-1).Action).toEqual(["sqs:SendMessage"]);
    const role = all(graph, "iam/role").find(({ arn }) => arn === inputs.role).inputs;
    expect([role.description, JSON.stringify(role.assumeRolePolicy).includes(":root")]).toEqual(["Ours", false]);
    expect(all(graph, "dynamodb/table")[0].inputs.streamViewType).toBe("NEW_IMAGE");
    expect(functionOf(graph, "Api").inputs.memorySize).toBe(512);
    expect(graph.outputs).toMatchObject({
      url: "https://agents.example.com/",
      functions: { step: { arn } },
      roles: { step: { arn: inputs.role } },
    });
  });

  it("runs a tool with a native add-on and a file, at its stage's price, and streams through the domain", async () => {
    const api = new Client(cdn.url, cloud.adminKey);
    const runId = await api.submit({ manifest: manifestOf([say("hi", { model: "echo/echo" }), call("answer")]) });
    let last;
    for await (const { event } of api.stream(runId)) last = event;
    expect(last).toMatchObject({ type: "run.completed", data: { output: "The answer is 42" } });
    expect((await api.get(`/v1/runs/${runId}`)).chargedMicroUsd).toBe(14);
    expect((await api.call("DELETE", `/v1/runs/${runId}`)).status).toBe(204);
  });

  it("takes sockets at the domain, with their key", async () => {
    const { url } = await new Client(cdn.url, cloud.adminKey).get("/v1/live");
    expect(url).toBe("wss://agents.example.com/live");
    const dial = (key) =>
      new WebSocket(url.replace("wss://agents.example.com", cdn.url), { headers: { authorization: `Bearer ${key}` } });
    await expect(once(dial("wrong"), "open")).rejects.toThrow("401");
    const socket = dial(cloud.adminKey);
    await once(socket, "open");
    socket.close();
  });
});

it.each([
  [
    '{ vpc: { privateSubnets: ["subnet-public"], securityGroups: [] } }',
    "The subnet subnet-public has no route through a NAT",
  ],
  ['{ vpc: new sst.aws.Vpc("Closed") }', "The VPC has no NAT"],
  ["{ stepConcurrency: 50 }", "quota is 120, of which 100 cannot be reserved"],
  ["{ domian: 'a.example.com' }", 'no option "domian"'],
  ["{ copyFiles: [{ from: 'lost' }] }", "copyFiles names lost"],
])("%s is refused by name", async (options, message) => {
  const project = projectWith(`refused-${message.length}`, options);
  await expect(synthesise(project, "test", { STEPWELL_ACCOUNT_CONCURRENCY: "120" })).rejects.toThrow(message);
});

it.each([
  ["{}", "Name a package with a native add-on in stepwell({ install })"],
  [
    `{ install: ["answer"], architecture: "${architecture === "arm64" ? "x86_64" : "arm64"}" }`,
    "answer has no build for Linux on",
  ],
])("an add-on under %s is refused by name", async (options, message) => {
  const project = projectWithAddOn(`add-on-${options.length}`, options);
  await expect(synthesise(project, "wide", { HOME: WORK, npm_config_offline: "true" })).rejects.toThrow(message);
});

it("a restored table takes the place of the deployment's own, which stays", async () => {
  const graph = await synthesise(projectWith("restored", '{ restoredTable: "as-of-noon" }'), "test");
  const { environment, role } = functionOf(graph, "Step").inputs;
  expect([environment.variables.STEPWELL_TABLE, all(graph, "dynamodb/table").length]).toEqual(["as-of-noon", 1]);
  const resource = "arn:aws:dynamodb:us-east-1:123456789012:table/as-of-noon";
  expect(permits(statementsOf(graph, role), { action: "dynamodb:PutItem", resource })).toBe(true);
});
