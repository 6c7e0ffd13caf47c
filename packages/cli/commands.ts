import { Option } from "commander";
import { STATUS_OF, STATUSES } from "../core/record/run.ts";
import {
  amount,
  budgetFlags,
  configFlag,
  jsonValue,
  projectFlags,
  repeated,
  targetFlags,
  watchFlags,
  wholeNumber,
} from "./flags.ts";
import type { Io } from "./terminal.ts";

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

const limit = (): Option => new Option("--limit <n>", "the most to list").argParser(wholeNumber(1)).default(20);

const run = () => import("./commands/run.ts");
const proceed = () => import("./commands/continue.ts");
const runs = () => import("./commands/runs.ts");
const accounts = () => import("./commands/accounts.ts");
const triggers = () => import("./commands/triggers.ts");

const decisionFlags = (): Option[] => [
  new Option("--response <value>", "text or JSON to pass on with the decision"),
  new Option("--by <name>", "who decided"),
  ...watchFlags(),
];

export const commands = (): CommandSpec[] => [
  {
    usage: "init [folder]",
    summary: "Scaffold a project: a config, an agent, a tool, a test and a deployment",
    examples: ["init my-agents"],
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
    options: [new Option("--model <provider/model>", "check as if run with this model"), ...targetFlags().slice(0, 3)],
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
      new Option("--idempotency-key <key>", "a repeat with this key changes nothing"),
      ...watchFlags(),
    ],
    examples: ["resume RUN --max-total-tokens 50000", `resume RUN --call CALL --outcome '{"refunded": 49}'`],
    load: async () => (await proceed()).resume,
  },
  {
    usage: "approve <run> [approval]",
    summary: "Approve what a run is waiting for, and follow it",
    options: decisionFlags(),
    examples: ["approve RUN", "approve RUN apr_4 --by ops"],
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
    usage: "cancel <run>",
    summary: "Cancel a run and its sub-runs",
    options: targetFlags(),
    examples: ["cancel RUN"],
    load: async () => (await runs()).cancel,
  },
  {
    usage: "runs",
    summary: "List runs, newest first",
    options: [
      new Option("--status <status>", "only runs in this state").choices(STATUSES),
      new Option("--stop-reason <reason>", "only runs that stopped for this").choices(Object.keys(STATUS_OF)),
      new Option("--agent <id>", "only this agent's runs"),
      limit(),
      ...targetFlags("ndjson"),
    ],
    examples: ["runs --status suspended"],
    load: async () => (await runs()).list,
  },
  {
    usage: "inspect <run>",
    summary: "Show a run: its state, why it stopped and what it cost",
    options: [new Option("--result", "print the full result as JSON, with the transcript"), ...targetFlags()],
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
  {
    usage: "usage",
    summary: "Show steps, tokens, charges and the balance",
    options: [
      new Option("--by <grouping>", "one row for each").choices(["day", "agent", "run"]).default("day"),
      new Option("--from <day>", "the first day, as YYYY-MM-DD in UTC"),
      new Option("--to <day>", "the last day"),
      ...targetFlags("csv"),
    ],
    examples: ["usage --by agent", "usage --by run --tenant acme --format csv > acme.csv"],
    load: async () => (await accounts()).usage,
  },
  {
    usage: "keys",
    summary: "List, create and revoke API keys",
    examples: ["keys create --tenant acme --read-only --name dashboard"],
    subcommands: [
      { usage: "list", summary: "List keys", options: targetFlags(), load: async () => (await accounts()).listKeys },
      {
        usage: "create",
        summary: "Create a key, and print it this once",
        options: [
          new Option("--name <name>", "what it is for"),
          new Option("--read-only", "it can change nothing"),
          ...targetFlags(),
        ],
        load: async () => (await accounts()).createKey,
      },
      {
        usage: "revoke <id>",
        summary: "Revoke a key",
        options: targetFlags(),
        load: async () => (await accounts()).revokeKey,
      },
    ],
  },
  {
    usage: "tenants",
    summary: "List and create tenants, grant them tools, and add credit",
    examples: [
      "tenants create acme --credit 5",
      "tenants grant acme lookup 'shop__*'",
      "tenants credit acme 20 --idempotency-key invoice-17",
    ],
    subcommands: [
      {
        usage: "list",
        summary: "List tenants",
        options: targetFlags(),
        load: async () => (await accounts()).listTenants,
      },
      {
        usage: "create <id>",
        summary: "Create a tenant, and print its key this once",
        options: [
          new Option("--credit <dollars>", "prepaid credit; without it the tenant is billed afterwards").argParser(
            amount,
          ),
          new Option("--stripe-customer <id>", "whose Stripe meter its steps are sent to"),
          ...targetFlags(),
        ],
        load: async () => (await accounts()).createTenant,
      },
      {
        usage: "grant <id> [tools...]",
        summary: "Let the manifests that a tenant sends use these tools or connections; with none, show its grants",
        options: targetFlags(),
        load: async () => (await accounts()).grant,
      },
      {
        usage: "revoke <id> <tools...>",
        summary: "Take grants back",
        options: targetFlags(),
        load: async () => (await accounts()).revoke,
      },
      {
        usage: "credit <id> <dollars>",
        summary: "Add credit",
        options: [new Option("--idempotency-key <key>", "a repeat with this key adds nothing"), ...targetFlags()],
        load: async () => (await accounts()).addCredit,
      },
    ],
  },
  {
    usage: "triggers",
    summary: "List triggers and their deliveries, and try a saved payload",
    examples: ["triggers deliveries new-issue", "triggers try new-issue opened.json --run"],
    subcommands: [
      { usage: "list", summary: "List triggers", options: targetFlags(), load: async () => (await triggers()).list },
      {
        usage: "deliveries <trigger>",
        summary: "Show what became of each delivery, newest first",
        options: [limit(), ...targetFlags()],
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
  {
    usage: "deploy",
    summary: "Deploy the project to AWS",
    options: [
      new Option("--stage <name>", "the deployment's name").default("production"),
      new Option("--secret <name...>", "variables that only your module reads"),
      configFlag(),
    ],
    examples: ["deploy", "deploy --stage staging --secret GITHUB_TOKEN"],
    load: async () => (await import("./commands/deploy.ts")).deploy,
  },
];
