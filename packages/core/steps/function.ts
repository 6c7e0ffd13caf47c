import { stopInDoubt } from "../record/doubts.ts";
import type { WorkResult } from "../record/results.ts";
import type { Stop } from "../record/run.ts";
import { type At, done, failed, type StepType } from "../record/step.ts";
import { addWork, takeResult } from "../record/tasks.ts";
import type { FunctionStep } from "../schema/turn-steps.ts";
import { DEFAULTS } from "../values/limits.ts";

export function callHost(
  at: At,
  state: { task?: number },
  timeoutMs: number,
  once?: true,
): WorkResult | Stop | undefined {
  const { change, node, owner, variables } = at;
  state.task ??= addWork(
    change,
    owner,
    { kind: "function", bindings: change.values.put(variables.bind(node.uses)), once },
    timeoutMs,
  );
  const result = takeResult<WorkResult>(change, state.task);
  if (!result) return undefined;
  if ("failure" in result && result.unknown) return stopInDoubt(change, state.task);
  delete state.task;
  if ("failure" in result) return failed(result.failure);
  if (result.error) return failed(result.error);
  variables.setAll(result.sets);
  return result;
}

export const functionStep: StepType<FunctionStep> = {
  begin: () => ({}),

  poll(at, state) {
    const { timeoutMs = DEFAULTS.toolTimeoutMs, effect } = at.node.step;
    const result = callHost(at, state, timeoutMs, effect === "irreversible" || undefined);
    return !result || "reason" in result ? result : done(result.output);
  },
};
