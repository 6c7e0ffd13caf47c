import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import { findConfig } from "../../local/project/load.ts";
import { readText, shortPath } from "../../local/project/text.ts";
import { type Io, note } from "../terminal.ts";
import { ownPackage, ownRoot } from "../version.ts";

const IGNORED = ["node_modules/", ".env", ".env.*", ".stepwell/", ".sst/", "sst-env.d.ts"];

function templateFiles(name: string): [file: string, text: string][] {
  const folder = path.join(ownRoot, "templates/project");
  const files = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((file) =>
    statSync(path.join(folder, file)).isFile(),
  );
  const sstConfig = readText(path.join(ownRoot, "sst.config.ts")).replace('name: "stepwell"', `name: "${name}"`);
  return [
    ...files.map((file): [string, string] => [file, readText(path.join(folder, file))]),
    ["sst.config.ts", sstConfig],
  ];
}

/** Adds what is missing to a package.json that `npm install stepwell` may have made, and changes nothing in it. */
function packageJson(file: string, name: string): string {
  const mine = existsSync(file) ? JSON.parse(readText(file)) : { name, private: true, type: "module" };
  const has = (dependency: string): boolean => dependency in { ...mine.dependencies, ...mine.devDependencies };
  if (/no test specified/.test(mine.scripts?.test)) delete mine.scripts.test;
  mine.scripts = { start: "stepwell serve", test: "node --test", deploy: "stepwell deploy", ...mine.scripts };
  if (!has("stepwell")) mine.dependencies = { ...mine.dependencies, stepwell: `^${ownPackage.version}` };
  if (!has("sst")) mine.devDependencies = { ...mine.devDependencies, sst: ownPackage.devDependencies.sst };
  return `${JSON.stringify(mine, null, 2)}\n`;
}

function scaffold(io: Io, root: string): void {
  const slug = path
    .basename(root)
    .toLowerCase()
    .replace(/[^a-z\d]+/g, "-");
  const name =
    slug
      .replace(/^[^a-z]+/, "")
      .slice(0, 30)
      .replace(/-$/, "") || "agents";
  const at = (file: string): string => path.join(root, file);
  const files = templateFiles(name).filter(([file]) => file !== "tsconfig.json" || !existsSync(at(file)));
  const taken = [findConfig({ cwd: root }).configPath, ...files.map(([file]) => at(file))].find(
    (file) => file && existsSync(file),
  );
  if (taken) {
    throw new StepwellError(
      "conflict",
      "PROJECT_EXISTS",
      `${shortPath(taken)} exists already, so nothing was written. Name a new folder: stepwell init FOLDER`,
    );
  }
  for (const [file, text] of [...files, ["package.json", packageJson(at("package.json"), name)] as const]) {
    mkdirSync(path.dirname(at(file)), { recursive: true });
    writeFileSync(at(file), text);
    note(io, `  wrote ${file}`, "dim");
  }
  const ignored = existsSync(at(".gitignore")) ? readFileSync(at(".gitignore"), "utf8").split(/\r?\n/) : [];
  const missing = IGNORED.filter((line) => !ignored.includes(line));
  appendFileSync(at(".gitignore"), `${ignored.at(-1) ? "\n" : ""}${missing.map((line) => `${line}\n`).join("")}`);
}

export async function init(io: Io, _: object, folder = "."): Promise<void> {
  const root = path.resolve(io.cwd, folder);
  try {
    scaffold(io, root);
  } catch (error) {
    if (error instanceof StepwellError) throw error;
    throw new StepwellError("invalid", "INIT_FAILED", `${shortPath(root)} cannot be set up: ${messageOf(error)}`);
  }
  const steps = [
    "npm install",
    "npx stepwell run hello --model echo   # offline",
    "npx stepwell run hello --stream       # with OPENAI_API_KEY in .env",
    "npm test",
    "npx stepwell serve",
  ];
  io.stdout.write(`Next${root === io.cwd ? "" : `, in ${folder}`}:\n${steps.map((step) => `  ${step}\n`).join("")}`);
}
