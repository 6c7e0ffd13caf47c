import * as z from "zod";
import type { Issue } from "../values/errors.ts";
import { expressionProblem, hyphenProblem, parseExpression } from "../values/expression.ts";
import { rootOf } from "../values/paths.ts";
import { msOf } from "../values/time.ts";
import { count, duration } from "./fields.ts";
import { suggest } from "./parse.ts";

/** Each place is an item, and whoever takes one reads those that are taken. */
export const MAX_PLACES = 1000;
export const MAX_PRIORITY = 100;

const key = z.string().min(1).optional().describe("An expression on the run's variables. Each value has its own limit");
const period = duration.refine((value) => msOf(value) !== 0, "Write a time longer than zero, such as 30s");

export const places = count.max(MAX_PLACES);

export const flowSchema = z.strictObject({
  concurrency: z
    .strictObject({
      key,
      limit: places,
      whenFull: z.enum(["queue", "cancel", "skip"]).optional().describe("Wait, cancel the oldest, or skip the new run"),
      releaseWhileWaiting: z.boolean().optional().describe("A suspended run gives up its place"),
    })
    .optional(),
  throttle: z.strictObject({ key, limit: count, per: period }).optional(),
  debounce: z.strictObject({ key, period, maxWait: period.optional() }).optional(),
  priority: z
    .union([z.int().min(-MAX_PRIORITY).max(MAX_PRIORITY), z.string().min(1)], {
      error: `Write a whole number from -${MAX_PRIORITY} to ${MAX_PRIORITY}, or an expression`,
    })
    .optional()
    .describe("Higher goes first"),
});

export const providerLimits = z.strictObject({
  concurrency: places.optional(),
  requestsPerMinute: count.optional(),
  tokensPerMinute: count.optional(),
});

export type Flow = z.infer<typeof flowSchema>;
export type ProviderLimits = z.infer<typeof providerLimits>;

export const QUEUE_KINDS = [
  "session",
  "schedule",
  "debounce",
  "concurrency",
  "throttle",
  "tenant",
  "provider",
  "recovery",
] as const;
export type QueueKind = (typeof QUEUE_KINDS)[number];

export type Rate = { perMs: number; requests?: number; tokens?: number };

/** What an operator knows a queue by. */
export type QueueLabel = { agent?: string; key?: string; schedule?: string; provider?: string; model?: string };

/** A queue lets a waiter on once it has a free place, if it has `places`, and room in its `rate`, if it has one. */
export type Queue = {
  /** Its kind, a slash, and more. */
  name: string;
  label?: QueueLabel;
  places?: number;
  rate?: Rate;
  whenFull?: "cancel" | "skip";
};

export const kindOfQueue = (name: string): QueueKind => name.slice(0, name.indexOf("/")) as QueueKind;

/** A manifest's flow, with its keys worked out for one run. */
export type RunFlow = {
  priority?: number;
  debounce?: { name: string; periodMs: number; maxWaitMs?: number };
  concurrency?: Queue & { releaseWhileWaiting?: boolean };
  throttle?: Queue;
  /** The queues in which a sub-run's ancestors have their places. */
  inherited?: string[];
};

/** `variables` are those that the manifest declares. No step has run when a flow's expressions are worked out. */
export function flowIssues(flow: Flow = {}, variables: string[], base: Issue["path"]): Issue[] {
  const { concurrency, throttle, debounce, priority } = flow;
  const sources: [Issue["path"], unknown][] = [
    [["concurrency", "key"], concurrency?.key],
    [["throttle", "key"], throttle?.key],
    [["debounce", "key"], debounce?.key],
    [["priority"], priority],
  ];
  const isDeclared = (name: string): boolean => variables.some((one) => one.toLowerCase() === name.toLowerCase());
  const problemWith = (source: string): string | undefined => {
    const problem = expressionProblem(source) ?? hyphenProblem(source, isDeclared);
    const stray = problem ? undefined : parseExpression(source).reads.find((path) => !isDeclared(rootOf(path)));
    return stray ? `The manifest declares no variable "${stray[0]}". ${suggest(rootOf(stray), variables)}` : problem;
  };
  return sources.flatMap(([path, source]) => {
    const message = typeof source === "string" && problemWith(source);
    return message ? { path: [...base, "flow", ...path], message } : [];
  });
}
