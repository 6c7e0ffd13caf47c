import type * as z from "zod";
import { isObject, type JsonObject } from "../values/json.ts";

/* A manifest that is written in code has objects where a file has names and JSON Schema. This file does not load zod. */

export const isZod = (schema: unknown): schema is z.ZodType => isObject(schema) && "_zod" in schema;

export const isFunction = (agent: unknown): boolean =>
  typeof (agent as { run?: unknown } | undefined)?.run === "function";

export interface Converting {
  jsonSchemaOf(schema: z.ZodType): JsonObject;
  /** Gains the tools that are held as objects. */
  found?: unknown[];
}

const isTool = (value: unknown): value is { name: string } =>
  typeof (value as { execute?: unknown } | undefined)?.execute === "function";

/** A step or a manifest as plain data. Whatever is malformed is left for the schema to refuse. */
export function plainData(step: unknown, converting: Converting): unknown {
  if (!isObject(step)) return step;
  const nameOf = (one: unknown): unknown => {
    if (isTool(one)) converting.found?.push(one);
    return isTool(one) ? one.name : isObject(one) && typeof one.id === "string" ? one.id : one;
  };
  const plain: Record<string, unknown> = { ...step };
  for (const field of ["tools", "agents"]) if (Array.isArray(step[field])) plain[field] = step[field].map(nameOf);
  if (step.tool) plain.tool = nameOf(step.tool);
  if (isZod(step.outputSchema)) plain.outputSchema = converting.jsonSchemaOf(step.outputSchema);
  if (Array.isArray(step.steps)) plain.steps = step.steps.map((inner) => plainData(inner, converting));
  if (step.manifest) plain.manifest = plainData(step.manifest, converting);
  return plain;
}
