import { createRequire } from "node:module";
import type Database from "libsql";
import { bundleIncomplete, type StepwellError } from "../core/values/errors.ts";
import { type Config, optionalPackagesOf, packageMissing } from "../engine/host/config.ts";

/** A bundler does not follow this. In a bundle that is CommonJS, there is no URL. */
const installed = createRequire(import.meta.url ?? __filename);

/** A native add-on, so it is loaded from where it is installed, and only for a store on disk. */
export function sqlite(): typeof Database {
  try {
    return installed("libsql");
  } catch (error) {
    throw bundleIncomplete("SQLite", error);
  }
}

/** Why the config cannot be served with the packages that are installed. */
export function packageProblem(config: Config): StepwellError | undefined {
  for (const name of optionalPackagesOf(config)) {
    try {
      installed.resolve(name);
    } catch {
      return packageMissing(name);
    }
  }
  return undefined;
}
