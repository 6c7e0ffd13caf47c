import { Option } from "commander";
import { configFlag } from "../flags.ts";
import type { CommandSpec } from "./spec.ts";

const deploying = () => import("../commands/deploy.ts");

const stageFlag = (): Option =>
  new Option("--stage <name>", "the deployment's name (default: production)").env("STEPWELL_STAGE");

export const deployCommands = (): CommandSpec[] => [
  {
    usage: "deploy",
    summary: "Deploy the project to AWS, and check that it works",
    options: [
      stageFlag(),
      new Option("--secret <name...>", "store these variables, in place of what is stored"),
      new Option("--dry-run", "show what would change, and change nothing"),
      new Option("--no-check", "leave out the checks before and after"),
      configFlag(),
    ],
    examples: ["deploy", "deploy --stage staging --secret GITHUB_TOKEN", "deploy --dry-run"],
    load: async () => (await deploying()).deploy,
  },
  {
    usage: "remove",
    summary: "Remove a stage from AWS, with its runs and secrets. Production's are kept",
    options: [new Option("--stage <name>", "the deployment to remove").makeOptionMandatory(), configFlag()],
    examples: ["remove --stage staging"],
    load: async () => (await deploying()).remove,
  },
  {
    usage: "doctor",
    summary: "Check the project, its secrets and the AWS account, or a deployment from end to end",
    options: [
      stageFlag(),
      new Option("--url <url>", "check this server, with the key in STEPWELL_API_KEY"),
      configFlag(),
    ],
    examples: ["doctor --stage staging", "doctor --url https://agents.example.com"],
    load: async () => (await deploying()).doctor,
  },
];
