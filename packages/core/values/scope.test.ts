import fc from "fast-check";
import { expect, test } from "vitest";
import { allSlots, findSlot, type Scope, setSlots } from "./scope.ts";
import { Values } from "./slots.ts";

const newValues = () => new Values({ value: () => undefined, entries: () => undefined }, "1:0");

test("scopes act as maps in which the inner hides the outer, however their layers have merged", () => {
  const writes = fc.array(fc.tuple(fc.nat(1), fc.nat(60), fc.nat()), { maxLength: 300, size: "max" });
  fc.assert(
    fc.property(writes, (all) => {
      const values = newValues();
      const scopes: Scope[] = [{}, {}];
      const maps: Record<string, object>[] = [{}, {}];
      for (const [level, name, is] of all) {
        setSlots(values, scopes[level]!, { [`variable${name}`]: { is } });
        maps[level]![`variable${name}`] = { is };
      }
      const expected = { ...maps[1], ...maps[0] };
      expect(allSlots(values, scopes)).toEqual(expected);
      const found = Object.keys(expected).map((name) => findSlot(values, scopes, name));
      expect(found).toEqual(Object.values(expected));
      expect(findSlot(values, scopes, "constructor")).toBeUndefined();
    }),
    { seed: 1, numRuns: 30 },
  );
});

test("5,000 variables take under 1 KB of the record, and each is stored only a few times", () => {
  const values = newValues();
  const scope: Scope = {};
  for (let n = 0; n < 5000; n++) setSlots(values, scope, { [`variable${n}`]: { is: n } });
  expect(JSON.stringify(scope).length).toBeLessThan(1024);
  expect(values.added.flatMap((layer) => Object.keys(layer as object)).length).toBeLessThan(5000 * 10);
});
