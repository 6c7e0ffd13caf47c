import { z } from "zod";
import { asText, type Json } from "./json.ts";

/** Milliseconds, or text such as "30s" and "1h30m". */
export type Duration = number | string;

export const DAY_MS = 86_400_000;
const LONGEST_MS = 3660 * DAY_MS;

const UNITS: [RegExp, number][] = [
  [/^(ms|millis(econds?)?)$/, 1],
  [/^(s|secs?|seconds?)$/i, 1000],
  // A capital M could be a month.
  [/^(m|[Mm]in(ute)?s?)$/, 60_000],
  [/^(h|hrs?|hours?)$/i, 3_600_000],
  [/^(d|days?)$/i, DAY_MS],
  [/^(w|weeks?)$/i, 7 * DAY_MS],
];

const PART = /(\d+(?:\.\d+)?)\s*([a-z]+)\s*/giy;

function msInText(text: string): number {
  const parts = text.length <= 100 ? [...text.matchAll(PART)] : [];
  if (!text || parts.map(([whole]) => whole).join("") !== text) return Number.NaN;
  const unitOf = (name = ""): number => UNITS.find(([pattern]) => pattern.test(name))?.[1] ?? Number.NaN;
  return parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * unitOf(unit), 0);
}

/** Undefined when the value is no duration. */
export function msOf(value: unknown): number | undefined {
  const ms = typeof value === "string" ? msInText(value.trim()) : value;
  return typeof ms === "number" && ms >= 0 && ms <= LONGEST_MS ? Math.round(ms) : undefined;
}

const quoted = (value: unknown): string => JSON.stringify(asText(value as Json).slice(0, 100));

export const durationProblem = (value: unknown): string | undefined =>
  msOf(value) === undefined
    ? `${quoted(value)} is not a duration of up to ten years. Write a number and its unit, such as 500ms, 30s, 15m, 2h, 3d or 1h30m`
    : undefined;

const ISO = z.union([z.iso.datetime({ offset: true }), z.iso.datetime({ offset: true, precision: -1 }), z.iso.date()]);

/** As seconds this is in the year 5138, and as milliseconds in 1973. */
const MOST_SECONDS = 1e11;

/** The end of the year 9999. A later time has no ISO form. */
export const LAST_DATE_MS = 253_402_300_799_000;

/** Undefined when the value names no one moment. A date alone is its midnight in UTC. */
export function timeOf(value: unknown): number | undefined {
  const text = asText(value as Json).trim();
  if (/^\d{9,15}(\.\d+)?$/.test(text)) {
    const ms = Math.round(Number(text) * (Number(text) < MOST_SECONDS ? 1000 : 1));
    return ms <= LAST_DATE_MS ? ms : undefined;
  }
  // Databases write a space for the T, and shorten the offset.
  const iso = text
    .replace(/^([\d-]{10}) /, "$1T")
    .replace(/(T[\d:.]+) ?([+-]\d\d):?(\d\d)?$/, (_, time, hours, minutes = "00") => `${time}${hours}:${minutes}`);
  return ISO.safeParse(iso).success ? Date.parse(iso) : undefined;
}

export const timeProblem = (value: unknown): string | undefined =>
  timeOf(value) === undefined
    ? `${quoted(value)} is not a time. Write it with its zone, such as 2030-01-31T09:00:00+01:00, or as a Unix time`
    : undefined;

export const isoOf = (time: number): string => new Date(time).toISOString();
