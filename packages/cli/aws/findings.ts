import type { ErrorKind } from "../../core/values/errors.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Io } from "../terminal.ts";
import { note } from "../terminal.ts";

/** What one check came to. One that could not be made is `unknown`, and only warns. */
export type Finding = { state: "ok" | "unknown" | "failed"; text: string; code?: string };

const MARKS = { ok: ["✓", "green"], unknown: ["!", "yellow"] } as const;

/** Prints what is well or unknown, and throws for the rest. */
export function report(io: Io, findings: Finding[], kind: ErrorKind): void {
  for (const { state, text } of findings)
    if (state !== "failed") note(io, `${MARKS[state][0]} ${text}`, MARKS[state][1]);
  const failed = findings.filter(({ state }) => state === "failed");
  if (failed.length)
    throw new StepwellError(kind, failed[0]?.code ?? "CHECK_FAILED", failed.map(({ text }) => text).join("\n"));
}
