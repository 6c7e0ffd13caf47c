import { isObject, type Json, parseValue } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";

/** `text` says that the loop's output is its results joined as text, rather than a list. */
export type Source = { items: Json[]; text: boolean };

/** Stops just past the most items that a loop can take, which is enough for the loop to fail. */
function split(text: string, delimiter: string): string[] {
  const items: string[] = [];
  for (let from = 0; from < text.length && items.length <= LIMITS.iterationsPerRun; ) {
    const found = text.indexOf(delimiter, from);
    const to = found < 0 ? text.length : found;
    const item = text.slice(from, to).trim();
    if (item) items.push(item);
    from = to + delimiter.length;
  }
  return items;
}

/** A fence, a bracket alone on its line, or the start of a list of texts or objects. */
function looksLikeJson(text: string): boolean {
  const lines = split(text, "\n");
  const isCutOff = lines.length === 1 && /^\[ ?["{]/.test(lines[0] ?? "");
  return isCutOff || lines.some((line) => line.startsWith("```") || line === "[" || line === "{");
}

/** Models often put a sentence before or after the one fence that holds their answer. */
function fencedIn(text: string): Json | undefined {
  const [, inside, , more] = text.split("```", 4);
  return inside === undefined || more !== undefined ? undefined : parseValue(inside.replace(/^json/i, ""));
}

/** The items that a value holds, or else what is wrong with it. */
export function readSource(value: Json | undefined, delimiter = "\n"): Source | string {
  let parsed = typeof value === "string" ? parseValue(value) : value;
  if (typeof value === "string" && parsed === undefined && delimiter === "\n") {
    parsed = fencedIn(value);
    if (parsed === undefined && looksLikeJson(value))
      return `is text with a fence or with JSON that does not parse, so its lines are no items: ${value.slice(0, 200)}`;
  }
  const list = isObject(parsed) ? Object.values(parsed).find(Array.isArray) : parsed;
  if (Array.isArray(list)) return { items: list, text: false };
  if (isObject(parsed)) return `holds no list: ${JSON.stringify(parsed).slice(0, 200)}`;
  if (typeof value === "string") return { items: split(value, delimiter), text: true };
  return value === undefined || value === null ? "has no value" : `is ${value}, which is no list`;
}
