import { expect, test } from "vitest";
import { lastTime, timesOf } from "./cron.ts";

const [HOUR, YEAR] = [3_600_000, [Date.UTC(2027, 0, 1, 12), Date.UTC(2028, 0, 1, 12)]];

test.each([
  ["30 2 * * *", "Europe/Berlin"],
  ["30 1 * * *", "America/New_York"],
  ["15 2 * * *", "Australia/Lord_Howe"],
  ["0 0 * * *", "America/Santiago"],
])("%s in %s has one time on each day of a year, from wherever it is counted", (cron, timeZone) => {
  const next = timesOf({ cron, timeZone });
  const times = [];
  for (let time = next(YEAR[0]); time < YEAR[1]; time = next(time)) times.push(time);
  const day = new Intl.DateTimeFormat("en", { timeZone });
  expect([times.length, new Set(times.map((time) => day.format(time))).size]).toEqual([365, 365]);
  for (const [at, time] of times.slice(0, -1).entries())
    for (const later of [0.4, 0.9]) expect(next(time + later * HOUR)).toBe(times[at + 1]);
});

test("an hourly line keeps its rhythm through the hour that repeats", () => {
  const [next, night] = [timesOf({ cron: "0 * * * *", timeZone: "Europe/Berlin" }), Date.UTC(2027, 9, 30, 23)];
  for (let n = 0; n < 4; n++) expect(next(night + n * HOUR)).toBe(night + (n + 1) * HOUR);
});

test("the last time of a long stretch takes few looks", () => {
  const next = timesOf({ cron: "* * * * * *" });
  let looks = 0;
  expect([lastTime((after) => ++looks && next(after), YEAR[0], YEAR[1] + 500), looks]).toEqual([YEAR[1], 2]);
});
