import { StepwellError } from "./errors.ts";
import { LIMITS } from "./limits.ts";
import { parseJson } from "./whole.ts";

export type Json = null | boolean | number | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json | undefined;
}

export const isObject = (value: unknown): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Reads a property without reaching the prototype, so that `constructor` is as missing as any other name. */
export const own = <T>(record: Readonly<Record<string, T>> | undefined, key: string): T | undefined =>
  record !== undefined && Object.hasOwn(record, key) ? record[key] : undefined;

export const byteLength = (value: unknown): number => Buffer.byteLength(JSON.stringify(value) ?? "");

/** What a trip through JSON text makes of plain data, at a fraction of the cost. */
export function copyOf<T>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map((inner) => copyOf(inner ?? null)) as T;
  // An assignment to this key would set the prototype.
  if (Object.hasOwn(value, "__proto__")) return JSON.parse(JSON.stringify(value)) as T;
  const copy = {} as T;
  for (const key in value) if (value[key] !== undefined) copy[key] = copyOf(value[key]);
  return copy;
}

/** What a value is, if `JSON.stringify` would quietly turn it into something else: null, `{}` or nothing. */
export function lostInJson(value: unknown): string | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : String(value);
  if (["function", "symbol"].includes(typeof value)) return `A ${typeof value}`;
  if (typeof value !== "object" || value === null || Array.isArray(value)) return undefined;
  if (value instanceof Date && Number.isNaN(value.getTime())) return "An invalid Date";
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  const isOpaque = /^((Weak)?(Map|Set)|Promise|RegExp|Error|ArrayBuffer|.*Generator|.* Iterator)$/.test(kind);
  return isOpaque && !("toJSON" in value) ? `A value of type ${kind}` : undefined;
}

/** An instance that keeps all that it has out of sight, as a Response does, would be stored as `{}`. */
function hiddenIn(value: unknown): string | undefined {
  if (typeof value === "bigint") return "A BigInt";
  const name = isObject(value) && !Object.keys(value).length && Object.getPrototypeOf(value)?.constructor?.name;
  return name && name !== "Object" ? `A value of type ${name}` : undefined;
}

/**
 * As `JSON.stringify` for what a user's code gave, but it throws where something would be lost. A BigInt becomes text and
 * a field that is a function is dropped, unless the value `isTyped`.
 */
export function exactJson(value: unknown, { isTyped = false } = {}): string {
  const paths = new Map<unknown, string>();
  const text = JSON.stringify(value ?? null, function (this: Record<string, unknown>, key, converted: unknown) {
    const lost =
      lostInJson(this[key] instanceof Date ? this[key] : converted) ?? (isTyped ? hiddenIn(converted) : undefined);
    const path = (): string => (paths.get(this) ? `${paths.get(this)}.${key}` : key);
    if (lost && (!key || isTyped || typeof converted !== "function"))
      throw new TypeError(`${lost}${key && ` at "${path()}"`} cannot be stored as JSON`);
    if (isTyped && typeof converted === "object" && converted) paths.set(converted, path());
    return typeof converted === "bigint" ? String(converted) : converted;
  });
  return text ?? "null";
}

/** How a value reads inside a prompt: text as it is, nothing for null, compact JSON for the rest. */
export const asText = (value: Json | undefined): string =>
  value === undefined || value === null ? "" : typeof value === "string" ? value : JSON.stringify(value);

/** JSON with sorted keys: equal values give equal text. */
export const canonical = (value: unknown): string =>
  JSON.stringify(value, (_, inner: unknown) =>
    isObject(inner) ? Object.fromEntries(Object.entries(inner).sort(([a], [b]) => (a < b ? -1 : 1))) : inner,
  );

/** The JSON in a model's answer, bare or in one Markdown fence. Undefined when it holds none. */
export function parseAnswer(text: string): Json | undefined {
  const bare = text.trim();
  const fenced = bare.startsWith("```") && bare.endsWith("```") ? bare.slice(3, -3).replace(/^json/i, "") : bare;
  try {
    return parseJson(fenced) as Json;
  } catch {
    return undefined;
  }
}

export const isTooDeep = (value: Json | undefined, levels: number = LIMITS.manifestDepth): boolean =>
  typeof value === "object" &&
  value !== null &&
  (levels === 0 || Object.values(value).some((inner) => isTooDeep(inner, levels - 1)));

function countNodes(text: string): number {
  let [nodes, inString] = [1, false];
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') inString = !inString;
    else if (inString) at += Number(character === "\\");
    else if (character === "," || character === "[" || character === "{") nodes++;
    else if (character === "]" || character === "}") nodes -= Number(text[at - 1] === "[" || text[at - 1] === "{");
  }
  return nodes;
}

/** As `parseAnswer`, for what a run will keep. JSON that is nested too deeply to write out again counts as none. */
export function parseValue(text: string): Json | undefined {
  if (text.length > LIMITS.jsonNodes && /^\s*(```\w*\s*)?[[{]/.test(text) && countNodes(text) > LIMITS.jsonNodes) {
    const message = `The JSON has more than the limit of ${LIMITS.jsonNodes} nodes. Split it.`;
    throw new StepwellError("too_large", "VALUE_TOO_LARGE", message);
  }
  const value = parseAnswer(text);
  return isTooDeep(value) ? undefined : value;
}
