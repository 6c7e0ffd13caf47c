import * as z from "zod";
import { jsonObject, name } from "../../../core/schema/fields.ts";
import { invalid } from "../../../core/values/errors.ts";
import { isObject, type Json } from "../../../core/values/json.ts";
import { timeOf, timeProblem } from "../../../core/values/time.ts";
import { fieldsOf } from "../metadata.ts";
import { status, stopReason } from "./shapes.ts";

const MAX_FIELDS = 8;

const moment = z.union([z.string(), z.number()]).transform((value, context) => {
  // In a URL, a plus sign that is not escaped arrives as a space.
  const given = typeof value === "string" ? value.replace(/(T[\d:.]+) (\d\d:?\d\d)$/, "$1+$2") : value;
  const message = timeProblem(given);
  if (message) context.addIssue({ code: "custom", message });
  return timeOf(given) ?? 0;
});

const wanted = jsonObject.superRefine((metadata, context) => {
  const { length } = fieldsOf(metadata);
  const isPlain = (value: Json | undefined): boolean =>
    isObject(value)
      ? Object.keys(value).length > 0 && Object.values(value).every(isPlain)
      : value !== null && !Array.isArray(value);
  const message = !Object.values(metadata).every(isPlain)
    ? "Give each field one text, number or boolean"
    : length > MAX_FIELDS && `Give at most ${MAX_FIELDS} fields`;
  if (message) context.addIssue({ code: "custom", message });
});

/** Which runs a list or a bulk action is of. */
export const runFilter = z.strictObject({
  status: status.optional(),
  stopReason: stopReason.optional(),
  agent: name.optional(),
  root: z.boolean().optional().describe("Leaves out sub-runs"),
  metadata: wanted.optional().describe("Compared as text. In a URL, write metadata.KEY=VALUE"),
  from: moment.optional().describe("Created at or after this time"),
  to: moment.optional().describe("Created before this time"),
});

export type RunFilter = z.output<typeof runFilter>;

export function checkPeriod({ from = 0, to }: RunFilter): void {
  if (to === undefined || from < to) return;
  const message = "This must be later than from. A date alone is its midnight in UTC, so give the day after the last";
  throw invalid("REQUEST_INVALID", [{ path: ["to"], message }]);
}
