import { createInterface } from "node:readline";
import { StepwellError } from "../core/values/errors.ts";
import { type Io, paint } from "./terminal.ts";

/** Throws unless the user agrees, on the terminal or with --yes. */
export async function confirm(
  io: Io,
  { yes, input }: { yes?: boolean; input?: boolean },
  question: string,
): Promise<void> {
  if (yes) return;
  const refuse = (message: string): StepwellError => new StepwellError("invalid", "NOT_CONFIRMED", message);
  if (input === false || !io.stdin.isTTY || !io.stderr.isTTY) throw refuse("Nothing was done. Add --yes to go ahead.");
  const lines = createInterface({
    input: io.stdin,
    output: io.stderr,
    prompt: paint(io.stderr, "bold", `${question} [y/N] `),
  });
  try {
    lines.prompt();
    const { value = "" } = await lines[Symbol.asyncIterator]().next();
    if (!/^y(es)?$/i.test(value.trim())) throw refuse("Nothing was done.");
  } finally {
    lines.close();
  }
}
