import { expect, test } from "vitest";
import { msOf, timeOf } from "./time.ts";

test.each([
  [250, 250],
  ["500ms", 500],
  ["1h30m", 5_400_000],
  [" 1 hour 30 min ", 5_400_000],
  ["1.5D", 129_600_000],
  ["2 weeks", 1_209_600_000],
  ...["", "30", "1M", "-1s", "1h30", "1,5h", "3d ago", "11000d", -1, null].map((bad) => [bad, undefined]),
])("the duration %j is %j", (given, ms) => {
  expect(msOf(given)).toBe(ms);
});

test.each([
  ...["2030-01-31T09:00:00+01:00", "2030-01-31T08:00Z", "2030-01-31 09:00:00.000+01", 1896076800, "1896076800000"].map(
    (same) => [same, 1_896_076_800_000],
  ),
  ["2030-01-31", 1_896_048_000_000],
  ...["2030-01-31T09:00:00", "2030-02-30", "01/02/2030", 20300131, "", null].map((bad) => [bad, undefined]),
])("the time %j is %j", (given, ms) => {
  expect(timeOf(given)).toBe(ms);
});
