import { stopInDoubt } from "../record/doubts.ts";
import type { WorkResult } from "../record/results.ts";
import { done, failed, type StepType } from "../record/step.ts";
import { addWork, takeResult } from "../record/tasks.ts";
import type { RunStep } from "../schema/function-steps.ts";
import { DEFAULTS } from "../values/limits.ts";

export const runStep: StepType<RunStep> = {
  begin: () => ({}),

  poll({ change, node, owner }, state) {
    const { effect = "irreversible", retries, timeoutMs = DEFAULTS.toolTimeoutMs } = node.step;
    const once = effect === "irreversible" || undefined;
    state.task ??= addWork(change, owner, { kind: "run", once, retries, again: once && state.threw }, timeoutMs);
    const result = takeResult<WorkResult>(change, state.task);
    if (!result) return undefined;
    if ("failure" in result && result.unknown) return stopInDoubt(change, state.task);
    delete state.task;
    if ("failure" in result) return failed(result.failure);
    state.threw ||= result.mayHaveActed;
    return result.error ? failed(result.error) : done(result.output);
  },
};
