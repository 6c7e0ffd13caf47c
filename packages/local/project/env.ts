import { statSync } from "node:fs";
import path from "node:path";
import { parse } from "dotenv";
import { StepwellError } from "../../core/values/errors.ts";
import { readText } from "./text.ts";

/** What has been set from the files, and what the environment had before. */
let taken = new Map<string, { value: string; before?: string }>();

function put(name: string, value: string | undefined): void {
  if (value === undefined) delete process.env[name];
  else process.env[name] = value;
}

function take(name: string, value: string): void {
  taken.set(name, { value, before: taken.has(name) ? taken.get(name)?.before : process.env[name] });
  process.env[name] = value;
}

/** Takes the files' variables out of the environment again, and gives a function that puts those same ones back. */
export function unloadEnv(): () => void {
  const set = [...taken].filter(([name, { value }]) => process.env[name] === value);
  for (const [name, { before }] of set) put(name, before);
  taken = new Map();
  return () => {
    unloadEnv();
    for (const [name, { value }] of set) take(name, value);
  };
}

/** A folder named `.env` is someone's Python environment. */
function variablesIn(folder: string, name: string): Record<string, string> | undefined {
  const file = path.join(folder, name);
  return statSync(file, { throwIfNoEntry: false })?.isFile() ? parse(readText(file)) : undefined;
}

/**
 * Adds the folder's variables to the process's environment, where the user's tools look too. As in SST, one that is already
 * set wins over `.env`, and `.env.STAGE` wins over both. Gives the stage's own, if it has a file.
 */
export function loadEnv(folder: string, stage?: string): Record<string, string> | undefined {
  const common = variablesIn(folder, ".env") ?? {};
  if (common.STEPWELL_STAGE && common.STEPWELL_STAGE !== stage) {
    const message =
      "STEPWELL_STAGE in .env is read too late to choose a stage. Remove it, and set it in the shell or use --stage.";
    throw new StepwellError("invalid", "CONFIG_INVALID", message);
  }
  for (const [name, value] of Object.entries(common))
    if (process.env[name] === undefined || process.env[name] === taken.get(name)?.value) take(name, value);
  const own = stage === undefined ? undefined : variablesIn(folder, `.env.${stage}`);
  for (const [name, value] of Object.entries(own ?? {})) take(name, value);
  return own;
}
