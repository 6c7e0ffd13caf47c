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

export class StepwellError extends Error {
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
