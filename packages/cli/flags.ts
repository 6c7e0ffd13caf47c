import { InvalidArgumentError, Option } from "commander";
import type { Json } from "../core/values/json.ts";
import { parseValue } from "../core/values/json.ts";
import { parseJson } from "../core/values/whole.ts";

export const EXIT = { completed: 0, failed: 1, badInput: 2, suspended: 3 } as const;

export interface ProjectFlags {
  config?: string;
  stage?: string;
  store?: string;
}

/** Which engine a command talks to. */
export interface TargetFlags extends ProjectFlags {
  url?: string;
  tenant?: string;
  format?: string;
}

export interface WatchFlags extends TargetFlags {
  stream?: boolean;
  showReasoning?: boolean;
  detach?: boolean;
  input?: boolean;
}

export interface BudgetFlags {
  maxTotalTokens?: number;
  maxCostUsd?: number;
}

export const DEFAULT_STORE = ".stepwell";

export const wholeNumber =
  (least: number, most = Number.MAX_SAFE_INTEGER) =>
  (text: string): number => {
    const value = /^\d+$/.test(text) ? Number(text) : Number.NaN;
    if (value >= least && value <= most) return value;
    const range = most === Number.MAX_SAFE_INTEGER ? `of at least ${least}` : `from ${least} to ${most}`;
    throw new InvalidArgumentError(`Write a whole number ${range}, in digits only.`);
  };

export function amount(text: string): number {
  if (/^\d*(\.\d{1,6})?$/.test(text) && text) return Number(text);
  throw new InvalidArgumentError("Write dollars as a plain number with up to six decimals, such as 2.50.");
}

export function jsonValue(text: string): Json {
  try {
    return parseJson(text) as Json;
  } catch {
    throw new InvalidArgumentError(`Write JSON, such as '{"paid": true}'.`);
  }
}

export const repeated = (text: string, earlier: string[] = []): string[] => [...earlier, text];

export const configFlag = (): Option => new Option("--config <file>", "the config (default: stepwell.config.yaml)");

export const projectFlags = (): Option[] => [
  configFlag(),
  new Option("--stage <name>", "use this stage's config and .env file").env("STEPWELL_STAGE"),
  new Option("--store <dir>", `where runs are kept (default: ${DEFAULT_STORE})`),
];

export const formatFlag = (...more: string[]): Option =>
  new Option("--format <format>", "how to print").choices(["pretty", "json", ...more]).default("pretty");

export const targetFlags = (...formats: string[]): Option[] => [
  formatFlag(...formats),
  ...projectFlags(),
  new Option("--url <url>", "use a server, with the key in STEPWELL_API_KEY"),
  new Option("--tenant <id>", "act as this tenant (locally, or with the admin key)"),
];

export const watchFlags = (): Option[] => [
  new Option("--stream", "print the model's text as it comes"),
  new Option("--show-reasoning", "print the model's reasoning, on stderr"),
  new Option("--no-input", "never ask for an approval on the terminal"),
  new Option("--detach", "with --url, print the run's id and do not wait"),
  ...targetFlags("ndjson"),
];

export const budgetFlags = (): Option[] => [
  new Option("--max-total-tokens <n>", "suspend once the run has used this many tokens").argParser(wholeNumber(1)),
  new Option("--max-cost-usd <dollars>", "suspend once its models have cost this much").argParser(amount),
];

export const budgetOf = ({ maxTotalTokens, maxCostUsd }: BudgetFlags): BudgetFlags | undefined =>
  maxTotalTokens === undefined && maxCostUsd === undefined
    ? undefined
    : { ...(maxTotalTokens !== undefined && { maxTotalTokens }), ...(maxCostUsd !== undefined && { maxCostUsd }) };

export const limitFlag = (): Option =>
  new Option("--limit <n>", "the most to list").argParser(wholeNumber(1)).default(20);

export function textOrJson(text: string | undefined): Json | undefined {
  const parsed = text === undefined ? undefined : parseValue(text);
  return parsed === undefined ? text : parsed;
}
