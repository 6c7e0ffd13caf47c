import { messageOf, StepwellError } from "../core/values/errors.ts";

export const codeOf = (error: unknown): string => String((error as { code?: unknown } | undefined)?.code ?? "");

/** SQLite reports a full disk as FULL, but a quota or a file-size limit as a failed write. */
const FULL = /^(SQLITE_FULL|SQLITE_IOERR_(WRITE|SHMSIZE)|ENOSPC|EDQUOT|EFBIG)$/;

export const isBusy = (error: unknown): boolean => codeOf(error).startsWith("SQLITE_BUSY");

export function diskError(error: unknown, path: string): StepwellError {
  if (error instanceof StepwellError) return error;
  const unavailable = (code: string, message: string): StepwellError =>
    new StepwellError("unavailable", code, `${message} (${path}: ${messageOf(error)})`);
  if (FULL.test(codeOf(error)))
    return unavailable("STORE_FULL", "The store's disk is full. Free some space; accepted runs then go on.");
  if (isBusy(error)) return unavailable("STORE_BUSY", "Another process is keeping the store locked. Try again.");
  return unavailable("STORE_UNAVAILABLE", "The store cannot be used. Check that it is a writable Stepwell store.");
}
