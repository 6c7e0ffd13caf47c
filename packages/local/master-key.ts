import { randomBytes, randomUUID } from "node:crypto";
import { existsSync, linkSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { StepwellError } from "../core/values/errors.ts";
import { codeOf } from "./disk-errors.ts";

export const newMasterKey = (): string => randomBytes(32).toString("base64url");

export function loadMasterKey(file: string): string {
  if (!existsSync(file)) create(file);
  const key = readFileSync(file, "utf8").trim();
  if (key.length >= 32) return key;
  throw new StepwellError(
    "invalid",
    "MASTER_KEY_DAMAGED",
    `${file} does not hold a key. Restore it from a backup, or delete it to start with new signing secrets.`,
  );
}

/** A link appears whole and never replaces a file, so processes that start together all read the winner's key. */
function create(file: string): void {
  const draft = `${file}.${randomUUID()}`;
  try {
    writeFileSync(draft, `${newMasterKey()}\n`, { mode: 0o600, flush: true });
    linkSync(draft, file);
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}
