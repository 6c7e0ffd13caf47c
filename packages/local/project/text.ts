import { readFileSync, statSync } from "node:fs";
import path from "node:path";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import { LIMITS } from "../../core/values/limits.ts";

/** A path as short as it can be written from the working folder. */
export function shortPath(file: string): string {
  const relative = path.relative(process.cwd(), file);
  return relative.startsWith("..") ? path.resolve(file) : relative || ".";
}

export function readBytes(file: string): Buffer {
  const refuse = (code: string, message: string): StepwellError =>
    new StepwellError("invalid", code, `${shortPath(file)}: ${message}`);
  try {
    const stats = statSync(file);
    if (stats.isDirectory()) throw refuse("FILE_UNREADABLE", "This is a folder. Name a file in it.");
    if (stats.size > LIMITS.requestBytes) {
      throw refuse("FILE_TOO_LARGE", `The file is larger than the limit of ${LIMITS.requestBytes >> 20} MB. Split it.`);
    }
    return readFileSync(file);
  } catch (error) {
    if (error instanceof StepwellError) throw error;
    throw (error as NodeJS.ErrnoException).code === "ENOENT"
      ? refuse("FILE_NOT_FOUND", "There is no such file. Check the path.")
      : refuse("FILE_UNREADABLE", `The file cannot be read: ${messageOf(error)}`);
  }
}

export function readText(file: string): string {
  const bytes = readBytes(file);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new StepwellError(
      "invalid",
      "FILE_NOT_UTF8",
      `${shortPath(file)}: This is not UTF-8 text. Save it as UTF-8.`,
    );
  }
}
