import { existsSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { bundleIncomplete, messageOf, StepwellError } from "../../core/values/errors.ts";
import { isObject } from "../../core/values/json.ts";
import { withAgentsTools } from "../../engine/host/agents.ts";
import type { UserModule } from "../../engine/host/host.ts";
import { stackOf } from "../../engine/net/stack.ts";
import { shortPath } from "./text.ts";

const SHAPES: Record<keyof UserModule, [string, (value: unknown) => boolean]> = {
  tools: ["an array of tools", Array.isArray],
  agents: ["an array of agents", (value) => typeof value === "object" && value !== null],
  plugins: ["an array of plugins", Array.isArray],
  providers: ["an object of functions, by provider name", isObject],
  functions: ["an object of functions, by name", isObject],
  sources: ["an object of functions, by source name", isObject],
  credentials: ["a function", (value) => typeof value === "function"],
};

async function importFile(file: string): Promise<Record<string, unknown>> {
  if (file.endsWith(".mjs")) return import(pathToFileURL(file).href);
  const loader = await import("jiti")
    .then(({ createJiti }) => createJiti(file, { interopDefault: false, tsconfigPaths: true }))
    .catch((error: unknown) => Promise.reject(bundleIncomplete("The TypeScript loader", error)));
  return loader.import(file);
}

export async function loadModule(file: string): Promise<UserModule> {
  const refuse = (message: string): StepwellError =>
    new StepwellError("invalid", "MODULE_INVALID", `${shortPath(file)}: ${message}`);
  if (!existsSync(file)) throw refuse("There is no such file. Correct `module` in the config.");
  const exported = await importFile(file).catch((error: unknown) => {
    const [place] =
      stackOf(error)
        ?.split("\n")
        .filter((frame) => !frame.includes("node_modules")) ?? [];
    throw refuse(`The module failed to load: ${messageOf(error)}${place ? `\n  ${place}` : ""}`);
  });
  return exportsOf(exported, refuse);
}

/** What a host takes of a module's exports. */
export function exportsOf(exported: Record<string, unknown>, refuse: (message: string) => Error): UserModule {
  const names = Object.keys(SHAPES).filter((name) => exported[name] !== undefined) as (keyof UserModule)[];
  if (!names.length && exported.default !== undefined) {
    throw refuse("A default export is not read. Write `export const tools = [...]`.");
  }
  for (const name of names) {
    const [shape, fits] = SHAPES[name];
    if (!fits(exported[name])) throw refuse(`The export \`${name}\` must be ${shape}.`);
  }
  return withAgentsTools(Object.fromEntries(names.map((name) => [name, exported[name]])));
}
