import { Option } from "commander";
import {
  budgetFlags,
  formatFlag,
  jsonValue,
  limitFlag,
  projectFlags,
  repeated,
  targetFlags,
  watchFlags,
  wholeNumber,
} from "./flags.ts";
import { accountCommands } from "./specs/accounts.ts";
import { automationCommands } from "./specs/automation.ts";
import { deployCommands } from "./specs/deploying.ts";
import { filterFlags, repairCommands } from "./specs/repair.ts";
import type { CommandSpec } from "./specs/spec.ts";

const run = () => import("./commands/run.ts");
const proceed = () => import("./commands/continue.ts");
const runs = () => import("./commands/runs.ts");

const decisionFlags = (): Option[] => [
  new Option("--response <value>", "text or JSON to pass on with the decision"),
  new Option("--by <name>", "who decided"),
  ...watchFlags(),
];

export const commands = (): CommandSpec[] => [
  {
    usage: "init [folder]",
    summary: "Scaffold a project: a config, an agent, a tool, a test and a deployment",
    options: [
      new Option("--template <name>", "the kind of agent to begin with")
        .choices(["manifest", "function", "webhook", "chat"])
        .default("manifest"),
    ],
    examples: ["init my-agents", "init billing --template webhook"],
    load: async () => (await import("./commands/init.ts")).init,
  },
  {
    usage: "run <agent>",
    summary: "Run an agent manifest, a run manifest, or an agent by its id",
    options: [
      new Option("--var <key=value>", "set a variable, read as its declared type; repeatable").argParser(repeated),
      new Option("--variables <file>", "a YAML or JSON list of { key, value }"),
      new Option("--goal <text>", "the run's one user message"),
      new Option("--model <provider/model>", "replace every model; `echo` works offline"),
      ...budgetFlags(),
      new Option("--run-id <id>", "choose the run's id"),
      ...watchFlags(),
    ],
    examples: [
      "run hello.agent.yaml --var topic=tides --stream",
      "run hello.agent.yaml --model echo --format json",
      'run support --goal "Where is ORD-1001?" --url http://127.0.0.1:4100',
    ],
    load: async () => (await run()).run,
  },
  {
    usage: "serve",
    summary: "Serve the HTTP API and the console, reloading agents as their files change",
    options: [
      new Option("--port <n>", "0 picks a free one").argParser(wholeNumber(0, 65_535)).default(4100),
      new Option("--host <host>", "the address to listen on").default("127.0.0.1"),
      ...projectFlags(),
    ],
    examples: ["serve", "serve --port 0 --store /var/lib/stepwell"],
    load: async () => (await import("./commands/serve.ts")).serve,
  },
  {
    usage: "validate [files...]",
    summary: "Check manifests, or the whole project, without running anything",
    options: [
      new Option("--model <provider/model>", "check as if run with this model"),
      formatFlag(),
      ...projectFlags(),
    ],
    examples: ["validate", "validate hello.agent.yaml"],
    load: async () => (await import("./commands/validate.ts")).validate,
  },
  {
    usage: "resume <run>",
    summary: "Continue a suspended or interrupted run, or a failed one from its failed task",
    options: [
      ...budgetFlags(),
      new Option("--call <id>", "the call with an unknown outcome that this answers"),
      new Option("--outcome <json>", "what that call returned").argParser((text) => ({
        output: jsonValue(text),
      })),
      new Option("--outcome-error <text>", "how that call failed").conflicts("outcome"),
      new Option("--retry", "let that call run again").conflicts(["outcome", "outcomeError"]),
      new Option("--by <name>", "who settled that call"),
      new Option("--if-attempt <n>", "refuse if the run has been resumed since this attempt").argParser(Number),
      new Option("--idempotency-key <key>", "a repeat with this key changes nothing"),
      ...watchFlags(),
    ],
    examples: ["resume RUN --max-total-tokens 50000", `resume RUN --call CALL --outcome '{"refunded": 49}'`],
    load: async () => (await proceed()).resume,
  },
  {
    usage: "approve <run> [approval]",
    summary: "Approve what a run is waiting for, and follow it",
    options: [
      new Option("--arguments <json>", "corrected arguments for the call").argParser(jsonValue),
      ...decisionFlags(),
    ],
    examples: ["approve RUN", "approve RUN apr_4 --by ops", `approve RUN --arguments '{"amount": 40}'`],
    load: async () => (await proceed()).approve,
  },
  {
    usage: "deny <run> [approval]",
    summary: "Refuse what a run is waiting for, and follow it",
    options: decisionFlags(),
    examples: ['deny RUN --response "Outside the return window"'],
    load: async () => (await proceed()).deny,
  },
  {
    usage: "signal <name>",
    summary: "Send a signal to the runs that wait for its key, or to one run",
    options: [
      new Option("--key <key>", "what it is about, such as an order's id"),
      new Option("--run <run>", "send it to this run alone, and follow that").conflicts("key"),
      new Option("--data <value>", "text or JSON to send with it"),
      new Option("--idempotency-key <key>", "a repeat with this key sends nothing"),
      ...watchFlags(),
    ],
    examples: [`signal invoice.paid --key ORD-1001 --data '{"amount": 49}'`, "signal invoice.paid --run RUN"],
    load: async () => (await proceed()).signal,
  },
  {
    usage: "cancel <run>",
    summary: "Cancel a run and its sub-runs",
    options: targetFlags(),
    examples: ["cancel RUN"],
    load: async () => (await runs()).cancel,
  },
  {
    usage: "runs",
    summary: "List runs, newest first",
    options: [...filterFlags(), limitFlag(), ...targetFlags("ndjson")],
    examples: ["runs --status suspended", "runs --metadata order=ORD-1001", "runs --status failed --from 2030-01-31"],
    load: async () => (await runs()).list,
  },
  {
    usage: "inspect <run>",
    summary: "Show a run: its state, its steps, why it stopped and what it cost",
    options: [
      new Option("--result", "print the full result as JSON, with the transcript"),
      new Option("--input", "print what it was started with, as JSON").conflicts("result"),
      ...targetFlags(),
    ],
    examples: ["inspect RUN", "inspect RUN --result"],
    load: async () => (await runs()).inspect,
  },
  {
    usage: "events <run>",
    summary: "Print a run's events",
    options: [
      new Option("--after <cursor>", "start after attempt:sequence"),
      new Option("--follow", "go on until the run stops"),
      ...targetFlags("ndjson"),
    ],
    examples: ["events RUN --after 1:20 --format ndjson"],
    load: async () => (await runs()).events,
  },
  {
    usage: "delete <run>",
    summary: "Delete a finished run and its sub-runs; its charges stay",
    options: targetFlags(),
    examples: ["delete RUN"],
    load: async () => (await runs()).remove,
  },
  ...repairCommands(),
  ...accountCommands(),
  ...automationCommands(),
  {
    usage: "worker",
    summary: "Execute one invocation from stdin, writing one JSON message a line",
    options: [
      new Option("--allow-request-configuration", "let the request bring its own configuration"),
      new Option("--env <name>", "a variable that such a configuration may read; repeatable").argParser(repeated),
      ...projectFlags(),
    ],
    examples: ["worker < invocation.json"],
    load: async () => (await import("./commands/worker.ts")).worker,
  },
  ...deployCommands(),
];
