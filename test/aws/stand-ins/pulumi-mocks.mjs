// Runs the sst.config.ts of the current folder, with SST's real components, under Pulumi's mock runtime.
// Usage: node pulumi-mocks.mjs PLATFORM STAGE. Writes .sst/graph.json.
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { createRequire } from "node:module";
import path from "node:path";
import { json } from "node:stream/consumers";
import { build } from "esbuild";
import { answerTo, stateOf } from "./resources.mjs";

const [platform, stage] = process.argv.slice(2);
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

const mocks = {
  newResource({ type, name, inputs }) {
    const made = stateOf({ type, name, inputs });
    graph.resources.push({ type, name, arn: made.state.arn, inputs, retained: retained.has(name) });
    return made;
  },
  call: answerTo,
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
