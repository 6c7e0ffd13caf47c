// Runs the sst.config.ts of the current folder, with SST's real components, under Pulumi's mock runtime.
// Usage: node pulumi-mocks.mjs PLATFORM STAGE ACCOUNT. Writes .sst/graph.json.
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { createRequire } from "node:module";
import path from "node:path";
import { json } from "node:stream/consumers";
import { build } from "esbuild";

const [platform, stage, account] = process.argv.slice(2);
const region = process.env.AWS_REGION;
const root = process.cwd();
const work = path.join(root, ".sst");
const graph = { resources: [], bundles: {} };
const retained = new Set();

/** The two questions that the components put to the `sst` binary. */
async function answerForSst() {
  const methods = {
    "Provider.Aws.Bootstrap": () => ({ asset: "sst-asset", state: "sst-state" }),
    "Runtime.Build"({ functionID, handler, bundle }) {
      graph.bundles[`${functionID}Function`] = bundle;
      return { handler, out: bundle, errors: [], sourcemaps: [] };
    },
  };
  const server = http.createServer(async (request, response) => {
    const { method, params } = await json(request);
    response.setHeader("connection", "close").end(JSON.stringify({ result: methods[method](params[0]) }));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  process.env.SST_SERVER = `http://127.0.0.1:${server.address().port}`;
}

/** Built as SST builds it: one file in the platform's folder, with these packages left out. */
async function load(contents, options) {
  const outfile = path.join(platform, `program-${crypto.randomUUID()}.mjs`);
  await build({
    stdin: { contents, resolveDir: root },
    outfile,
    bundle: true,
    platform: "node",
    format: "esm",
    mainFields: ["module", "main"],
    nodePaths: [path.join(platform, "node_modules")],
    external: ["@pulumi/*", "@pulumiverse/*", "@aws-sdk/*", "undici", "esbuild", "archiver", "glob", "vite"],
    logLevel: "error",
    ...options,
  });
  return (await import(outfile).finally(() => fs.rmSync(outfile))).default;
}

const readApp = async () => {
  const banner = { js: "const $config = (config) => config;" };
  const config = await load('export { default } from "./sst.config.ts"', { banner });
  return { protect: false, removal: "retain", ...(await config.app({ stage })), stage };
};

function loadProgram(app) {
  const globals = `import * as aws from "@pulumi/aws"; import * as sst from ${JSON.stringify(`${platform}/src/components`)};`;
  const addGlobals = ({ path: file }) =>
    file.includes(".sst") ? undefined : { contents: globals + fs.readFileSync(file, "utf8"), loader: "default" };
  const cli = { command: "deploy", dev: false, paths: { root, work, platform, home: work }, state: { version: {} } };
  return load(
    `import { run } from ${JSON.stringify(`${platform}/src/auto/run.ts`)};
     import config from "./sst.config.ts";
     export default () => run(config.run);`,
    {
      banner: {
        js: `import { createRequire as __createRequire } from "node:module";
             const require = __createRequire(import.meta.url), __filename = import.meta.filename, __dirname = import.meta.dirname;`,
      },
      inject: [`${platform}/src/shim/run.js`],
      plugins: [{ name: "globals", setup: (bundler) => bundler.onLoad({ filter: /\.[jt]s$/ }, addGlobals) }],
      define: { $app: JSON.stringify(app), $dev: "false", $cli: JSON.stringify(cli) },
    },
  );
}

const arnOf = (type, name) =>
  ({
    "aws:cloudwatch/logGroup:LogGroup": `arn:aws:logs:${region}:${account}:log-group:${name}`,
    "aws:dynamodb/table:Table": `arn:aws:dynamodb:${region}:${account}:table/${name}`,
    "aws:iam/role:Role": `arn:aws:iam::${account}:role/${name}`,
    "aws:lambda/function:Function": `arn:aws:lambda:${region}:${account}:function:${name}`,
    "aws:s3/bucket:Bucket": `arn:aws:s3:::${name}`,
    "aws:sfn/stateMachine:StateMachine": `arn:aws:states:${region}:${account}:stateMachine:${name}`,
  })[type] ?? `arn:aws:${type.split(/[:/]/)[1]}:${region}:${account}:${name}`;

const statement = ({ effect = "Allow", actions, resources, principals, conditions }) => ({
  Effect: effect,
  Action: actions,
  Resource: resources,
  Principal: principals,
  Condition: conditions,
});

const INVOKES = {
  getRegion: () => ({ name: region, region, id: region }),
  getPartition: () => ({ partition: "aws", dnsSuffix: "amazonaws.com" }),
  getCallerIdentity: () => ({ accountId: account }),
  getDefaultTags: () => ({ tags: {} }),
  getAvailabilityZones: () => ({ names: [`${region}a`, `${region}b`] }),
  // A subnet's name says where its default route leads.
  getSubnet: () => ({ vpcId: "vpc-1" }),
  getRouteTables: ({ filters: [{ name, values }] }) => ({ ids: name === "association.subnet-id" ? values : [] }),
  getRouteTable: ({ routeTableId }) => ({
    routes: [
      {
        cidrBlock: "0.0.0.0/0",
        ...(routeTableId.includes("nat") ? { natGatewayId: "nat-1" } : { gatewayId: "igw-1" }),
      },
    ],
  }),
  getPolicyDocument: (inputs) => ({
    ...inputs,
    json: JSON.stringify({ Version: "2012-10-17", Statement: inputs.statements.map(statement) }),
  }),
};

const mocks = {
  newResource({ type, name, inputs }) {
    const id = inputs.name ?? inputs.bucket ?? name;
    const state = { name: id, bucket: id, arn: arnOf(type, id), functionUrl: `https://${name}.invalid/`, ...inputs };
    if (type === "aws:lambda/function:Function") state.invokeArn = `${state.arn}/invocations`;
    if (type === "aws:cloudfront/distribution:Distribution") state.domainName = "cdn.invalid";
    if (type.endsWith(":DistributionDeploymentWaiter") || type.includes("dynamic")) state.isDone = true;
    if (type === "aws:apigatewayv2/api:Api") {
      state.apiEndpoint = `wss://${name}.invalid`;
      state.executionArn = `arn:aws:execute-api:${region}:${account}:${name}`;
    }
    graph.resources.push({ type, name, arn: state.arn, inputs, retained: retained.has(name) });
    return { id, state };
  },
  call: ({ token, inputs }) => INVOKES[token.split(":").at(-1)](inputs),
};

await answerForSst();
const { runtime, output } = createRequire(`${platform}/package.json`)("@pulumi/pulumi");
const app = await readApp();
await runtime.setMocks(mocks, app.name, stage, false);
const program = await loadProgram(app);
await runtime.runInPulumiStack(async () => {
  const outputs = program();
  // Registered last, so it sees what SST's own transformations decided.
  runtime.registerStackTransformation(({ name, opts }) => void (opts.retainOnDelete && retained.add(name)));
  output(await outputs).apply((values) => Object.assign(graph, { outputs: values }));
});
// Resources are still being registered, inside apply(), after the program has returned.
process.once("beforeExit", () => {
  // Pulumi wraps a value that it holds secret.
  const unwrap = (_, value) => (value?.["4dabf18193072939515e22adb298388d"] && "value" in value ? value.value : value);
  fs.writeFileSync(path.join(work, "graph.json"), JSON.stringify(graph, unwrap, 2));
});
