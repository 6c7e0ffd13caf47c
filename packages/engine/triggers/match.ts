import { z } from "zod";
import { json, jsonObject } from "../../core/schema/fields.ts";
import type { Variable } from "../../core/schema/manifest.ts";
import type { Overrides } from "../../core/schema/request.ts";
import { overrides } from "../../core/schema/request.ts";
import type { TriggerConfig, TriggerRoute } from "../../core/schema/trigger.ts";
import { routesOf } from "../../core/schema/trigger.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { type Expression, parseExpression } from "../../core/values/expression.ts";
import { asText, canonical, type Json, own } from "../../core/values/json.ts";
import { type Lookup, lookupIn, parsePath } from "../../core/values/paths.ts";
import { numberOrDigits } from "../../core/values/whole.ts";
import type { Host } from "../host/host.ts";
import { maybe } from "../host/shapes.ts";
import { partsOf, valuesIn } from "./unmet.ts";

/** What a trigger's expressions can read. */
export type Payload = { body: Json; headers: Record<string, string>; event?: string };

/** What a route's expressions came to. */
export const matched = z.object({
  agent: maybe,
  variables: overrides.optional(),
  metadata: jsonObject.optional(),
  goal: maybe,
  session: z.object({ appName: z.string(), userId: z.string(), sessionId: z.string() }).optional(),
  signal: z.object({ name: z.string(), key: maybe, data: json.optional() }).optional(),
  decide: z
    .object({
      runId: z.string(),
      approvalId: z.string(),
      approved: z.boolean(),
      decidedBy: maybe,
      response: json.optional(),
    })
    .optional(),
  tenant: maybe,
  dedupeKey: maybe,
});

export type Matched = z.infer<typeof matched>;

export type Match =
  { outcome: "filtered"; reason: string } | { outcome: "failed"; reason: string } | ({ outcome: "matched" } & Matched);

const ONE_PLACEHOLDER = /^\s*\{\{([^{}]+)\}\}\s*$/;
const HEADER_NAME = /(?<![\w.])headers\[\s*(["']).*?\1/g;

/** Headers arrive in lower case, however their sender's documentation spells them. */
const parse = (source: string): Expression =>
  parseExpression(source.replace(HEADER_NAME, (name) => name.toLowerCase()));

/** Undefined when the value is missing, or was made from something missing, as "Issue: undefined" would be. */
function evaluate(source: string, lookup: Lookup): Json | undefined {
  // As an operand, the text "007" would be read as a number.
  const path = ONE_PLACEHOLDER.exec(source)?.[1];
  if (path) return lookup(parsePath(path), false) ?? undefined;
  const expression = parse(source);
  const value = expression.evaluate(lookup) ?? null;
  // A fallback such as `a || b` treats null and a missing value alike. Joining and arithmetic tell them apart.
  const withNulls = expression.evaluate((...at) => lookup(...at) ?? null) ?? null;
  return value === null || Number.isNaN(value) || canonical(value) !== canonical(withNulls) ? undefined : value;
}

/** A key with a part missing would be the same for unrelated deliveries, so the sender's ids alone decide then. */
function keyOf(source: string, lookup: Lookup): string | undefined {
  let gap = false;
  const key = asText(
    evaluate(source, (path, exact) => {
      const value = lookup(path, exact) ?? undefined;
      gap ||= !exact && value === undefined;
      return value;
    }),
  );
  // What is read through brackets does not pass through the lookup, and shows only in the text.
  gap ||= source.includes("[") && /undefined|null/.test(key);
  return gap || !key || !parse(source).reads.length ? undefined : key;
}

/** A sender cannot be asked for another type, and every field of a form is text. */
function asType(value: Json, type: Variable["type"] | undefined): Json {
  if (type === "string") return asText(value);
  if (typeof value !== "string") return value;
  if (type === "number" && /^-?\d+(\.\d+)?$/.test(value)) return numberOrDigits(value);
  return type === "boolean" && /^(true|false)$/.test(value) ? value === "true" : value;
}

const unfit = (message: string): StepwellError => new StepwellError("invalid", "PAYLOAD_INVALID", message);

function variablesFor(
  { agents }: Host,
  { agent = "", variables: sources = {} }: TriggerRoute,
  lookup: Lookup,
): Overrides {
  const declared = own(agents, agent)?.variables ?? [];
  return Object.entries(sources).flatMap(([key, expression]) => {
    const value = evaluate(expression, lookup);
    const variable = declared.find((one) => one.key === key);
    if (value === undefined && variable?.requiresOverride)
      throw unfit(`The payload has no ${expression}, which the variable "${key}" requires.`);
    return value === undefined ? [] : { key, value: asType(value, variable?.type) };
  });
}

function fillIn(host: Host, route: TriggerRoute, lookup: Lookup): Matched {
  const { agent, goal, session, signal, decide, tenantFrom, dedupeKey } = route;
  const optional = (source: string | undefined): Json | undefined => source && evaluate(source, lookup);
  const required = (source: string, field: string): Json => {
    const value = evaluate(source, lookup) ?? "";
    if (value === "") throw unfit(`The payload has no ${source}, which ${field} needs.`);
    return value;
  };
  const id = (source: string, field: string): string => {
    const value = required(source, field);
    if (typeof value === "object") throw unfit(`${source} is an object or a list, and ${field} needs an id.`);
    return String(value);
  };
  // Any text would be true, and approve.
  const truth = (source: string): boolean => {
    const value = asType(required(source, "decide.approved"), "boolean");
    if (typeof value !== "boolean")
      throw unfit(`${source} is neither true nor false. Write decide.approved as a comparison.`);
    return value;
  };
  const metadata = Object.entries(route.metadata ?? {}).map(([key, source]) => [key, optional(source)] as const);
  return {
    agent,
    variables: agent === undefined ? undefined : variablesFor(host, route, lookup),
    metadata: route.metadata && Object.fromEntries(metadata.filter(([, value]) => value !== undefined)),
    goal: goal && asText(required(goal, "goal")),
    session: session && {
      appName: id(session.appName, "session.appName"),
      userId: id(session.userId, "session.userId"),
      sessionId: id(session.sessionId, "session.sessionId"),
    },
    signal: signal && {
      name: signal.name,
      key: signal.key && id(signal.key, "signal.key"),
      data: optional(signal.data),
    },
    decide: decide && {
      runId: id(decide.runId, "decide.runId"),
      approvalId: id(decide.approvalId, "decide.approvalId"),
      approved: truth(decide.approved),
      decidedBy: asText(optional(decide.decidedBy)).slice(0, 200) || undefined,
      response: optional(decide.response),
    },
    tenant: tenantFrom && id(tenantFrom, "tenantFrom"),
    dedupeKey: dedupeKey && keyOf(dedupeKey, lookup),
  };
}

/** What the first `dedupeKey` of a trigger comes to, so that even a delivery which is filtered out can be found by it. */
export function dedupeKeyOf(trigger: TriggerConfig, payload: Payload): string | undefined {
  const source = [trigger, ...routesOf(trigger)].find(({ dedupeKey }) => dedupeKey)?.dedupeKey;
  try {
    return source && keyOf(source, lookupIn(payload))?.slice(0, 200).toWellFormed();
  } catch {
    // A route that needs the key reports this.
    return undefined;
  }
}

function whyFalse(condition: string, lookup: Lookup): string {
  const parts = partsOf(condition);
  const part = parts.find((one) => !parse(one).evaluate(lookup)) ?? condition;
  const values = valuesIn(part, lookup).join(" and ");
  return `${parts.length > 1 ? "This part of the" : "The"} condition is false: ${part}${values && `, since ${values}`}`;
}

/** One match for each route. Only the config's expressions are evaluated: whatever the payload holds is data. */
export function matchTrigger(host: Host, trigger: TriggerConfig, payload: Payload): Match[] {
  const { source } = trigger;
  const lookup = lookupIn(payload);
  return routesOf(trigger).map((route): Match => {
    const conditions = [...new Set([trigger.when ?? "", route.when ?? ""])];
    const unmet = conditions.find((when) => !parse(when).evaluate(lookup));
    if (unmet !== undefined) return { outcome: "filtered", reason: whyFalse(unmet, lookup) };
    if (source === "github" && payload.event === "ping" && !/["']ping["']/.test(conditions.join()))
      return { outcome: "filtered", reason: "GitHub is checking the URL." };
    if (source === "slack" && lookup(["body", "ssl_check"], true))
      return { outcome: "filtered", reason: "Slack is checking the URL." };
    try {
      return { outcome: "matched", ...fillIn(host, route, lookup) };
    } catch (error) {
      if (!(error instanceof StepwellError)) throw error;
      return { outcome: "failed", reason: error.message };
    }
  });
}
