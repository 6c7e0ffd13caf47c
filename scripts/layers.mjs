// Holds the project to its layout: imports point one way, and no folder outgrows a glance.
import fs from "node:fs";
import path from "node:path";

/**
 * The folders, lowest first. Each may import only from those before it, and those on one line not from each other.
 * An entry that ends in `/*` stands for a folder with all below it.
 */
const LAYERS = [
  "core/values",
  "core/schema",
  "core/sessions",
  "core/record",
  "core/turns",
  "core/steps/prompt",
  "core/steps",
  "core/flow core/forks",
  "core/functions",
  "core/reducer",
  "engine/net",
  "engine/host",
  "engine/store",
  "engine/sessions/store",
  "engine/migrations",
  "engine/models/wire",
  "engine/models/openai engine/models/anthropic engine/models/bedrock",
  "engine/models",
  "engine/models/realtime",
  "engine/context",
  "engine/sandbox",
  "engine/billing",
  "engine/tenants",
  "engine/runs",
  "engine/runs/views",
  "engine/signals",
  "engine/tools",
  "engine/callbacks",
  "engine/telemetry",
  "engine/admission",
  "engine/submit",
  "engine/forks",
  "engine/bulk",
  "engine/tasks",
  "engine/functions",
  "engine/sessions/memory",
  "engine/sessions/agents",
  "engine/sessions/turns",
  "engine/sessions/tasks",
  "engine/triggers engine/schedules",
  "engine/driver",
  "engine/live/socket",
  "engine/live",
  "engine/http/api",
  "engine/http/routes",
  "engine/http",
  "aws/* local/*",
  "../functions/* sdk/engines",
  "sdk/clear-ideas",
  "sdk/adk/tools",
  "sdk/hazel sdk/adk sdk/testing",
  "sdk",
  "cli/* console/*",
];

const MAX_FILES = 20;

const PACKAGES = path.resolve(process.argv[2] ?? path.join(import.meta.dirname, "../packages"));
const ENTRIES = LAYERS.flatMap((line, rank) => line.split(" ").map((name) => ({ name, rank })));

function entryOf(file) {
  const folder = path.dirname(file);
  return ENTRIES.find(({ name }) =>
    name.endsWith("/*") ? `${folder}/`.startsWith(name.slice(0, -1)) : name === folder,
  );
}

function problemsOf(file) {
  const own = entryOf(file);
  if (!own) return [`${file}: its folder is not in scripts/layers.mjs`];
  const source = fs.readFileSync(path.join(PACKAGES, file), "utf8");
  return [...source.matchAll(/\b(?:from|import)\s*\(?"([^"]+)"/g)].flatMap(([, specifier]) => {
    if (specifier.startsWith("node:") && file.startsWith("core/"))
      return `${file}: imports ${specifier}, but the core does no I/O and has no clock or randomness`;
    const target = path.join(path.dirname(file), specifier).replace(/^\.\.\/packages\//, "");
    const other = specifier.startsWith(".") ? entryOf(target) : undefined;
    // What runs on Lambda must not bring the embedded engine with it.
    const isBarred = own.name === "../functions/*" && other?.name === "local/*";
    return other && other !== own && (other.rank >= own.rank || isBarred)
      ? `${file}: imports ${target}, which is not below it`
      : [];
  });
}

const files = [".", "../functions"]
  .flatMap((top) => fs.readdirSync(path.join(PACKAGES, top), { recursive: true }).map((name) => path.join(top, name)))
  .filter((file) => /(?<!\.test)\.tsx?$/.test(file));
const crowded = [...new Set(files.map(path.dirname))]
  .filter((folder) => files.filter((file) => path.dirname(file) === folder).length > MAX_FILES)
  .map((folder) => `${folder}: has more than ${MAX_FILES} source files`);

const problems = [...files.flatMap(problemsOf), ...crowded];
for (const problem of problems) console.error(problem);
if (problems.length) process.exitCode = 1;
