import * as z from "zod";
import { messageOf, StepwellError } from "../../../core/values/errors.ts";
import type { JsonObject } from "../../../core/values/json.ts";

export type Schema = z.ZodType | JsonObject;

export const isZod = (schema: Schema): schema is z.ZodType => "_zod" in schema;

/** Gemini's own schemas are JSON Schema with the type names in capitals. */
export function toJsonSchema(schema: Schema): JsonObject {
  if (isZod(schema)) {
    try {
      return z.toJSONSchema(schema) as JsonObject;
    } catch (error) {
      const message = `${messageOf(error)}. An answer is checked and stored as JSON, so describe only that.`;
      throw new StepwellError("invalid", "SCHEMA_INVALID", message);
    }
  }
  if ("_def" in schema) {
    throw new StepwellError("invalid", "SCHEMA_INVALID", "This is a zod 3 schema. Use zod 4, or a JSON Schema.");
  }
  const capitals = /^(OBJECT|ARRAY|STRING|NUMBER|INTEGER|BOOLEAN|NULL)$/;
  return JSON.parse(JSON.stringify(schema), (key, value: unknown) =>
    key === "type" && typeof value === "string" && capitals.test(value) ? value.toLowerCase() : value,
  ) as JsonObject;
}
