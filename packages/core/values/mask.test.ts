import { expect, test } from "vitest";
import { mask } from "./mask.ts";

test.each([
  [
    { card: { number: "4111", cvc: 123 }, id: 1 },
    { card: { number: "[REDACTED]", cvc: 0 }, id: 1 },
  ],
  [[{ card: "4111" }], [{ card: "[REDACTED]" }]],
  ['{"card":"4111","id":1}', '{"card":"[REDACTED]","id":1}'],
  ['Declined: {"card":"4111"}.', 'Declined: {"card":"[REDACTED]"}.'],
  ['{"card":"4111"}\n{"card":"4222"}', '{"card":"[REDACTED]"}\n{"card":"[REDACTED]"}'],
  [JSON.stringify('{"card":"4111"}'), JSON.stringify('{"card":"[REDACTED]"}')],
  [['{"card":"4111"}'], ['{"card":"[REDACTED]"}']],
])("the card in %j is masked", (value, masked) => {
  expect(mask(value, ["card"])).toEqual(masked);
});

test("a path goes on into JSON that a field holds as text", () => {
  expect(mask({ body: '{"card":"4111"}' }, ["body.card"])).toEqual({ body: '{"card":"[REDACTED]"}' });
});

test.each(['{ "id": 12345678901234567890 }', "A card {is} no JSON", "[1, 2"])("%s is left as it is", (text) => {
  expect(mask(text, ["card"])).toBe(text);
});
