import { FORMAT, type Run } from "../../core/record/run.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { fromFormat1 } from "./record.ts";

/** By the format that each reads, from 1. */
const MIGRATIONS = [fromFormat1];

/** A stored record in the present format. It is stored that way by its next commit. */
export function migrate(run: Run): Run {
  if (run.format > FORMAT) {
    const message = `The run ${run.runId} is stored in format ${run.format}, and this version of Stepwell reads up to ${FORMAT}. Upgrade Stepwell.`;
    throw new StepwellError("conflict", "FORMAT_TOO_NEW", message);
  }
  for (; run.format < FORMAT; run.format++) MIGRATIONS[run.format - 1]?.(run);
  return run;
}
