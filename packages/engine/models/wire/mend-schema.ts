import type { Json, JsonObject } from "../../../core/values/json.ts";
import { canonical, isObject, own } from "../../../core/values/json.ts";
import { schemaText } from "../../../core/values/whole.ts";

const BRANCHES = ["anyOf", "oneOf", "allOf"];
const NAMED_SCHEMAS = ["properties", "$defs", "definitions"];

const listIn = (value: Json | undefined): Json[] => (Array.isArray(value) ? value : []);
const fieldsIn = (value: Json | undefined): JsonObject => (isObject(value) ? value : {});
const mapFields = (fields: JsonObject, change: (value: Json | undefined) => Json): JsonObject =>
  Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, change(value)]));

function mend(given: Json | undefined): JsonObject {
  const isGiven = ([key, value]: [string, Json | undefined]): boolean =>
    value !== null || /^(const|default)$/.test(key);
  const node = Object.fromEntries(Object.entries(fieldsIn(given)).filter(isGiven));
  for (const key of NAMED_SCHEMAS) if (key in node) node[key] = mapFields(fieldsIn(node[key]), mend);
  for (const key of BRANCHES) if (key in node) node[key] = listIn(node[key]).map(mend);
  if (isObject(node.additionalProperties)) node.additionalProperties = mend(node.additionalProperties);

  const types = [node.type].flat();
  if (types.includes("array") || "items" in node) {
    const tuple = listIn(node.prefixItems ?? node.items);
    node.items = tuple.length && !isObject(node.items) ? { anyOf: tuple.map(mend) } : mend(node.items);
  }
  if (!Array.isArray(node.required)) delete node.required;
  if (types.includes("object")) {
    const properties = fieldsIn(node.properties);
    const undescribed = listIn(node.required).filter((name) => !Object.hasOwn(properties, String(name)));
    node.properties = { ...properties, ...Object.fromEntries(undescribed.map((name) => [name, {}])) };
  }
  return node;
}

/** Hosts take only a plain object at the root, so the fields of its alternatives are put together. */
function flatten(schema: JsonObject): JsonObject {
  const resolve = (node: JsonObject): JsonObject => {
    const [, group = "", name = ""] = /^#\/(\$defs|definitions)\/([^/]+)$/.exec(String(node.$ref)) ?? [];
    return { ...fieldsIn(own(fieldsIn(schema[group]), name)), ...node };
  };
  const { anyOf, oneOf, allOf, not, enum: _, $ref, ...root } = resolve(schema);
  const branchesIn = (list: Json | undefined): JsonObject[] => listIn(list).filter(isObject).map(resolve);
  const [all, some] = [[root, ...branchesIn(allOf)], branchesIn(anyOf ?? oneOf)];

  const byName = new Map<string, Map<string, Json>>();
  for (const { properties } of [...all, ...some])
    for (const [name, field = {}] of Object.entries(fieldsIn(properties)))
      byName.set(name, (byName.get(name) ?? new Map()).set(canonical(field), field));
  const properties = [...byName].map(([name, ways]) => [
    name,
    ways.size > 1 ? { anyOf: [...ways.values()] } : [...ways.values()][0],
  ]);
  const inEach = listIn(some[0]?.required).filter((name) => some.every((one) => listIn(one.required).includes(name)));
  const required = [...new Set([...all.flatMap((one) => listIn(one.required)), ...inEach])];
  return {
    ...root,
    type: "object",
    properties: Object.fromEntries(properties),
    ...(required.length > 0 && { required }),
  };
}

const mended = new WeakMap<JsonObject, JsonObject>();

/** A tool's schema as every host takes it. Arguments are still checked against the tool's own. */
export function mendSchema(schema: JsonObject): JsonObject {
  const known = mended.get(schema) ?? mend(flatten(JSON.parse(schemaText(schema)) as JsonObject));
  mended.set(schema, known);
  return known;
}
