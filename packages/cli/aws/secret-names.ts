import { isObject } from "../../core/values/json.ts";

/** The NAME of every `{ env: NAME }`, wherever it is. */
export function secretNames(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(secretNames);
  if (!isObject(value)) return [];
  const isReference = typeof value.env === "string" && Object.keys(value).length === 1;
  return isReference ? [value.env as string] : secretNames(Object.values(value));
}
