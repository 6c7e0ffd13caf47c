import { Command, CommanderError, InvalidArgumentError } from "commander";
import { type ErrorKind, StepwellError } from "../core/values/errors.ts";
import { commands } from "./commands.ts";
import { EXIT } from "./flags.ts";
import type { CommandSpec } from "./specs/spec.ts";
import { type Io, inert, note, paint, printJson } from "./terminal.ts";
import { ownPackage } from "./version.ts";

const BAD_INPUT: ErrorKind[] = ["invalid", "too_large", "not_found", "conflict", "unauthorized", "forbidden"];

const FOOTER = `
Model text goes to stdout and progress to stderr.
Exit codes: 0 completed, 1 failed or cancelled, 2 bad input, 3 suspended.

Examples:
  stepwell init my-agents
  stepwell run hello.agent.yaml --stream
  stepwell run --help`;

function report(io: Io, error: unknown, format: unknown): number {
  // Commander has printed its own errors, but not those that an action threw.
  if (error instanceof InvalidArgumentError) note(io, `error: ${error.message}`);
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.completed : EXIT.badInput;
  if (!(error instanceof StepwellError)) {
    note(io, (error as Error)?.stack ?? String(error), "red");
    return EXIT.failed;
  }
  const { code, message, details } = error;
  if (format === "json") printJson(io, { error: { code, message, details } });
  io.stderr.write(`${paint(io.stderr, "red", `error ${inert(code)}`)}\n${inert(message)}\n`);
  return BAD_INPUT.includes(error.kind) ? EXIT.badInput : EXIT.failed;
}

export async function runCommand(argv: string[], io: Io): Promise<number> {
  let exitCode: unknown;
  let format: unknown;

  function add(parent: Command, spec: CommandSpec, isDefault = false): void {
    const { usage, summary, options = [], examples, load, subcommands = [] } = spec;
    const command = parent.command(usage, { isDefault }).description(summary);
    for (const option of options) command.addOption(option);
    if (examples)
      command.addHelpText("after", `\nExamples:\n${examples.map((line) => `  stepwell ${line}`).join("\n")}`);
    for (const [at, subcommand] of subcommands.entries()) add(command, subcommand, at === 0);
    if (!load) return;
    command.action(async () => {
      format = command.opts().format;
      exitCode = await (await load())(io, command.opts() as never, ...(command.processedArgs as never[]));
    });
  }

  const program = new Command("stepwell")
    .description("A serverless execution back end for AI agents")
    .version(ownPackage.version)
    .addHelpText("after", FOOTER)
    .configureOutput({ writeOut: (text) => io.stdout.write(text), writeErr: (text) => io.stderr.write(text) })
    .showHelpAfterError("(add --help to see what this command takes)")
    .exitOverride();
  for (const spec of commands()) add(program, spec);
  try {
    await program.parseAsync(argv, { from: "user" });
    return typeof exitCode === "number" ? exitCode : EXIT.completed;
  } catch (error) {
    return report(io, error, format);
  }
}
