import { isObject, type Json, own } from "./json.ts";

export type Path = string[];

/** Finds the value at a path. Templates ignore case; the bare names of a condition are `exact`. */
export type Lookup = (path: Path, exact: boolean) => Json | undefined;

/** `a.b[0]` and `a.b.0` are the same path. */
export const parsePath = (text: string): Path =>
  text
    .replace(/\[(\d+)\]/g, ".$1")
    .split(".")
    .map((segment) => segment.trim());

/** A path written bare or inside `{{ }}`. */
export const parseReference = (text: string): Path => parsePath(text.trim().replace(/^\{\{(.*)\}\}$/s, "$1"));

export const rootOf = (path: Path): string => (path[0] ?? "").toLowerCase();

/** Kept for large objects, in which a template could otherwise search once for each of its placeholders. */
const spellings = new WeakMap<object, Map<string, string>>();

function spellingIn(record: object, lower: string): string | undefined {
  const known = spellings.get(record);
  if (known) return known.get(lower);
  const keys = Object.keys(record);
  if (keys.length > 64) spellings.set(record, new Map(keys.toReversed().map((key) => [key.toLowerCase(), key])));
  return keys.find((key) => key.toLowerCase() === lower);
}

export function field<T>(record: Readonly<Record<string, T>>, key: string, exact: boolean): T | undefined {
  return own(record, exact || Object.hasOwn(record, key) ? key : (spellingIn(record, key.toLowerCase()) ?? key));
}

export function member(value: Json | undefined, key: string, exact: boolean): Json | undefined {
  if (Array.isArray(value)) {
    if (key === "length") return value.length;
    if (/^\d+$/.test(key)) return value[Number(key)];
    // In JEXL a property of a list is that of its first item, as in `rows[.id == 7].name`.
    return exact ? member(value[0], key, exact) : undefined;
  }
  if (typeof value === "string") return exact && key === "length" ? value.length : undefined;
  return isObject(value) ? field(value, key, exact) : undefined;
}

export const descend = (value: Json | undefined, path: Path, exact: boolean): Json | undefined =>
  path.reduce((inner, key) => member(inner, key, exact), value);

export const lookupIn =
  (root: Json): Lookup =>
  (path, exact) =>
    descend(root, path, exact);

/** A copy of `target` with `value` at the path. */
export function withPath(target: Json | undefined, [key, ...rest]: Path, value: Json): Json {
  if (key === undefined) return value;
  const object = isObject(target) ? target : {};
  return { ...object, [key]: withPath(own(object, key), rest, value) };
}

/** Matches a name against a pattern in which `*` stands for any text. */
export function matchesPattern(pattern: string, name: string): boolean {
  const [head = "", ...parts] = pattern.split("*");
  const tail = parts.pop();
  if (tail === undefined) return pattern === name;
  let at = head.length;
  for (const part of parts) {
    at = name.indexOf(part, at);
    if (at < 0) return false;
    at += part.length;
  }
  return name.startsWith(head) && name.endsWith(tail) && at <= name.length - tail.length;
}

/** The name by which a model calls an agent. */
export const toolNameOf = (ref: string): string => ref.replace(/[^\w-]/g, "_").slice(0, 64);
