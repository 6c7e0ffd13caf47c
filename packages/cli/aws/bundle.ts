import { cp, readFile, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import path from "node:path";
import { build, type Plugin } from "esbuild";
import type { Bundles, Shipping } from "../../aws/deployment.ts";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import { OWN_SOURCE } from "../../engine/net/stack.ts";
import { INTERPRETERS } from "../../engine/sandbox/confine.ts";
import type { Project } from "../../local/project/load.ts";
import { bedrockModels } from "./bedrock-models.ts";
import { copyPackage } from "./installed.ts";
import { ship } from "./shipped.ts";

/** The package ships its sources, and the functions are built from those. */
const PACKAGE = path.dirname(createRequire(import.meta.url).resolve("stepwell/package.json"));
const SOURCES = path.join(PACKAGE, "packages");

const NO_EMBEDDED_ENGINE =
  "The embedded engine cannot run in a deployed function. In the module, use RemoteExecutionEngine or a sub-run.";

const RUN_USERS_CODE = ["api", "step", "live"];

// CommonJS dependencies expect these. Under other names, they cannot clash with a module's own.
const COMMON_JS = {
  banner: {
    js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
  },
  define: { __filename: "import.meta.filename", __dirname: "import.meta.dirname" },
};

export async function bundleFunctions(project: Project, out: string, shipping: Shipping = {}): Promise<Bundles> {
  await rm(out, { recursive: true, force: true });
  const one = (name: string): Promise<string> => bundle(name, project, path.join(out, name), shipping.install);
  const [api, step, sweeper, live, liveGate] = await Promise.all([
    one("api"),
    one("step"),
    one("sweeper"),
    one("live"),
    one("live-gate"),
  ]);
  await ship(process.cwd(), path.join(out, "installed"), [api, step, live], shipping);
  const { languages = [], memoryMb = 0 } = project.host.config.code ?? {};
  const bundles = { api, step, sweeper, live, liveGate, bedrock: bedrockModels(project.host) };
  if (!languages.length) return bundles;
  const folder = await one("code");
  // The confined process loads these from disk.
  await cp(path.join(SOURCES, "engine/sandbox/confined"), path.join(folder, "confined"), { recursive: true });
  for (const name of languages.flatMap((language) => INTERPRETERS[language])) await copyPackage(name, PACKAGE, folder);
  return { ...bundles, code: { folder, memoryMb } };
}

/** Each function is built alone, since esbuild keeps in a shared chunk whatever any entry point uses. */
async function bundle(name: string, project: Project, outdir: string, external: string[] = []): Promise<string> {
  const hasCode = project.modulePath !== undefined && RUN_USERS_CODE.includes(name);
  const { metafile } = await build({
    ...COMMON_JS,
    absWorkingDir: PACKAGE,
    entryPoints: { index: `./functions/${name}.ts` },
    outdir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    minify: true,
    // A tool may take its name from its function.
    keepNames: hasCode,
    sourcemap: hasCode && name === "step" && "external",
    sourcesContent: false,
    format: "esm",
    platform: "node",
    target: "node20.19",
    // The AWS SDK can be trimmed only in its ES module form.
    mainFields: ["module", "main"],
    external,
    metafile: true,
    logLevel: "silent",
    // The sweeper calls none of the user's code, so a module that is broken cannot stop it.
    plugins: [withProject(name === "sweeper" ? { ...project, modulePath: undefined } : project), fromSources],
  }).catch((error: unknown) => {
    const fix = /\.node\b/.test(messageOf(error))
      ? "\nName a package with a native add-on in stepwell({ install })."
      : "";
    throw new StepwellError("invalid", "BUNDLE_FAILED", messageOf(error) + fix);
  });
  await writeFile(`${outdir}.meta.json`, JSON.stringify(metafile));
  for (const file of Object.keys(metafile.outputs))
    if (file.endsWith(".map")) await nameSources(path.resolve(PACKAGE, file), project.root);
  return outdir;
}

/** Makes a map name each file as its project does, and not by its way from the build's folder. */
async function nameSources(file: string, root: string): Promise<void> {
  const map = JSON.parse(await readFile(file, "utf8")) as { sources: string[] };
  map.sources = map.sources.map((source) => {
    const found = path.resolve(path.dirname(file), decodeURIComponent(source));
    const isOwn = [SOURCES, path.join(PACKAGE, "functions")].some((folder) => found.startsWith(folder + path.sep));
    return (isOwn ? OWN_SOURCE + path.relative(PACKAGE, found) : path.relative(root, found)).replaceAll(path.sep, "/");
  });
  await writeFile(file, JSON.stringify(map));
}

// Through JSON.parse, which is faster than a literal and takes "__proto__" for an ordinary key.
const embedded = (value: unknown): string => `JSON.parse(${JSON.stringify(JSON.stringify(value))})`;

const withProject = ({ host, modulePath, root }: Project): Plugin => ({
  name: "project",
  setup(build) {
    build.onResolve({ filter: /^\.\/project\.js$/ }, ({ resolveDir }) =>
      resolveDir === path.join(PACKAGE, "functions") ? { path: "project", namespace: "stepwell" } : undefined,
    );
    build.onLoad({ filter: /^project$/, namespace: "stepwell" }, () => ({
      resolveDir: root,
      contents: `
        export const config = ${embedded(host.config)};
        export const agents = ${embedded(host.agents)};
        export const loadModule = async () => (${modulePath ? `await import(${JSON.stringify(modulePath)})` : "{}"});`,
    }));
  },
});

/**
 * A module that imports "stepwell" shares the function's copy of each class, and brings in only the files that it
 * uses: `defineTool` does not cost the embedded engine.
 */
const fromSources: Plugin = {
  name: "sources",
  setup(build) {
    const source = (...parts: string[]): { path: string; sideEffects: false } => ({
      path: path.resolve(...parts),
      sideEffects: false,
    });
    build.onResolve({ filter: /^stepwell$/ }, () => source(SOURCES, "sdk/index.ts"));
    build.onResolve({ filter: /^stepwell\/(testing|client)$/ }, ({ path: name }) =>
      source(SOURCES, `sdk/${path.basename(name)}.ts`),
    );
    build.onResolve({ filter: /^\..*\.ts$/ }, ({ path: file, resolveDir }) => {
      // Whoever imports a file first decides this for all, so it must not depend on the importer, or builds would differ.
      const found = source(resolveDir, file);
      if (!found.path.startsWith(SOURCES + path.sep)) return undefined;
      return found.path.startsWith(path.join(SOURCES, "local")) ? { ...found, namespace: "local" } : found;
    });
    // The embedded engine needs a disk and a native library. As CommonJS, its stand-in answers to any imported name.
    build.onLoad({ filter: /./, namespace: "local" }, () => ({
      contents: `module.exports = {}; throw new Error(${JSON.stringify(NO_EMBEDDED_ENGINE)});`,
    }));
  },
};
