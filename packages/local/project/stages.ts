import { parseDocument, suggest } from "../../core/schema/parse.ts";
import type { Issue } from "../../core/values/errors.ts";
import { invalid, StepwellError } from "../../core/values/errors.ts";
import type { Json, JsonObject } from "../../core/values/json.ts";
import { isObject, own } from "../../core/values/json.ts";
import { descend } from "../../core/values/paths.ts";
import type { Config } from "../../engine/host/config.ts";
import { configSchema, stagesSchema } from "../../engine/host/config.ts";

export const PRODUCTION = "production";

/** A secret's name, and anything of another kind than what it replaces, is one value. */
const isWhole = (base: JsonObject, over: JsonObject): boolean =>
  typeof over.env === "string" || ["driver", "type", "source"].some((key) => key in over && over[key] !== base[key]);

/** Objects are merged field by field, and null removes one. Any other value is replaced. */
function merge(base: Json | undefined, over: Json | undefined): Json | undefined {
  if (!isObject(base) || !isObject(over) || isWhole(base, over)) return over === undefined ? base : over;
  const keys = Object.keys({ ...base, ...over }).filter((key) => over[key] !== null);
  return Object.fromEntries(keys.map((key) => [key, merge(own(base, key), own(over, key))]));
}

/** A null that removes nothing is most likely a slip, and would leave the field in force. */
function idleNulls(base: Json | undefined, over: Json | undefined, path: Issue["path"]): Issue[] {
  if (!isObject(over)) return [];
  const fields = isObject(base) ? base : {};
  return Object.entries(over).flatMap(([key, value]) => {
    if (value !== null) return isObject(fields[key]) ? idleNulls(fields[key], value, [...path, key]) : [];
    const message = `There is no such field to remove. ${suggest(key, Object.keys(fields))}`;
    return Object.hasOwn(fields, key) ? [] : [{ path: [...path, key], message }];
  });
}

/** A config as a stage sees it, and where each of its fields was written. */
export function staged(
  written: unknown,
  stage: string | undefined,
): { config: Config; placeOf(path: Issue["path"]): Issue["path"] } {
  const { stages: listed, ...rest } = isObject(written) ? written : {};
  const { stages = {} } = parseDocument(stagesSchema, { stages: listed ?? undefined }, "CONFIG_INVALID");
  const views = (name: string | undefined): ReturnType<typeof staged> => {
    const over = (name !== undefined && own(stages, name)) || {};
    const placeOf = (path: Issue["path"]): Issue["path"] => {
      const keys = path.map(String);
      // A field that is missing is the fault of whoever wrote the object around it last.
      const isOwn =
        descend(over, keys, true) !== undefined ||
        (descend(rest, keys, true) === undefined && keys[0] !== undefined && keys[0] in over);
      return isOwn ? ["stages", name ?? "", ...path] : path;
    };
    try {
      return {
        config: parseDocument(configSchema, isObject(written) ? merge(rest, over) : written, "CONFIG_INVALID"),
        placeOf,
      };
    } catch (error) {
      const issues = error instanceof StepwellError && (error.details?.issues as Issue[] | undefined);
      throw issues
        ? invalid(
            "CONFIG_INVALID",
            issues.map((one) => ({ ...one, path: placeOf(one.path) })),
          )
        : error;
    }
  };
  const slips = Object.entries(stages).flatMap(([name, over]) => idleNulls(rest, over, ["stages", name]));
  if (slips.length) throw invalid("CONFIG_INVALID", slips);
  const wanted = views(stage);
  // A slip in production's section is found on a laptop.
  for (const name of Object.keys(stages)) views(name);
  return wanted;
}

/** A config that lists stages has no others but production. `isNamed` says that something else knows the stage. */
export function checkStage(written: unknown, stage: string, isNamed: boolean): void {
  const listed = isObject(written) && isObject(written.stages) ? Object.keys(written.stages) : undefined;
  if (stage === PRODUCTION || (listed ? listed.includes(stage) : isNamed)) return;
  const fix = `Add it under stages in the config${listed ? "" : `, or write .env.${stage}`}.`;
  const message = `There is no stage "${stage}". ${suggest(stage, [...new Set([...(listed ?? []), PRODUCTION])])} ${fix}`;
  throw new StepwellError("invalid", "STAGE_NOT_FOUND", message);
}
