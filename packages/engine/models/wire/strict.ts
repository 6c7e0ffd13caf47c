import { isObject, type Json, type JsonObject } from "../../../core/values/json.ts";

const KEYWORDS = new Set(
  `type title description properties required additionalProperties items anyOf enum const $ref $defs $schema
   pattern format multipleOf minimum maximum exclusiveMinimum exclusiveMaximum minItems maxItems`.split(/\s+/),
);
const FORMATS = new Set(["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"]);
const MAX = { depth: 10, properties: 5000, enumValues: 1000, characters: 120_000 };

/**
 * Whether OpenAI's strict mode takes this schema as it is. A wrong yes is a 400, and a wrong no only leaves the
 * checking to us, so whatever is in doubt is a no.
 */
export function allowsStrict(schema: JsonObject): boolean {
  const total = { properties: 0, enumValues: 0 };
  const childrenOf = (value: Json | undefined): (Json | undefined)[] =>
    typeof value === "object" && value ? Object.values(value) : [];

  function visit(node: Json | undefined, depth: number): boolean {
    if (!isObject(node) || depth > MAX.depth || Object.keys(node).some((key) => !KEYWORDS.has(key))) return false;
    if (node.$ref !== undefined)
      return /^#(\/\$defs\/[^/]+)?$/.test(String(node.$ref)) && Object.keys(node).length === 1;
    if (node.format !== undefined && !FORMATS.has(String(node.format))) return false;
    if (node.type === undefined && node.anyOf === undefined) return false;
    const types = [node.type].flat();
    const names = isObject(node.properties) ? Object.keys(node.properties) : undefined;
    if (types.includes("object")) {
      const required = new Set(childrenOf(node.required));
      const isClosed = node.additionalProperties === false && names?.length === required.size;
      if (!isClosed || !names?.every((name) => required.has(name))) return false;
    }
    total.properties += names?.length ?? 0;
    total.enumValues += childrenOf(node.enum).length;
    const inner = [node.properties, node.anyOf, node.$defs].flatMap(childrenOf);
    return [...inner, ...(types.includes("array") ? [node.items] : [])].every((child) => visit(child, depth + 1));
  }

  return (
    schema.type === "object" &&
    schema.anyOf === undefined &&
    visit(schema, 1) &&
    total.properties <= MAX.properties &&
    total.enumValues <= MAX.enumValues &&
    JSON.stringify(schema).length <= MAX.characters
  );
}
