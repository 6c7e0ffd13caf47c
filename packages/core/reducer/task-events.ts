import type { Change } from "../record/change.ts";
import type { Attempt, Details } from "../record/events.ts";
import type { Owner } from "../record/run.ts";
import type { WorkTask } from "../record/tasks.ts";
import type { RunStep } from "../schema/function-steps.ts";
import type { CodeStep, PromptStep, WebhookStep } from "../schema/manifest.ts";
import { labelOf, modelOf } from "../schema/models.ts";
import { nodeAt } from "../schema/program.ts";
import type { Failure } from "../values/errors.ts";
import type { Slot } from "../values/slots.ts";

const EVENTS = {
  model: { started: "model.started", retry: "model.retry", ended: "model.failed" },
  tool: { started: "model.tool.started", retry: "model.tool.retry", ended: "model.tool.completed" },
  webhook: { started: "webhook.attempt.started", retry: "webhook.retry.scheduled", ended: "webhook.attempt.completed" },
  function: { started: "function.started", retry: "function.retry", ended: "function.completed" },
  run: { started: "function.started", retry: "function.retry", ended: "function.completed" },
  code: { started: "code.execution.started", retry: "code.execution.retry", ended: "code.execution.completed" },
} as const;

function describe({ plan, values }: Change, { id, job, owner, attempts, timeoutMs }: WorkTask): Attempt {
  const { step } = nodeAt(plan.program, owner.step);
  const task = { taskId: id, attempt: attempts };
  switch (job.kind) {
    case "model": {
      const model = modelOf(plan.program.manifest, step as PromptStep, job.fallback);
      return Object.assign(task, labelOf(model, plan.settings.profiles), { purpose: job.stage });
    }
    case "tool": {
      const call = values.get(job.call);
      return { ...task, toolCallId: call.id, toolName: call.name };
    }
    case "webhook": {
      const { method = "POST", retries = 0 } = step as WebhookStep;
      return { ...task, method, maximumAttempts: retries + 1 };
    }
    case "function":
      return task;
    case "run":
      return { ...task, effect: (step as RunStep).effect ?? "irreversible" };
    case "code":
      return { ...task, language: (step as CodeStep).language, timeoutMs, sandbox: "step" };
  }
}

/** The check of a tool step's call is the engine's own business. Readers see the call itself. */
const isCheck = ({ plan }: Change, { job, owner }: WorkTask): boolean =>
  job.kind === "function" && nodeAt(plan.program, owner.step).step.type === "tool";

export function announceAttempt(change: Change, task: WorkTask): void {
  if (isCheck(change, task)) return;
  change.emit(EVENTS[task.job.kind].started, task.owner, describe(change, task));
}

export function announceRetry(change: Change, task: WorkTask, error: Failure, delayMs: number): void {
  if (isCheck(change, task) || task.measures) return;
  const retry = {
    reason: "retryable-error",
    nextAttempt: task.attempts + 1,
    delayMs,
    status: error.details?.status,
    error,
  };
  change.emit(EVENTS[task.job.kind].retry, task.owner, { ...describe(change, task), ...retry });
}

export function announceEnd(
  change: Change,
  task: WorkTask,
  end: { output?: Slot; error?: Failure; details?: Details },
): void {
  if (isCheck(change, task)) return;
  // Readers are not told of an attempt that only measures a request, unless it fails the call.
  if (task.measures) announceAttempt(change, task);
  const { output, error, details } = end;
  const data = { ...describe(change, task), ...details, failed: error !== undefined, errorCode: error?.code, error };
  change.emit(EVENTS[task.job.kind].ended, task.owner, data, { output });
}

/** Puts a stack with the event that tells of its error, if there is one from the index `from` on. */
export function keepStack(change: Change, owner: Owner | undefined, text: string, from: number): void {
  const stack = change.values.put(text);
  const told = change.events.slice(from).find(({ data }) => data?.error);
  if (told) told.slots = { ...told.slots, stack };
  else change.emit("diagnostic", owner, { code: "CODE_THREW" }, { stack });
}
