import type { Option } from "commander";
import type { Io } from "../terminal.ts";

/** Takes the command's flags and then its arguments, and may give an exit code. */
type Action = (io: Io, flags: never, ...words: never[]) => Promise<unknown>;

export interface CommandSpec {
  usage: string;
  summary: string;
  options?: Option[];
  examples?: string[];
  /** Each command's code is loaded only when it runs. */
  load?: () => Promise<Action>;
  /** The first runs when none is named. */
  subcommands?: CommandSpec[];
}
