import { Option } from "commander";
import { budgetFlags, limitFlag, repeated, targetFlags, watchFlags } from "../flags.ts";
import type { CommandSpec } from "./spec.ts";

const triggers = () => import("../commands/triggers.ts");
const schedules = () => import("../commands/schedules.ts");

const fromFlag = (): Option => new Option("--from <time>", "count the next times from then");

export const automationCommands = (): CommandSpec[] => [
  {
    usage: "triggers",
    summary: "List triggers and their deliveries, and try a saved payload",
    examples: ["triggers deliveries new-issue", "triggers try new-issue opened.json --run"],
    subcommands: [
      { usage: "list", summary: "List triggers", options: targetFlags(), load: async () => (await triggers()).list },
      {
        usage: "deliveries <trigger>",
        summary: "Show what became of each delivery, newest first",
        options: [
          new Option("--outcome <outcome>", "only those with this outcome, such as filtered"),
          new Option("--search <text>", "only those with this in their id, dedupeKey, event, run or reason"),
          limitFlag(),
          ...targetFlags(),
        ],
        load: async () => (await triggers()).deliveries,
      },
      {
        usage: "try <trigger> <payload>",
        summary: "Show what a saved JSON payload would do, with no signature",
        options: [
          new Option("--event <name>", "the sender's event name, such as issues"),
          new Option("--header <name=value>", "a header of the delivery; repeatable").argParser(repeated),
          new Option("--run", "also run the agent"),
          new Option("--model <provider/model>", "with --run, replace every model"),
          ...watchFlags(),
        ],
        load: async () => (await triggers()).attempt,
      },
    ],
  },
  {
    usage: "schedules",
    summary: "List, set, pause and run schedules",
    examples: [
      `schedules set digest --cron '30 2 * * *' --time-zone Europe/Berlin --agent digest`,
      "schedules run digest",
    ],
    subcommands: [
      {
        usage: "list",
        summary: "List schedules",
        options: [fromFlag(), ...targetFlags()],
        load: async () => (await schedules()).list,
      },
      {
        usage: "show <id>",
        summary: "Show a schedule and its next five times",
        options: [fromFlag(), ...targetFlags()],
        load: async () => (await schedules()).show,
      },
      {
        usage: "set <id>",
        summary: "Create or replace a schedule",
        options: [
          new Option("--cron <line>", "five fields, or six with the seconds first").makeOptionMandatory(),
          new Option("--agent <id>", "the agent to run").makeOptionMandatory(),
          new Option("--time-zone <zone>", "such as Europe/Berlin; UTC by default"),
          new Option("--var <key=value>", "set a variable, as JSON or else as text; repeatable").argParser(repeated),
          new Option("--goal <text>", "each run's one user message"),
          new Option("--overlap <rule>", "if its last run has not ended; skip by default").choices([
            "skip",
            "queue",
            "allow",
          ]),
          new Option("--catch-up <duration>", "how late a missed time may still fire; 1h by default"),
          ...budgetFlags(),
          ...targetFlags(),
        ],
        load: async () => (await schedules()).set,
      },
      {
        usage: "pause <id>",
        summary: "Pause a schedule",
        options: targetFlags(),
        load: async () => (await schedules()).pause,
      },
      {
        usage: "resume <id>",
        summary: "Let it fire again, from its next time",
        options: targetFlags(),
        load: async () => (await schedules()).resume,
      },
      {
        usage: "run <id>",
        summary: "Start its run now, and follow it",
        options: watchFlags(),
        load: async () => (await schedules()).run,
      },
      {
        usage: "delete <id>",
        summary: "Delete a schedule; its runs go on",
        options: targetFlags(),
        load: async () => (await schedules()).remove,
      },
    ],
  },
];
