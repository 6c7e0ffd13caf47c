import { expect, test } from "vitest";
import { compileSchema } from "./json-schema.ts";

test("a misfit is told where it is and what would fit", async () => {
  const check = await compileSchema({
    type: "object",
    properties: {
      id: {},
      mail: { format: "email" },
      lines: { items: { properties: { unit: { enum: ["kg", "g"] } } } },
    },
    required: ["id"],
    additionalProperties: false,
  });
  expect(await check({ id: 1, lines: [{ unit: "kg" }] })).toBeUndefined();
  expect((await check({ extra: 1, mail: "no", lines: [{ unit: "lb" }] }))?.split("; ")).toEqual([
    "the value must have required property 'id'",
    'the value must not have the property "extra"',
    'mail must match format "email"',
    'lines.0.unit must be one of ["kg","g"]',
  ]);
});

test.each([
  { $schema: "http://json-schema.org/draft-07/schema#", items: [{ type: "string" }] },
  { $schema: "https://json-schema.org/draft/2020-12/schema", prefixItems: [{ type: "string" }] },
  { items: [{ type: "string" }] },
  { prefixItems: [{ type: "string" }], $async: true, "x-note": 1 },
])("%j is read in its own dialect", async (schema) => {
  const check = await compileSchema(schema);
  expect([await check(["a"]), await check([1])]).toEqual([undefined, "0 must be string"]);
});

test("schemas neither clash over an $id nor see each other", async () => {
  const $id = "https://example.com/order";
  const [text, number] = await Promise.all(["string", "number"].map((type) => compileSchema({ $id, type })));
  expect(await Promise.all([text!("a"), number!(1), number!("a")])).toEqual([
    undefined,
    undefined,
    "the value must be number",
  ]);
  await expect(compileSchema({ $ref: $id })).rejects.toMatchObject({ kind: "invalid" });
});

test.each([{ type: "strnig" }, { pattern: "(" }, { required: "id" }])("%j is refused", async (schema) => {
  await expect(compileSchema(schema)).rejects.toMatchObject({ kind: "invalid", code: "SCHEMA_INVALID" });
});

test("an equal schema is compiled once", async () => {
  expect(await compileSchema({ type: "null" })).toBe(await compileSchema({ type: "null" }));
});

test("a pattern that would run for ever is stopped", async () => {
  const check = await compileSchema({ pattern: "^(a+)+$" });
  await expect(check(`${"a".repeat(60)}!`)).rejects.toMatchObject({ code: "PATTERN_TOO_SLOW" });
  expect(await check("aaa")).toBeUndefined();
});

test("a long integer among a schema's choices is met by those digits alone", async () => {
  const check = await compileSchema({ type: "integer", enum: ["9007199254740993", 7] });
  const problems = await Promise.all(["9007199254740993", 7, "9007199254740992"].map((value) => check(value)));
  expect(problems).toEqual([undefined, undefined, expect.stringContaining("must be one of")]);
});
