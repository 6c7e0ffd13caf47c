import type { Query } from "../place.ts";
import type { Point } from "./chart.tsx";

/** Days are UTC, and both ends are included. */
export type Period = { from: string; to: string };

const DAY_MS = 86_400_000;

/** Past this many days, the chart has a bar for each month. */
const MAX_DAYS = 92;

const dayOf = (time: number): string => new Date(time).toISOString().slice(0, 10);

export function presets(now: number): Record<string, Period> {
  const [year, month] = [new Date(now).getUTCFullYear(), new Date(now).getUTCMonth()];
  const last = (days: number): Period => ({ from: dayOf(now - (days - 1) * DAY_MS), to: dayOf(now) });
  return {
    "7 days": last(7),
    "30 days": last(30),
    "90 days": last(90),
    "This month": { from: dayOf(Date.UTC(year, month, 1)), to: dayOf(now) },
    "Last month": { from: dayOf(Date.UTC(year, month - 1, 1)), to: dayOf(Date.UTC(year, month, 0)) },
  };
}

/** The last 30 days, unless the address says otherwise. The server refuses a day that is none. */
export function periodOf({ from, to }: Query, now: number): Period {
  const usual = presets(now)["30 days"] as Period;
  return { from: from ?? usual.from, to: to ?? usual.to };
}

/** One point for each day or month of the period. A long period begins with its first usage. */
export function pointsOf({ from, to }: Period, amounts: [day: string, amount: number][]): Point[] {
  const isLong = Date.parse(to) - Date.parse(from) >= MAX_DAYS * DAY_MS;
  const [first, last] = isLong ? [amounts[0]?.[0] ?? to, amounts.at(-1)?.[0] ?? to] : [from, to];
  const nameOf = (day: string): string => (isLong ? day.slice(0, 7) : day);
  const sums = new Map<string, number>();
  for (let time = Date.parse(first); time <= Date.parse(last); time += DAY_MS) sums.set(nameOf(dayOf(time)), 0);
  for (const [day, amount] of amounts) sums.set(nameOf(day), (sums.get(nameOf(day)) ?? 0) + amount);
  return [...sums].map(([day, amount]) => ({ day, amount }));
}
