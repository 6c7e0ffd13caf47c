import { InvalidArgumentError, Option } from "commander";
import { STATUS_OF, STATUSES } from "../../core/record/run.ts";
import { repeated, targetFlags, watchFlags } from "../flags.ts";
import type { CommandSpec } from "./spec.ts";

const bulk = () => import("../commands/bulk.ts");

/** Left to itself, a flag that is given twice keeps its last value. */
function single(option: Option): Option {
  const parse = option.parseArg;
  return option.argParser((text, earlier) => {
    if (earlier !== undefined) throw new InvalidArgumentError("The flag is given twice, and a filter takes one value.");
    return parse ? parse(text, earlier) : text;
  });
}

export const filterFlags = (): Option[] => [
  single(new Option("--status <status>", "only runs in this state").choices(STATUSES)),
  single(new Option("--stop-reason <reason>", "only runs that stopped for this").choices(Object.keys(STATUS_OF))),
  single(new Option("--agent <id>", "only this agent's runs")),
  new Option("--metadata <key=value>", "only runs with this in their metadata; repeatable").argParser(repeated),
  single(new Option("--from <time>", "only runs created at or after this time")),
  single(new Option("--to <time>", "only runs created before this time")),
];

const ACTIONS = {
  resume: "Resume each run from its failed task",
  fork: "Take each failed run over on its agent as it is now deployed",
  cancel: "Cancel each run",
  delete: "Delete each finished run",
} as const;

export const repairCommands = (): CommandSpec[] => [
  {
    usage: "fork <run> [agent]",
    summary: "Take a failed run over on a fixed agent, keeping its work, or run a stopped one again from a step",
    options: [
      new Option("--from <step>", "run again from this step"),
      new Option("--var <key=value>", "replace a variable, read as its declared type; repeatable").argParser(repeated),
      new Option("--dry-run", "only say what would be kept and repeated"),
      new Option("--yes", "repeat irreversible calls without asking"),
      new Option("--idempotency-key <key>", "a repeat with this key gives the first fork"),
      ...watchFlags(),
    ],
    examples: ["fork RUN", "fork RUN fixed.agent.yaml", "fork RUN --from draft --var tone=formal"],
    load: async () => (await import("../commands/fork.ts")).fork,
  },
  {
    usage: "bulk",
    summary: "Resume, fork, cancel or delete all the runs that match a filter",
    examples: ["bulk fork --status failed --agent orders --dry-run", "bulk cancel --metadata customer=C-17 --yes"],
    subcommands: [
      {
        usage: "show <id>",
        summary: "Show a bulk action's progress and its failures",
        options: targetFlags(),
        load: async () => (await bulk()).show,
      },
      ...Object.entries(ACTIONS).map(([action, summary]) => ({
        usage: action,
        summary,
        options: [
          ...filterFlags(),
          new Option("--dry-run", "only count the runs"),
          new Option("--yes", "do not ask first"),
          new Option("--detach", "with --url, print the action's id and do not wait"),
          ...targetFlags(),
        ],
        load: async () => (await bulk()).start(action as keyof typeof ACTIONS),
      })),
      {
        usage: "stop <id>",
        summary: "Have a bulk action leave the rest of its runs alone",
        options: targetFlags(),
        load: async () => (await bulk()).stop,
      },
    ],
  },
  {
    usage: "token <run>",
    summary: "Print a token for one run, which a browser may hold",
    options: [
      new Option("--allow <what>", "read, approve, signal or cancel; repeatable; read by default").argParser(repeated),
      new Option("--ttl <duration>", "how long it lasts; 1h by default"),
      ...targetFlags(),
    ],
    examples: ["token RUN --allow read --allow approve --ttl 15m"],
    load: async () => (await import("../commands/runs.ts")).token,
  },
];
