import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import { findConfig } from "../../local/project/load.ts";
import { readText, shortPath } from "../../local/project/text.ts";
import { type Io, note } from "../terminal.ts";
import { ownPackage, ownRoot } from "../version.ts";

const IGNORED = ["node_modules/", ".env", ".env.*", ".stepwell/", ".sst/", "sst-env.d.ts"];

/** What to try first, by template. */
const FIRST_STEPS = {
  manifest: [
    "npx stepwell run hello --model echo   # offline",
    "npx stepwell run hello --stream       # with OPENAI_API_KEY in .env",
  ],
  function: ["npx stepwell run welcome --var email=ann@example.com --model echo"],
  webhook: ["npx stepwell triggers try new-order test/order.json --model echo"],
  chat: ["MODEL=echo/echo node --import stepwell/register chat.ts"],
};

type Template = keyof typeof FIRST_STEPS;
type File = [name: string, text: string];

function filesIn(template: string): File[] {
  const folder = path.join(ownRoot, "templates", template);
  return readdirSync(folder, { recursive: true, encoding: "utf8" })
    .filter((file) => statSync(path.join(folder, file)).isFile())
    .map((file) => [file, readText(path.join(folder, file))]);
}

/** Vitest imports TypeScript by itself, and mocks only what it imports. */
const forVitest = (test: string): string =>
  test
    .replace('"node:test"', '"vitest"')
    .replace(/\/\/ .*\nimport "stepwell\/register";\n/, "")
    .replace(/\nconst app = await import\((.*)\);/, "import * as app from $1;");

function templateFiles(template: Template, name: string, hasVitest: boolean): File[] {
  const sstConfig = readText(path.join(ownRoot, "sst.config.ts")).replace('name: "stepwell"', `name: "${name}"`);
  const own = filesIn(template).map(
    ([file, text]): File => [file, hasVitest && file.endsWith(".test.mjs") ? forVitest(text) : text],
  );
  return [...own, ...filesIn("common"), ["sst.config.ts", sstConfig]];
}

type PackageJson = Partial<Record<"scripts" | "dependencies" | "devDependencies", Record<string, string | undefined>>>;

const has = (mine: PackageJson, dependency: string): boolean =>
  dependency in { ...mine.dependencies, ...mine.devDependencies };

const usesVitest = (mine: PackageJson): boolean => has(mine, "vitest") || /\bvitest\b/.test(mine.scripts?.test ?? "");

/** Adds what is missing to a package.json that `npm install stepwell` may have made, and changes nothing in it. */
function packageJson(mine: PackageJson, files: File[]): string {
  if (/no test specified/.test(mine.scripts?.test ?? "")) delete mine.scripts?.test;
  const test = usesVitest(mine) ? "vitest run" : "node --test";
  mine.scripts = { start: "stepwell serve", test, deploy: "stepwell deploy", ...mine.scripts };
  if (!has(mine, "stepwell")) mine.dependencies = { ...mine.dependencies, stepwell: `^${ownPackage.version}` };
  if (!has(mine, "zod") && files.some(([, text]) => text.includes('from "zod"')))
    mine.dependencies = { ...mine.dependencies, zod: ownPackage.dependencies.zod };
  for (const name of ["@types/node", "sst"] as const)
    if (!has(mine, name)) mine.devDependencies = { ...mine.devDependencies, [name]: ownPackage.devDependencies[name] };
  return `${JSON.stringify(mine, null, 2)}\n`;
}

function scaffold(io: Io, root: string, template: Template): void {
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
  const mine = existsSync(at("package.json"))
    ? JSON.parse(readText(at("package.json")))
    : { name, private: true, type: "module" };
  const files = templateFiles(template, name, usesVitest(mine)).filter(
    ([file]) => file !== "tsconfig.json" || !existsSync(at(file)),
  );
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
  for (const [file, text] of [...files, ["package.json", packageJson(mine, files)] as const]) {
    mkdirSync(path.dirname(at(file)), { recursive: true });
    writeFileSync(at(file), text);
    note(io, `  wrote ${file}`, "dim");
  }
  const ignored = existsSync(at(".gitignore")) ? readFileSync(at(".gitignore"), "utf8").split(/\r?\n/) : [];
  const missing = IGNORED.filter((line) => !ignored.includes(line));
  appendFileSync(at(".gitignore"), `${ignored.at(-1) ? "\n" : ""}${missing.map((line) => `${line}\n`).join("")}`);
}

export async function init(io: Io, { template }: { template: Template }, folder = "."): Promise<void> {
  const root = path.resolve(io.cwd, folder);
  try {
    scaffold(io, root, template);
  } catch (error) {
    if (error instanceof StepwellError) throw error;
    throw new StepwellError("invalid", "INIT_FAILED", `${shortPath(root)} cannot be set up: ${messageOf(error)}`);
  }
  const steps = ["npm install", ...FIRST_STEPS[template], "npm test", "npx stepwell serve"];
  io.stdout.write(`Next${root === io.cwd ? "" : `, in ${folder}`}:\n${steps.map((step) => `  ${step}\n`).join("")}`);
}
