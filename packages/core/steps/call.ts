import { stopInDoubt } from "../record/doubts.ts";
import type { WorkResult } from "../record/results.ts";
import { done, failed, type StepType } from "../record/step.ts";
import { addWork, takeResult } from "../record/tasks.ts";
import type { CodeStep, WebhookStep } from "../schema/manifest.ts";
import { DEFAULTS } from "../values/limits.ts";

/** A step that is one task. */
const callStep = <S extends WebhookStep | CodeStep>(defaultTimeoutMs: number): StepType<S, { task?: number }> => ({
  begin: () => ({}),

  poll({ change, node: { step, uses }, owner, variables }, state) {
    state.task ??= addWork(
      change,
      owner,
      { kind: step.type, bindings: change.values.put(variables.bind(uses)) },
      step.timeoutMs ?? defaultTimeoutMs,
    );
    const result = takeResult<WorkResult>(change, state.task);
    if (!result) return undefined;
    if ("failure" in result && result.unknown) return stopInDoubt(change, state.task);
    delete state.task;
    if ("failure" in result) return failed(result.failure);
    return result.error ? failed(result.error) : done(result.output);
  },
});

export const webhookStep = callStep<WebhookStep>(DEFAULTS.webhookTimeoutMs);
export const codeStep = callStep<CodeStep>(DEFAULTS.codeTimeoutMs);
