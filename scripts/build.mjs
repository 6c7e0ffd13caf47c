// Builds dist/. With --fast, leaves out the type declarations and the JSON Schemas.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { buildConsole } from "./build-console.mjs";
import { inlineDependencies, noticesFor, REQUIRE } from "./inline.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const startedAt = new Date();

const ENTRIES = {
  cli: "packages/cli/main.ts",
  index: "packages/sdk/index.ts",
  testing: "packages/sdk/testing.ts",
  register: "packages/sdk/register.ts",
  "import-hooks": "packages/local/project/import-hooks.ts",
  sst: "infra/index.ts",
  bundle: "packages/cli/aws/bundle-main.ts",
};

/** Each is a small part of a large package, which users then need not install. The source imports it as "#" and its name. */
const PARTS = {
  anthropic: 'export { Anthropic, APIConnectionError, APIError } from "@anthropic-ai/sdk";',
  mcp: `export { Client, ClientCredentialsProvider, discoverAuthorizationServerMetadata, fetchToken, ProtocolError, SdkHttpError,
    StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";`,
  otel: 'export { SpanKind, SpanStatusCode } from "@opentelemetry/api";',
  otlp: 'export { JsonTraceSerializer } from "@opentelemetry/otlp-transformer";',
};

/** A process that is running from dist/ may still import a chunk of the build that it started with. */
const KEEP_OLD_CHUNKS_MS = 30 * 60_000;

/** By rename, so that a reader, or another build, never sees half a file. */
function publish(file, contents) {
  const draft = `${file}.${process.pid}.tmp`;
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(draft, contents, { mode: path.basename(file) === "cli.js" ? 0o755 : 0o644 });
  fs.renameSync(draft, file);
}

/** Builds a file that shares nothing with the rest, and gives what went into it. */
async function alone(outfile, options) {
  const { outputFiles, metafile } = await build({
    ...{ outfile, bundle: true, format: "esm", mainFields: ["module", "main"], metafile: true, write: false },
    ...options,
  });
  publish(outfile, outputFiles[0].contents);
  return metafile.inputs;
}

const buildApart = () =>
  Promise.all([
    alone("dist/client.js", { entryPoints: ["packages/sdk/client.ts"], platform: "neutral", target: "es2022" }),
    ...Object.entries(PARTS).map(([name, contents]) =>
      alone(`dist/parts/${name}.js`, {
        stdin: { contents, resolveDir: "." },
        platform: "node",
        target: "node20.19",
        external: ["zod"],
      }),
    ),
  ]);

async function bundle() {
  const apart = await buildApart();
  const { outputFiles, metafile } = await build({
    entryPoints: ENTRIES,
    outdir: "dist",
    chunkNames: "chunk-[hash]",
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    target: "node20.19",
    plugins: [inlineDependencies],
    banner: { js: REQUIRE },
    metafile: true,
    write: false,
  });
  const isChunk = (file) => path.basename(file).startsWith("chunk-");
  // An entry appears only after the chunks that it imports.
  outputFiles.sort((a, b) => isChunk(b.path) - isChunk(a.path));
  for (const file of outputFiles) publish(file.path, file.contents);
  const { source, inputs } = await buildConsole();
  publish("dist/console.js", source);
  publish("dist/THIRD-PARTY.txt", noticesFor({ inputs: Object.assign({}, metafile.inputs, inputs, ...apart) }));
  for (const file of fs.readdirSync("dist").filter(isChunk)) {
    const stats = fs.statSync(`dist/${file}`, { throwIfNoEntry: false });
    if (stats && startedAt - stats.mtime > KEEP_OLD_CHUNKS_MS) fs.rmSync(`dist/${file}`, { force: true });
  }
}

/** The sandbox's child runs with leave to read only these files, so they stay out of the bundle. */
function copyConfined() {
  const folder = "packages/engine/sandbox/confined";
  for (const name of fs.readdirSync(folder)) publish(`dist/confined/${name}`, fs.readFileSync(`${folder}/${name}`));
}

function declarations() {
  const flags = ["--noCheck", "--emitDeclarationOnly", "--outDir", "dist/types"];
  execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", ...flags], { stdio: "inherit" });
}

async function schemas() {
  const { createJiti } = await import("jiti");
  const { jsonSchemas } = await createJiti(import.meta.url).import("../packages/local/project/json-schemas.ts");
  for (const [name, schema] of Object.entries(jsonSchemas())) {
    publish(`dist/schemas/${name}.json`, `${JSON.stringify(schema, null, 2)}\n`);
  }
}

copyConfined();
await bundle();
if (!process.argv.includes("--fast")) {
  declarations();
  await schemas();
  // scripts/ready.mjs builds again when a source is newer than this.
  publish("node_modules/.cache/stepwell-built", startedAt.toISOString());
}
