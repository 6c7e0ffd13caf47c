import type { Ajv, ErrorObject, Options, ValidateFunction } from "ajv";
import { LRUCache } from "lru-cache";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import { byteLength, isObject, type JsonObject } from "../../core/values/json.ts";
import { isLongInteger, schemaText } from "../../core/values/whole.ts";
import { TOO_SLOW, withinDeadline } from "./deadline.ts";

/**
 * Says what is wrong with a value, or nothing when it fits. Throws if that takes too long to find out.
 * A long integer is text, and fits where a number is wanted. `asNumbers` gains the JSON pointers of such places.
 */
export type Check = (value: unknown, asNumbers?: Set<string>) => Promise<string | undefined>;

/** The values of `$schema`, by their paths, that are read as draft-07. */
const DRAFTS = ["/draft-04/schema", "/draft-06/schema", "/draft-07/schema"];

const SHOWN_ERRORS = 8;
/** Without these keywords, a check takes no longer than the schema's size times the value's. */
const UNBOUNDED = /"(pattern|patternProperties|format|uniqueItems|\$\w*[rR]ef)"/;
const QUICK_PRODUCT = 10_000_000;
const QUICK_SOURCE = 10_000;
const OPTIONS: Options = { strict: false, allErrors: true, ownProperties: true, logger: false };

const checks = new LRUCache<string, Check>({
  max: 500,
  maxSize: 8_000_000,
  sizeCalculation: (_, source) => source.length,
});

export async function compileSchema(schema: JsonObject): Promise<Check> {
  const source = schemaText(schema);
  const known = checks.get(source);
  if (known) return known;
  dialects ??= loadDialects();
  const loaded = await dialects;
  const build = (): ValidateFunction => compile(JSON.parse(source) as JsonObject, loaded);
  const validate = source.length < QUICK_SOURCE ? build() : await withinDeadline(build, 40 * source.length);
  if (validate === TOO_SLOW) throw unusable("it takes too long to read. Make it smaller");
  const isUnbounded = UNBOUNDED.test(source);
  const check: Check = async (value, asNumbers = new Set()) => {
    const bytes = byteLength(value);
    const work = (): string | undefined => explain(validate, value, asNumbers);
    const problem = isUnbounded || bytes * source.length > QUICK_PRODUCT ? await withinDeadline(work, bytes) : work();
    if (problem !== TOO_SLOW) return problem;
    const message =
      "A schema's patterns or references took too long. Look for a repeat inside a repeat, such as (a+)+.";
    throw new StepwellError("too_large", "PATTERN_TOO_SLOW", message);
  };
  checks.set(source, check);
  return check;
}

const unusable = (why: string): StepwellError =>
  new StepwellError("invalid", "SCHEMA_INVALID", `This is not a usable JSON Schema: ${why}.`);

/** `judge` only ever holds meta-schemas. Each user's schema gets an instance of its own, so `$id`s cannot meet. */
type Dialect = { judge: Ajv; create(): Ajv };
type Dialects = { draft07: Dialect; draft2020: Dialect };
let dialects: Promise<Dialects> | undefined;

async function loadDialects(): NonNullable<typeof dialects> {
  const [old, current, formats] = await Promise.all([import("ajv"), import("ajv/dist/2020.js"), import("ajv-formats")]);
  const dialect = (Validator: new (options: Options) => Ajv): Dialect => {
    const judge = new Validator(OPTIONS);
    // It compiles its meta-schema at first use, and a deadline must not cut that short.
    judge.validateSchema({});
    const create = (): Ajv =>
      formats.default.default(new Validator({ ...OPTIONS, meta: false, validateSchema: false }));
    return { judge, create };
  };
  return { draft07: dialect(old.default.default), draft2020: dialect(current.default.default) };
}

function compile({ $schema, $async: _, ...schema }: JsonObject, { draft07, draft2020 }: Dialects): ValidateFunction {
  // With no $schema it is 2020-12, unless only draft-07 takes it, as it does a list under `items`.
  const declared = DRAFTS.includes(URL.parse(String($schema))?.pathname ?? "") ? [draft07] : [draft2020];
  const candidates = $schema === undefined ? [draft2020, draft07] : declared;
  try {
    const dialect = candidates.find(({ judge }) => judge.validateSchema(schema));
    if (dialect) return dialect.create().compile(schema);
    throw new Error(describe(candidates[0]?.judge.errors?.[0], "schema"));
  } catch (error) {
    throw unusable(`${messageOf(error)}. Write it in draft-07 or 2020-12`);
  }
}

/** A copy of a value in which each long integer is what `change` makes of it and of its JSON pointer. */
export function mapLongIntegers(value: unknown, change: (digits: string, at: string) => unknown, at = ""): unknown {
  if (isLongInteger(value)) return change(value, at);
  const inner = (item: unknown, key: string | number): unknown =>
    mapLongIntegers(item, change, `${at}/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`);
  if (Array.isArray(value)) return value.map(inner);
  return isObject(value)
    ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, inner(item, key)]))
    : value;
}

function explain(validate: ValidateFunction, value: unknown, asNumbers: Set<string>): string | undefined {
  if (validate(value)) return undefined;
  const wantsNumber = (validate.errors ?? []).filter(({ params }) => /integer|number/.test(params.type));
  const places = new Set(wantsNumber.map(({ instancePath }) => instancePath));
  const asWanted = (digits: string, at: string): unknown =>
    places.has(at) && asNumbers.add(at) ? Number(digits) : digits;
  if (places.size && validate(mapLongIntegers(value, asWanted))) return undefined;
  const errors = validate.errors ?? [];
  const shown = new Set(errors.slice(0, SHOWN_ERRORS).map((error) => describe(error, "the value")));
  return [...shown, ...(errors.length > SHOWN_ERRORS ? [`and ${errors.length - SHOWN_ERRORS} more`] : [])].join("; ");
}

function describe(error: ErrorObject | undefined, root: string): string {
  const { instancePath = "", params = {}, message = "is not valid" } = error ?? {};
  const place = instancePath.slice(1).replaceAll("/", ".") || root;
  const extra = params.additionalProperty ?? params.unevaluatedProperty;
  if (extra !== undefined) return `${place} must not have the property ${JSON.stringify(extra)}`;
  if ("allowedValues" in params) return `${place} must be one of ${JSON.stringify(params.allowedValues)}`;
  if ("allowedValue" in params) return `${place} must be ${JSON.stringify(params.allowedValue)}`;
  return `${place} ${message}`;
}
