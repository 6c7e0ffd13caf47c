import fc from "fast-check";
import { expect, test } from "vitest";
import type { Json } from "./json.ts";
import { descend, matchesPattern, withPath } from "./paths.ts";

fc.configureGlobal({ seed: 1, numRuns: 300 });

const textOf = (...letters: string[]) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 6 });

test("a name pattern matches as the regular expression would in which only * is special", () => {
  fc.assert(
    fc.property(textOf("a", "b", ".", "*", "*"), textOf("a", "a", "b", "."), (pattern, name) => {
      const expression = new RegExp(`^${pattern.replaceAll(".", "\\.").replaceAll("*", ".*")}$`);
      return matchesPattern(pattern, name) === expression.test(name);
    }),
  );
});

test("a pattern with many stars does not backtrack", () => {
  expect(matchesPattern(`${"a*".repeat(99)}b`, "a".repeat(10_000))).toBe(false);
});

test("what is set at a path is found there, and the original is left as it was", () => {
  const path = fc.array(fc.constantFrom("a", "b", "__proto__", "constructor"), { maxLength: 3 });
  const json = fc.jsonValue({ maxDepth: 2 }) as fc.Arbitrary<Json>;
  fc.assert(
    fc.property(json, path, json, (target, keys, value) => {
      const before = JSON.stringify([target, Object.keys(Object.prototype)]);
      expect(descend(withPath(target, keys, value), keys, true)).toBe(value);
      expect(JSON.stringify([target, Object.keys(Object.prototype)])).toBe(before);
    }),
  );
});
