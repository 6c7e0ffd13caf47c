import type { Run, Task } from "../../core/record/run.ts";
import type { Settings } from "../../core/schema/program.ts";
import { digest } from "../host/ids.ts";

/** Ids are derived, so that any invocation can name a span that another will export. */
export const traceIdOf = ({ uid }: Run, { traceparent }: Settings): string => traceparent?.split("-")[1] ?? digest(uid);

export const spanIdOf = ({ uid }: Run, name: string): string => digest(uid, name).slice(0, 16);

export const attemptName = (taskId: unknown, attempt: unknown): string => `task ${taskId} ${attempt}`;

/** What to hand to whatever a span calls. With telemetry off, the submitter's own context passes through. */
export const traceparentOf = (run: Run, settings: Settings, span: string | Task): string | undefined =>
  settings.traced
    ? `00-${traceIdOf(run, settings)}-${spanIdOf(run, typeof span === "string" ? span : attemptName(span.id, span.attempts))}-01`
    : settings.traceparent;
