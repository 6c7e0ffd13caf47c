import { expect, test } from "vitest";
import { allowsStrict } from "./strict.ts";

const closed = (properties: any) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});
const nested = (depth: number): any => closed({ a: depth ? nested(depth - 1) : { type: "string" } });
const text = { type: "string" };

test("closed objects, lists, unions with null and local references are strict", () => {
  const list = { type: "array", items: { $ref: "#/$defs/item" } };
  const schema = closed({ list, maybe: { anyOf: [text, { type: "null" }] }, oneOf: text });
  expect(allowsStrict({ ...schema, $defs: { item: closed({ text }) } })).toBe(true);
});

test.each([
  ["a root that is no object", { type: "array", items: text }],
  ["a union at the root", { ...closed({}), anyOf: [closed({})] }],
  ["an optional field", { ...closed({ text }), required: [] }],
  ["an open object inside", closed({ inner: { type: "object" } })],
  ["a list of anything", closed({ list: { type: "array" } })],
  ["a field of any type", closed({ any: {} })],
  ["oneOf", closed({ a: { oneOf: [text] } })],
  ["uniqueItems", closed({ a: { type: "array", items: text, uniqueItems: true } })],
  ["an unknown format", closed({ a: { ...text, format: "uri" } })],
  ["too many levels", nested(10)],
  ["too many enum values", closed({ a: { type: "number", enum: [...Array(1001).keys()] } })],
])("%s is not strict", (_, schema) => {
  expect(allowsStrict(schema)).toBe(false);
});
