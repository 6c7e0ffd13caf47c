import { expect, it } from "vitest";
import { findRoom, spend, type Windows } from "./window.ts";

it.each([1, 7, 600, 5000])("a rate of %i a minute holds over every minute, and is nearly used up", (requests) => {
  const [rate, windows, times] = [{ perMs: 60_000, requests }, {} as Windows, [] as number[]];
  for (let now = 0, n = 0; now < 180_000; n++) {
    const { at, window } = findRoom(rate, windows, { tokens: 0, ahead: 0, luck: (n * 0.618) % 1, now });
    windows[window] = spend(windows[window] ?? [], rate.perMs, at, 1, 0);
    times.push(at);
    now = at + (n % 7);
  }
  expect(times.filter((time, at) => times[at + requests] - time < rate.perMs)).toEqual([]);
  expect(times.length).toBeGreaterThanOrEqual(2.7 * requests);
  expect(Math.max(...Object.values(windows).map(({ length }) => length))).toBeLessThanOrEqual(22);
});
