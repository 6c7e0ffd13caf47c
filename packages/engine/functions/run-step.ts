import type { Outcome } from "../../core/record/inputs.ts";
import { TOOL_FATAL } from "../../core/record/run.ts";
import { idempotencyKeyOf } from "../../core/record/tasks.ts";
import { nodeAt } from "../../core/schema/program.ts";
import { type Failure, failure } from "../../core/values/errors.ts";
import { stackOf } from "../net/stack.ts";
import type { Assignment } from "../runs/assignment.ts";
import { withoutSecrets } from "../tasks/secrets.ts";
import { traceparentOf } from "../telemetry/ids.ts";
import { describeThrown, effectOfThrow, isFatal } from "../tools/tool-error.ts";
import { RETURN_DATA, storable } from "./result.ts";

const MAX_ERROR_LENGTH = 4000;

/** The code of a step has called another. */
export class Nested extends Error {}

/** Credentials are looked for in the whole message, since a cut could leave half of one. */
export function messageThrown({ host }: Assignment["engine"], thrown: unknown): string {
  const outcome = withoutSecrets(host, { type: "unknown", cause: describeThrown(thrown) });
  return ("cause" in outcome ? outcome.cause : "").slice(0, MAX_ERROR_LENGTH).toWellFormed();
}

/** The function's `catch` is given the message, the name and the code. */
function failureFrom({ engine }: Assignment<"run">, path: string, thrown: unknown): Failure {
  const message = messageThrown(engine, thrown);
  if (thrown instanceof Nested) return failure("STEP_NESTED", message);
  if (isFatal(thrown)) return failure(TOOL_FATAL, `The step "${path}" failed: ${message}`);
  const { name, code } = (thrown ?? {}) as Record<string, unknown>;
  const short = (value: unknown): string | undefined => (typeof value === "string" ? value.slice(0, 100) : undefined);
  return failure("STEP_FAILED", message, { name: short(name), code: short(code) });
}

/** `step.run`. What a throw says of the effect is read as a tool's is. */
export async function runStep(assignment: Assignment<"run">): Promise<Outcome> {
  const { engine, run, plan, task, signal, timer, code } = assignment;
  const { once, again } = task.job;
  // The operator who resumed the run must say what the earlier call did.
  if (again && !task.repeats) return { type: "unknown", cause: "This call failed before." };
  const { step, path } = nodeAt(plan.program, task.owner.step);
  const { runId, tenant } = run;
  const [idempotencyKey, traceparent] = [idempotencyKeyOf(run, task), traceparentOf(run, plan.settings, task)];

  signal.throwIfAborted();
  if (once) timer.checkLease();
  timer.acted = true;
  try {
    const result = storable(await code?.({ runId, tenant, stepId: step.id, idempotencyKey, traceparent, signal }));
    if (!("problem" in result)) return { type: "result", ...result };
    const message = `The step "${path}" ran, and its result cannot be stored: ${result.problem}. ${RETURN_DATA}`;
    return { type: "result", error: failure("STEP_RESULT_INVALID", message), mayHaveActed: once };
  } catch (thrown) {
    const [effect, stack] = [effectOfThrow(thrown), stackOf(thrown)];
    if (once && effect === "unknown")
      return {
        type: "unknown",
        cause: `It threw: ${messageThrown(engine, thrown).slice(0, 500).replace(/\.$/, "")}.`,
        stack,
      };
    const [error, mayHaveActed] = [failureFrom(assignment, path, thrown), once && effect !== "none"];
    return { type: "result", error, stack, mayHaveActed, repeatable: !mayHaveActed && error.code === "STEP_FAILED" };
  }
}
