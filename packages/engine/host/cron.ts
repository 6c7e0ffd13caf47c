import { Cron } from "croner";
import { issue } from "../../core/schema/check.ts";
import { suggest } from "../../core/schema/parse.ts";
import type { Schedule } from "../../core/schema/schedule.ts";
import type { Issue } from "../../core/values/errors.ts";
import { messageOf } from "../../core/values/errors.ts";

type Timing = Pick<Schedule, "cron" | "timeZone">;

/** The first time after a moment, if there is one. */
export type NextTime = (after: number) => number | undefined;

/**
 * A time that the clocks skip comes as they change, and one that they repeat comes the first time. A line that runs
 * every hour keeps its rhythm through both.
 */
export function timesOf({ cron, timeZone = "UTC" }: Timing): NextTime {
  const pattern = new Cron(cron.trim(), { timezone: timeZone.trim(), sloppyRanges: true });
  return (after) => pattern.nextRun(new Date(after))?.getTime();
}

/** The last time in a stretch. It looks back in growing steps, since the stretch can hold millions. */
export function lastTime(next: NextTime, after: number, until: number): number | undefined {
  for (let back = 1000; ; back *= 2) {
    let last: number | undefined;
    for (let time = next(Math.max(after, until - back)); time !== undefined && time <= until; time = next(time))
      last = time;
    if (last !== undefined || until - back <= after) return last;
  }
}

const EXAMPLE = 'Write minute, hour, day, month and weekday, such as "30 2 * * *". A sixth field, in front, is seconds';

function cronProblem(cron: string): string | undefined {
  const fields = cron.trim().split(/\s+/).length;
  if (!/^\s*@\w+\s*$/.test(cron) && (fields < 5 || fields > 6 || cron.includes(":")))
    return `This has ${fields} field${fields === 1 ? "" : "s"}. ${EXAMPLE}`;
  if (fields === 6 && /^\s*(\S+\s+){2}(\?|(\S+\s+){2}\?)/.test(cron))
    return "This is in EventBridge's form, whose last field is the year. Leave that field out";
  try {
    return timesOf({ cron })(Date.now()) === undefined
      ? "This names no date that exists. Check the day and the month"
      : undefined;
  } catch (error) {
    return `${messageOf(error).replace(/^Cron\w*: |\.$/g, "")}. ${EXAMPLE}`;
  }
}

function isZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

/** Abbreviations are refused, since BST is Bangladesh's and EST has no summer time. */
function zoneProblem(timeZone: string): string | undefined {
  if (/^(UTC|GMT)$|\//i.test(timeZone) && isZone(timeZone)) return undefined;
  const zones = Intl.supportedValuesOf("timeZone");
  const city = zones.find((zone) => zone.toLowerCase().endsWith(`/${timeZone.toLowerCase().replaceAll(" ", "_")}`));
  const hint = city ? `Did you mean "${city}"?` : suggest(timeZone, zones);
  return `"${timeZone}" is not a time zone. ${hint.startsWith("Did") ? hint : "Write a region and a city, such as Europe/Berlin, or UTC"}`;
}

export const timingIssues = ({ cron, timeZone = "UTC" }: Timing, base: Issue["path"]): Issue[] => [
  ...issue([...base, "cron"], cronProblem(cron)),
  ...issue([...base, "timeZone"], zoneProblem(timeZone.trim())),
];
