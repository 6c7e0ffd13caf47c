import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { type CommandSpec, commands } from "../../packages/cli/commands.ts";
import { ROUTES } from "../../packages/engine/http/app.ts";
import * as client from "../../packages/sdk/client.ts";
import * as library from "../../packages/sdk/index.ts";
import * as testing from "../../packages/sdk/testing.ts";
import { ROOT } from "../support/cli.ts";

const FILE = join(import.meta.dirname, "surface.txt");

function methodsOf(value): string[] {
  if (!value?.prototype || value === Error) return [];
  return [...Object.getOwnPropertyNames(value.prototype), ...methodsOf(Object.getPrototypeOf(value))];
}

const exportsOf = (entry, module) =>
  Object.entries(module).flatMap(([name, value]) => [
    `export ${entry} ${name}`,
    ...methodsOf(value)
      .filter((method) => method !== "constructor")
      .map((method) => `export ${entry} ${name}#${method}`),
  ]);

function flagsOf({ usage, options = [], subcommands = [] }: CommandSpec, parent = "stepwell"): string[] {
  const name = `${parent} ${usage.split(" ")[0]}`;
  const flags = options.map(({ long }) => `command ${name} ${long}`);
  return [`command ${name}`, ...flags, ...subcommands.flatMap((subcommand) => flagsOf(subcommand, name))];
}

test("no public export, route, command or flag has disappeared (RECORD_SURFACE=1 adds the new ones)", () => {
  const now = new Set([
    ...Object.keys(JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")).exports).map(
      (entry) => `entry ${entry}`,
    ),
    ...exportsOf("stepwell", library),
    ...exportsOf("stepwell/client", client),
    ...exportsOf("stepwell/testing", testing),
    ...ROUTES.map(({ method, path }) => `route ${method} ${path.replace(/:\w+/g, ":")}`),
    ...commands().flatMap((command) => flagsOf(command)),
  ]);
  const promised = readFileSync(FILE, "utf8").split(/\r?\n/).filter(Boolean);
  if (process.env.RECORD_SURFACE) writeFileSync(FILE, `${[...new Set([...promised, ...now])].sort().join("\n")}\n`);
  expect(promised.length).toBeGreaterThan(200);
  expect(promised.filter((name) => !now.has(name))).toEqual([]);
});
