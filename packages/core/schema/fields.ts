import * as z from "zod";
import type { Json, JsonObject } from "../values/json.ts";
import { templatePaths } from "../values/template.ts";
import type { Duration } from "../values/time.ts";
import { durationProblem, timeProblem } from "../values/time.ts";

/** Documents pass `checkShape` first, which bounds them and admits only JSON, so these need not walk values again. */
export const json = z.unknown().refine((value) => value !== undefined, "A value is required") as z.ZodType<Json, Json>;
export const jsonObject = z.record(z.string(), z.unknown()) as unknown as z.ZodType<JsonObject, JsonObject>;

export const name = z.string().min(1).max(200);
export const count = z.int().positive();
export const share = z.number().gt(0).max(1);

const RESERVED = new Set(["__proto__", "prototype", "constructor"]);
const isSafe = (path: string): boolean => path.split(".").every((key) => key && !RESERVED.has(key.toLowerCase()));
const UNSAFE = "A name cannot be empty, __proto__, prototype or constructor. Choose another";

export const variablePath = z.string().min(1).max(200).refine(isSafe, UNSAFE);
export const variableKey = z
  .string()
  .min(1)
  .max(100)
  .refine((key) => !key.includes("."), "A variable's key cannot hold a dot. Use _ or - instead")
  .refine(isSafe, UNSAFE);

export const identifier = z
  .string()
  .regex(/^[A-Za-z0-9][\w.:-]{0,127}$/, "Use up to 128 letters, digits and . _ : -, starting with a letter or digit");

/** A field that Clear Ideas Agent Runtime has and Stepwell does not. It is refused by name, never ignored. */
export const unsupported = (what: string, fix = "Remove the field"): z.ZodOptional<z.ZodNever> =>
  z
    .never({ error: `Stepwell does not support ${what}. ${fix}` })
    // The OpenAPI generator must be told what this is in JSON Schema.
    .meta({ type: "null", not: {} })
    .optional();

export const modelReference = z.union(
  [
    z.strictObject({ provider: name, model: name, options: jsonObject.optional() }),
    z.strictObject({ ref: name, options: jsonObject.optional() }),
    z.string().regex(/^[^/]+\/.+$/, 'Write a model as "provider/model", { provider, model } or { ref }'),
  ],
  { error: 'Write a model as "provider/model", { provider, model } or { ref }' },
);
export type ModelReference = z.infer<typeof modelReference>;

const checkedBy =
  (problemWith: (value: unknown) => string | undefined) =>
  (value: unknown, context: z.RefinementCtx): void => {
    const message = problemWith(value);
    if (message) context.addIssue({ code: "custom", message });
  };

const numberOrText = (what: string): z.ZodType<Duration, Duration> =>
  z.union([z.number(), z.string()], { error: `Write ${what}` });

const DURATION = "milliseconds, or a duration such as 30s, 2h or 3d";

/** A template is checked when the run fills it in. */
const unlessTemplate =
  (problemWith: (value: unknown) => string | undefined) =>
  (value: unknown): string | undefined =>
    templatePaths(value as Json).length ? undefined : problemWith(value);

export const duration = numberOrText(DURATION).superRefine(checkedBy(durationProblem));
export const durationTemplate = numberOrText(DURATION).superRefine(checkedBy(unlessTemplate(durationProblem)));
export const timeTemplate = numberOrText("an ISO time, or a template in quotes").superRefine(
  checkedBy(unlessTemplate(timeProblem)),
);

export const signalName = z
  .string()
  .regex(/^\w[\w.:/-]{0,99}$/, "A signal's name is fixed text: up to 100 letters, digits and . _ : / -");

export const SECRET = "Keep secrets out of the config: write { env: NAME } and set that variable";

export const secret = z.strictObject(
  { env: name },
  { error: (issue) => (issue.code === "invalid_type" ? SECRET : undefined) },
);
