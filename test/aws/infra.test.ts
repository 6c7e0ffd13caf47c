import { spawnSync } from "node:child_process";
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { machineDefinition } from "../../packages/engine/host/machine.ts";
import { all, fixtureGraph, functionOf, graphOf } from "./stand-ins/graph.ts";
import { permits, statementsOf } from "./stand-ins/iam.ts";
import { CACHE, ROOT } from "./stand-ins/tools.ts";

const graph = await fixtureGraph();
const [api, step, sweeper, code, live, gate] = ["Api", "Step", "Sweeper", "Code", "Live", "Gate"].map((name) =>
  functionOf(graph, name),
);
const inputsOf = (kind: string) => all(graph, kind).map(({ inputs }) => inputs);
const table = all(graph, "dynamodb/table")[0];
const parameter = (name: string) => `arn:aws:ssm:us-east-1:123456789012:parameter/stepwell/stepwell/${name}`;

describe("the infrastructure", () => {
  it("type-checks against SST's own types", () => {
    copyFileSync(join(ROOT, "sst.config.ts"), join(CACHE, "sst/sst.config.ts"));
    const tsc = join(ROOT, "node_modules/typescript/bin/tsc");
    const result = spawnSync(process.execPath, [tsc, "-p", "test/aws"], { cwd: ROOT, encoding: "utf8" });
    expect(result).toMatchObject({ stdout: "", status: 0 });
  });

  it("deploys the one definition as Express and as Standard, under the names that the functions are given", () => {
    const { STEPWELL_EXPRESS_MACHINE, STEPWELL_STANDARD_MACHINE } = step.inputs.environment.variables;
    const machines = all(graph, "sfn/stateMachine");
    expect(Object.fromEntries(machines.map(({ arn, inputs }) => [inputs.type, arn]))).toEqual({
      EXPRESS: STEPWELL_EXPRESS_MACHINE,
      STANDARD: STEPWELL_STANDARD_MACHINE,
    });
    for (const { inputs } of machines) expect(JSON.parse(inputs.definition)).toEqual(machineDefinition(step.arn));
  });

  it("has one public URL, which streams, has no CORS, and holds both invoke permissions", () => {
    expect(inputsOf("lambda/functionUrl")).toEqual([
      { functionName: api.inputs.name, authorizationType: "NONE", invokeMode: "RESPONSE_STREAM" },
    ]);
    const common = { function: api.inputs.name, principal: "*" };
    const open = inputsOf("lambda/permission").filter(({ principal }) => principal === "*");
    expect(open.toSorted((a, b) => a.action.length - b.action.length)).toEqual([
      { ...common, action: "lambda:InvokeFunction", invokedViaFunctionUrl: true },
      { ...common, action: "lambda:InvokeFunctionUrl", functionUrlAuthType: "NONE" },
    ]);
  });

  it("lets only its own WebSocket API invoke the gate, and nothing else invoke any other function", () => {
    expect(inputsOf("lambda/permission").filter(({ principal }) => principal !== "*")).toEqual([
      {
        action: "lambda:InvokeFunction",
        function: gate.inputs.name,
        principal: "apigateway.amazonaws.com",
        sourceArn: "arn:aws:execute-api:us-east-1:123456789012:StepwellSockets/*",
      },
    ]);
  });

  it("keeps the table recoverable, its indexes to keys, and the bucket private", () => {
    expect(table.inputs.pointInTimeRecovery).toEqual({ enabled: true });
    expect(table.inputs.globalSecondaryIndexes.map((index) => index.projectionType)).toEqual([
      "KEYS_ONLY",
      "KEYS_ONLY",
    ]);
    expect(inputsOf("s3/bucketPublicAccessBlock")).toMatchObject([{ blockPublicAcls: true, blockPublicPolicy: true }]);
    expect(inputsOf("s3/bucketCorsConfiguration")).toEqual([]);
  });

  it("keeps old versions of blobs for as long as the table can be restored", () => {
    expect(inputsOf("s3/bucketVersioning")).toMatchObject([{ versioningConfiguration: { status: "Enabled" } }]);
    const { rules } = inputsOf("s3/bucketLifecycleConfiguration")[0];
    expect(rules.at(-1)).toMatchObject({ filter: {}, noncurrentVersionExpiration: { noncurrentDays: 35 } });
  });

  it("logs failed Express drivers, and has one dashboard", () => {
    expect(inputsOf("sfn/stateMachine").find(({ type }) => type === "EXPRESS").loggingConfiguration.level).toBe(
      "ERROR",
    );
    const [{ dashboardBody }] = inputsOf("cloudwatch/dashboard");
    expect(JSON.parse(dashboardBody).widgets[0].properties.metrics).toContainEqual([
      "AWS/Lambda",
      "Url5xxCount",
      "FunctionName",
      api.inputs.name,
    ]);
  });

  it("lets a stage other than production be removed", () => {
    expect(table).toMatchObject({ retained: false, inputs: { deletionProtectionEnabled: false } });
  });

  it("sweeps each minute, expires logs, and alarms on failed executions and overdue runs", () => {
    expect(inputsOf("scheduler/schedule")).toMatchObject([
      { scheduleExpression: "rate(1 minute)", target: { arn: sweeper.arn } },
    ]);
    expect(inputsOf("cloudwatch/logGroup").map(({ retentionInDays }) => retentionInDays)).toEqual(Array(6).fill(30));
    const alarms = inputsOf("cloudwatch/metricAlarm");
    expect(alarms.map(({ metricName }) => metricName).sort()).toEqual([
      "Errors",
      "ExecutionsFailed",
      "ExecutionsFailed",
      "ExecutionsTimedOut",
      "Lateness",
      "Throttles",
      "Throttles",
      "Url5xxCount",
      "WriteThrottleEvents",
    ]);
    for (const { alarmActions } of alarms) expect(alarmActions).toEqual([graph.outputs.alarms]);
  });
});

describe("the roles", () => {
  const whoMay = (action: string, resource: string) =>
    Object.entries({ api, step, sweeper, code, live, gate })
      .filter(([, { inputs }]) => permits(statementsOf(graph, inputs.role), { action, resource }))
      .map(([name]) => name);

  it("of functions trust Lambda alone", () => {
    for (const { inputs } of [api, step, sweeper, code, live, gate]) {
      const { assumeRolePolicy } = all(graph, "iam/role").find(({ arn }) => arn === inputs.role).inputs;
      expect(assumeRolePolicy.Statement.map(({ Principal }) => Principal)).toEqual([
        { Service: "lambda.amazonaws.com" },
      ]);
    }
  });

  it("allow only named actions on named resources, with no managed policy", () => {
    for (const role of all(graph, "iam/role")) {
      expect(role.inputs.managedPolicyArns ?? []).toEqual([]);
      for (const { Action, Resource } of statementsOf(graph, role.arn).filter(({ Effect }) => Effect === "Allow")) {
        expect(Action.join()).not.toContain("*");
        // AWS allows the delivery of logs on no single resource.
        for (const resource of Action.includes("logs:CreateLogDelivery") ? [] : Resource)
          expect(resource).toMatch(/^arn:aws:[^*]+\w([/:]\*)?$/);
      }
    }
  });

  it("give each function only what it needs", () => {
    expect(whoMay("dynamodb:PutItem", table.arn)).toEqual(["api", "step", "sweeper", "live", "gate"]);
    expect(whoMay("dynamodb:Scan", table.arn)).toEqual([]);
    expect(whoMay("dynamodb:Query", `${table.arn}/index/due`)).toEqual(["sweeper"]);
    expect(whoMay("ssm:GetParameter", parameter("test/admin-key"))).toEqual(["api", "gate"]);
    expect(whoMay("ssm:GetParameter", parameter("test/master-key"))).toEqual(["api", "step", "sweeper", "live"]);
    expect(whoMay("lambda:InvokeFunction", live.arn)).toEqual(["live", "gate"]);
    expect(whoMay("ssm:GetParameter", parameter("production/master-key"))).toEqual([]);
    expect(whoMay("lambda:InvokeFunction", code.arn)).toEqual(["step"]);
  });

  it("let steps call the Bedrock models that the project names, and no others", async () => {
    const granted = await graphOf(join(ROOT, "test/fixtures/bedrock/stepwell.config.yaml"));
    const may = (name: string, resource: string) =>
      permits(statementsOf(granted, functionOf(granted, name).inputs.role), {
        action: "bedrock:InvokeModel",
        resource,
      });
    const named = [
      "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-sonnet-4-5-v1:0",
      "arn:aws:bedrock:eu-central-1::foundation-model/anthropic.claude-sonnet-4-5-v1:0",
      "arn:aws:bedrock:us-east-1::foundation-model/amazon.nova-lite-v1:0",
    ];
    expect(named.filter((resource) => may("Step", resource))).toEqual(named);
    expect(may("Step", "arn:aws:bedrock:us-east-1::foundation-model/amazon.nova-pro-v1:0")).toBe(false);
    expect(may("Api", named[2])).toBe(false);
  });

  it("leave the code function with no permission and no variable", () => {
    expect(statementsOf(graph, code.inputs.role)).toEqual([{ Effect: "Deny", Action: ["*"], Resource: ["*"] }]);
    expect(code.inputs.environment).toBeUndefined();
  });
});

describe("the step function's bundle", () => {
  const { outputs } = JSON.parse(readFileSync(`${graph.bundles[step.name]}.meta.json`, "utf8"));
  const files = Object.keys(outputs);
  const holding = (source: string) => files.filter((file) => outputs[file].entryPoint?.includes(source));
  // The entry point, and the two imports that every model step goes on to make.
  const loaded = new Set([...holding("functions/step.ts"), ...holding("models/remote.ts"), ...holding("fixtures/")]);
  for (const file of loaded) {
    for (const { path, kind, external } of outputs[file].imports)
      if (kind === "import-statement" && !external) loaded.add(path);
  }
  const sources = [...loaded].flatMap((file) => Object.keys(outputs[file].inputs)).join("\n");

  it("loads under 1.5 MB for a model step", () => {
    expect(sources).toContain("models/openai/post.ts");
    expect(sources).toContain("client-dynamodb");
    expect([...loaded].reduce((bytes, file) => bytes + outputs[file].bytes, 0)).toBeLessThan(1_500_000);
  });

  it.each([
    "@modelcontextprotocol",
    "@anthropic-ai",
    "client-bedrock-runtime",
    "@exodus/bytes",
    "client-s3",
    "client-lambda",
    "node_modules/stripe",
    "hono",
    "packages/local",
    "packages/console",
  ])("does not load %s for a model step", (name) => expect(sources.includes(name)).toBe(false));
});
