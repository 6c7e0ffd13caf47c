import { expect, it } from "vitest";
import { pointsOf, presets } from "./period.ts";

it("finds last month across a new year and in a leap year", () => {
  expect(presets(Date.parse("2031-01-31T23:00Z"))["Last month"]).toEqual({ from: "2030-12-01", to: "2030-12-31" });
  expect(presets(Date.parse("2032-03-31T00:00Z"))["Last month"]).toEqual({ from: "2032-02-01", to: "2032-02-29" });
});

it("charts a short period by day, and a long one by month", () => {
  const used: [string, number][] = [
    ["2030-01-30", 1],
    ["2030-01-31", 2],
    ["2030-03-01", 4],
  ];
  const amounts = (from: string, to: string, rows = used) => pointsOf({ from, to }, rows).map(({ amount }) => amount);
  expect(amounts("2030-01-29", "2030-02-01", used.slice(0, 2))).toEqual([0, 1, 2, 0]);
  expect(amounts("0002-01-01", "9999-01-01")).toEqual([3, 0, 4]);
});
