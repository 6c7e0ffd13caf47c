import type { Variable } from "../../core/schema/manifest.ts";
import type { Overrides } from "../../core/schema/request.ts";
import { type Expression, parseExpression } from "../../core/values/expression.ts";
import { asText, canonical, type Json, own } from "../../core/values/json.ts";
import { type Lookup, lookupIn, parsePath } from "../../core/values/paths.ts";
import { numberOrDigits } from "../../core/values/whole.ts";
import type { TriggerConfig } from "../host/config.ts";
import type { Host } from "../host/host.ts";

/** What a trigger's expressions can read. */
export type Payload = { body: Json; headers: Record<string, string>; event?: string };

export type Match =
  | { outcome: "filtered"; reason: string }
  | { outcome: "failed"; reason: string }
  | { outcome: "matched"; variables: Overrides; dedupeKey?: string };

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

/** Only the config's expressions are evaluated. Whatever the payload holds is data. */
export function matchTrigger(host: Host, trigger: TriggerConfig, payload: Payload): Match {
  const { source, when = "", dedupeKey } = trigger;
  const lookup = lookupIn(payload);
  if (!parse(when).evaluate(lookup)) return { outcome: "filtered", reason: `The condition is false: ${when}` };
  if (source === "github" && payload.event === "ping" && !/["']ping["']/.test(when))
    return { outcome: "filtered", reason: "GitHub is checking the URL." };
  if (source === "slack" && lookup(["body", "ssl_check"], true))
    return { outcome: "filtered", reason: "Slack is checking the URL." };

  const declared = own(host.agents, trigger.agent)?.variables ?? [];
  const variables: Overrides = [];
  for (const [key, expression] of Object.entries(trigger.variables ?? {})) {
    const value = evaluate(expression, lookup);
    const variable = declared.find((one) => one.key === key);
    if (value !== undefined) variables.push({ key, value: asType(value, variable?.type) });
    else if (variable?.requiresOverride)
      return { outcome: "failed", reason: `The payload has no ${expression}, which the variable "${key}" requires.` };
  }
  return { outcome: "matched", variables, dedupeKey: dedupeKey && keyOf(dedupeKey, lookup) };
}
