import { Option } from "commander";
import { amount, targetFlags } from "../flags.ts";
import type { CommandSpec } from "./spec.ts";

const accounts = () => import("../commands/accounts.ts");

const flow = () => import("../commands/flow.ts");

const orNone = (text: string): number | "none" => (text === "none" ? text : amount(text));

export const accountCommands = (): CommandSpec[] => [
  {
    usage: "queues",
    summary: "Show the queues in which runs wait, with their lengths and oldest runs",
    options: [new Option("--all", "of every tenant"), ...targetFlags()],
    examples: ["queues --all"],
    load: async () => (await flow()).listQueues,
  },
  {
    usage: "provider-keys",
    summary: "List, set and delete a tenant's own keys for model providers",
    examples: ["provider-keys set openai --tenant acme < key.txt"],
    subcommands: [
      {
        usage: "list",
        summary: "List them",
        options: targetFlags(),
        load: async () => (await flow()).listProviderKeys,
      },
      {
        usage: "set <provider>",
        summary: "Store the key that is on stdin",
        options: targetFlags(),
        load: async () => (await flow()).setProviderKey,
      },
      {
        usage: "delete <provider>",
        summary: "Go back to the host's key",
        options: targetFlags(),
        load: async () => (await flow()).deleteProviderKey,
      },
    ],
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
    summary: "List and create tenants, grant them tools, limit them, and add credit",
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
        usage: "limit <id>",
        summary: "Change a tenant's limits; with no flag, show them",
        options: [
          new Option("--concurrent-runs <n>", "runs at work at once, or none").argParser(orNone),
          new Option("--monthly-model-cost-usd <dollars>", "model cost in a month, or none").argParser(orNone),
          ...targetFlags(),
        ],
        load: async () => (await flow()).limitTenant,
      },
      {
        usage: "credit <id> <dollars>",
        summary: "Add credit",
        options: [new Option("--idempotency-key <key>", "a repeat with this key adds nothing"), ...targetFlags()],
        load: async () => (await accounts()).addCredit,
      },
    ],
  },
];
