import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import path from "node:path";
import { createJiti } from "jiti";
import { StepwellError } from "../../core/values/errors.ts";
import type { Env } from "../../engine/host/config.ts";
import { findPackage } from "./installed.ts";

export interface App {
  name: string;
  removal?: string;
  providers?: { aws?: { region?: string; profile?: string; assumeRole?: unknown; assumeRoles?: unknown } };
}

const SST_VERSION = "4.17.2";

/** Evaluates `app()` alone, as SST does before it runs anything. */
export async function readApp(cwd: string, stage: string): Promise<App> {
  const file = path.join(cwd, "sst.config.ts");
  if (!existsSync(file)) {
    throw new StepwellError(
      "invalid",
      "SST_CONFIG_MISSING",
      "There is no sst.config.ts here. Go to the project's folder, or run `stepwell init` to create one.",
    );
  }
  Object.assign(globalThis, { $config: (config: unknown) => config });
  const config = await createJiti(file).import<{ app(input: { stage: string }): App | Promise<App> }>(file, {
    default: true,
  });
  return config.app({ stage });
}

export function findSst(cwd: string): string {
  const folder = findPackage("sst", cwd);
  if (folder) return path.join(folder, "bin/sst.mjs");
  throw new StepwellError(
    "invalid",
    "SST_MISSING",
    `SST is not installed. Run \`npm install --save-dev --save-exact sst@${SST_VERSION}\`.`,
  );
}

/** SST's progress goes to stderr. */
export async function runSst(bin: string, cwd: string, command: string, stage: string, env: Env): Promise<void> {
  const child = spawn(process.execPath, [bin, command, "--stage", stage], { cwd, env, stdio: ["inherit", 2, 2] });
  // Ctrl-C reaches SST too, which needs time to save its state and release its lock.
  const wait = (): void => {};
  process.on("SIGINT", wait);
  const [status] = await once(child, "exit").finally(() => process.off("SIGINT", wait));
  if (status !== 0)
    throw new StepwellError(
      "internal",
      "DEPLOY_FAILED",
      `\`sst ${command}\` failed. Fix what it printed above, and try again.`,
    );
}

/** What `run()` returned in the last deploy. */
export type Outputs = { url?: string; functionUrl?: string };

export async function readOutputs(cwd: string): Promise<Outputs> {
  return JSON.parse(await readFile(path.join(cwd, ".sst/outputs.json"), "utf8"));
}
