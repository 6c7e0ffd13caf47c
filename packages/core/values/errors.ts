import type { JsonObject } from "./json.ts";

/** An error as it is stored and sent. `message` names the cause and the fix. */
export type Failure = { code: string; message: string; retryable: boolean; details?: JsonObject };

/** One thing wrong with a document. A loader that has the source text turns `path` into a line. */
export type Issue = { path: (string | number)[]; message: string };

/** What the caller did wrong or must wait for. The HTTP app and the CLI each map it to their own statuses. */
export type ErrorKind =
  | "invalid"
  | "unauthorized"
  | "forbidden"
  | "no_credit"
  | "not_found"
  | "conflict"
  | "too_large"
  | "rate_limited"
  | "unavailable"
  | "internal";

/** `stepwell/client` is built apart, so a program can have two copies of a class. Either knows the other's instances by this. */
export const hasBrand = (value: unknown, brand: symbol): boolean =>
  typeof value === "object" && !!value && brand in value;

const BRAND: unique symbol = Symbol.for("stepwell.StepwellError");

export class StepwellError extends Error {
  static override [Symbol.hasInstance](value: unknown): boolean {
    return hasBrand(value, BRAND);
  }

  get [BRAND](): true {
    return true;
  }

  override readonly name: string = "StepwellError";
  readonly kind: ErrorKind;
  readonly code: string;
  readonly details: JsonObject | undefined;

  constructor(kind: ErrorKind, code: string, message: string, details?: JsonObject) {
    super(message);
    this.kind = kind;
    this.code = code;
    this.details = details;
  }

  get retryable(): boolean {
    return this.kind === "rate_limited" || this.kind === "unavailable";
  }
}

export const failure = (code: string, message: string, details?: JsonObject): Failure => ({
  code,
  message,
  retryable: false,
  ...(details && { details }),
});

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const failureOf = (error: unknown): Failure =>
  error instanceof StepwellError
    ? { code: error.code, message: error.message, retryable: error.retryable }
    : { code: "INTERNAL_ERROR", message: messageOf(error), retryable: true };

/** The store stumbled, or the worker stalled. That says nothing about the task, so it only delays it. */
export const isDelay = ({ code, retryable }: Failure): boolean =>
  retryable && /^(STORE_\w+|WRITE_UNCERTAIN|LEASE_EXPIRED)$/.test(code);

export const formatPath = (path: Issue["path"]): string =>
  path.map((key, at) => (typeof key === "number" ? `[${key}]` : at ? `.${key}` : key)).join("");

const SHOWN_ISSUES = 20;

export const describeIssues = (issues: Issue[]): string =>
  issues.map(({ path, message }) => (path.length ? `${formatPath(path)}: ${message}` : message)).join("\n");

export function invalid(code: string, issues: Issue[]): StepwellError {
  const shown = issues.slice(0, SHOWN_ISSUES);
  return new StepwellError("invalid", code, describeIssues(shown), { issues: shown });
}

/** Some of Stepwell is files beside its code, which a bundler leaves behind. */
export function bundleIncomplete(what: string, error: unknown): StepwellError {
  const message = `${what} could not be loaded (${messageOf(error).split("\n")[0]}). If this program is bundled, mark "stepwell" as external, as with esbuild's --external:stepwell. Otherwise install it again.`;
  return new StepwellError("invalid", "LOAD_FAILED", message);
}
