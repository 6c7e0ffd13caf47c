import { existsSync } from "node:fs";
import { cp, readFile, realpath } from "node:fs/promises";
import { createRequire } from "node:module";
import path from "node:path";
import { StepwellError } from "../../core/values/errors.ts";

/** The folder of a package as seen from `from`. `require.resolve` finds only what the package exports. */
export const findPackage = (name: string, from: string): string | undefined =>
  (createRequire(path.join(from, "package.json")).resolve.paths(name) ?? [])
    .map((folder) => path.join(folder, name))
    .find((folder) => existsSync(path.join(folder, "package.json")));

/** Copies a package and all that it depends on into `folder`/node_modules. */
export async function copyPackage(name: string, from: string, folder: string): Promise<void> {
  const target = path.join(folder, "node_modules", name);
  if (existsSync(target)) return;
  const found = findPackage(name, from);
  if (!found) throw new StepwellError("invalid", "PACKAGE_MISSING", `${name} is not installed. Run \`npm install\`.`);
  const source = await realpath(found);
  await cp(source, target, { recursive: true, dereference: true, filter: (file) => !/\.(map|d\.m?ts)$/.test(file) });
  const { dependencies = {} } = JSON.parse(await readFile(path.join(source, "package.json"), "utf8"));
  for (const dependency of Object.keys(dependencies)) await copyPackage(dependency, source, folder);
}
