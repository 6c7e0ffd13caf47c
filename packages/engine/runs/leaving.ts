import type { Outcome, Standing } from "../../core/record/inputs.ts";
import type { Run, Task } from "../../core/record/run.ts";
import { hasUntriedPeer } from "../../core/record/tasks.ts";
import type { Failure } from "../../core/values/errors.ts";
import type { Ports } from "../host/ports.ts";

/* Processes that share a store need not have the same code, config or secrets. One that lacks something leaves the task. */

/** Each says, or for a function's step may say, that the host lacks something, and is raised before any call goes out. */
const LACKS =
  /^(SECRET_MISSING|PACKAGE_MISSING|STEP_INVALID|TOOL_NOT_DEPLOYED|CODE_DISABLED|EGRESS_REFUSED|(AGENT|FUNCTION|PLUGIN|PROVIDER|MODEL|CONNECTION|COLLECTOR)_NOT_FOUND)$/;

/** The peers matter only to a run that has a task which was left. */
export const standingOf = ({ drivers }: Pick<Ports, "drivers">, { tasks }: Run): Standing => ({
  host: drivers.host,
  peers: tasks.some(({ left }) => left) ? drivers.peers?.() : undefined,
});

/** The outcome that leaves the task, if the error is a lack and some other process may not share it. */
export function leftIfLacking({ drivers }: Pick<Ports, "drivers">, task: Task, error?: Failure): Outcome | undefined {
  if (!error || !LACKS.test(error.code) || !hasUntriedPeer(task, drivers.peers?.())) return undefined;
  return {
    type: "left",
    error: { ...error, message: `It is left to another process. ${error.message}`, retryable: true },
  };
}
