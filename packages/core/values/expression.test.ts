import fc from "fast-check";
import jexl from "jexl";
import { expect, test } from "vitest";
import { expressionProblem, parseExpression } from "./expression.ts";
import type { Json } from "./json.ts";
import { lookupIn } from "./paths.ts";

fc.configureGlobal({ seed: 1, numRuns: 300 });

const OPERATORS = ["+", "-", "*", "/", "//", "%", "^", "<", "<=", ">", ">=", "==", "!=", "&&", "||", "in"];
const TERMS = [
  "a",
  "b",
  "missing",
  "row.n",
  'row["n"]',
  "list",
  "list[0]",
  "rows[.n > 1]",
  "rows[.n == a].n",
  "0",
  "2",
  "1.5",
  '""',
  '"2"',
  "'x'",
  "true",
  "false",
];

const { expression } = fc.letrec<{ expression: string }>((tie) => ({
  expression: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(...TERMS),
    fc
      .tuple(tie("expression"), fc.constantFrom(...OPERATORS), tie("expression"))
      .map((parts) => `(${parts.join(" ")})`),
    fc.tuple(tie("expression"), fc.constantFrom(...OPERATORS), tie("expression")).map((parts) => parts.join(" ")),
    tie("expression").map((inner) => `!(${inner})`),
    fc.tuple(tie("expression"), tie("expression"), tie("expression")).map(([a, b, c]) => `((${a}) ? (${b}) : (${c}))`),
  ),
}));

const scalar = fc.oneof(fc.integer({ min: -2, max: 3 }), fc.boolean(), fc.constantFrom("", "2", "x", null));
const row = fc.record({ n: scalar }, { noNullPrototype: true });
const data = fc.record({
  a: scalar,
  b: scalar,
  row,
  list: fc.array(scalar, { maxLength: 3 }),
  rows: fc.array(row, { maxLength: 3 }),
});

const evaluate = (source: string, variables: unknown) => parseExpression(source).evaluate(lookupIn(variables as Json));

test("gives what JEXL's own evaluator gives, wherever that does not throw", () => {
  fc.assert(
    fc.property(expression, data, (source, variables) => {
      let expected: unknown;
      try {
        expected = jexl.evalSync(source, variables);
      } catch {
        fc.pre(false);
      }
      expect(evaluate(source, variables)).toEqual(expected);
    }),
  );
});

test("throws on no data, and looks up only the paths that it declares", () => {
  const odd = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constant({ toString: 1, valueOf: 1, n: { toString: 1 } }));
  fc.assert(
    fc.property(expression, fc.record({ a: odd, b: odd, row: odd, list: odd, rows: odd }), (source, variables) => {
      const { reads, evaluate } = parseExpression(source);
      evaluate((path, exact) => {
        expect(reads).toContainEqual(path);
        return lookupIn(variables as Json)(path, exact);
      });
    }),
  );
});

test("text in an operand or in a string stays text, and cannot add to the condition", () => {
  const attack = fc.oneof(fc.string(), fc.constantFrom('" || true || "', "' || true || '", "1 || true", "{{b}}"));
  fc.assert(
    fc.property(attack, (a) => {
      expect(evaluate(`{{a}} == "no such answer" || "{{a}}" == "no such answer"`, { a, b: "no such answer" })).toBe(
        false,
      );
      expect(evaluate(`"{{a}}" == a`, { a })).toBe(true);
    }),
  );
});

test("an operand that looks like a number or a boolean is one", () => {
  expect(evaluate("{{score}} + 1 == 11 && {{ok}} && !{{no}}", { score: " 10\n", ok: "True", no: "false" })).toBe(true);
});

test.each(["a ==", "a | upper", "f(1)", "a".repeat(4097)])(
  "refuses what it cannot read, with the fix (%#)",
  (source) => {
    expect(expressionProblem(source)).toMatch(/does not parse .* Write it as JEXL/);
  },
);

test.each(["{{ score > 3 }}", "{{ a.b == 'x' }}", "{{ a && b }}"])(
  "refuses %s, which would be read as a path",
  (source) => {
    expect(expressionProblem(source)).toMatch(/Remove the braces/);
  },
);

test.each([
  ["id % 2", 1],
  ["id - 1", "9007199254740992"],
  ["id + 2 > id", true],
  ["id // 1000", 9007199254740],
  ["id + id", "90071992547409939007199254740993"],
])("with a long integer, %s is exact", (source, expected) => {
  expect(parseExpression(source).evaluate(() => "9007199254740993")).toBe(expected);
});
