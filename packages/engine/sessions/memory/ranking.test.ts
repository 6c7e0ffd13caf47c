import { expect, it } from "vitest";
import { rank, termsOf } from "./ranking.ts";

const best = (texts: string[], query: string) =>
  rank(
    texts.map((text) => ({ text, terms: termsOf(text) })),
    query,
  ).map(({ text }) => text);

it.each([
  ["cafe", "Meet at the CAFÉ."],
  ["a17", "order A-17"],
  ["A-17", "注文Ａ－１７です"],
  ["ケトル", "新しいケトルが壊れました"],
  ["주전자", "주전자가 고장났어요"],
  ["กาแฟ", "ฉันชอบดื่มกาแฟมาก"],
  ["केतली", "मेरी केतली टूट गई।"],
  ["غلاية", "اشتريت غلاية، أمس"],
])("finds %s in %s", (query, text) => {
  expect(best(["nothing to see", text], query)).toEqual([text]);
});

it("puts a rare word ahead of a common one", () => {
  expect(best(["the order the order", "the order", "a kettle", "the end"], "the kettle")[0]).toBe("a kettle");
});

it("matches nothing for a query of punctuation alone", () => {
  expect(best(["what?!"], "?!")).toEqual([]);
});
