import type { Change } from "../record/change.ts";
import type { ModelResult } from "../record/results.ts";
import type { Task } from "../record/run.ts";
import { done, failed, type Progress } from "../record/step.ts";
import { addWork, removeTask, takeResult } from "../record/tasks.ts";
import { SUMMARY } from "../schema/compaction.ts";
import { DEFAULTS } from "../values/limits.ts";
import { findSlot, setSlots } from "../values/scope.ts";
import type { Slot } from "../values/slots.ts";

const taskOf = ({ run, plan: { program } }: Change): Task | undefined =>
  program.summarizer && run.tasks.find(({ owner }) => owner?.step === program.summarizer?.key);

/** Compacts the conversation once, before the first step. A summary is a model task that belongs to no step. */
export function pollCompaction(change: Change): Progress {
  const { run, plan, values } = change;
  const { compaction } = plan.settings;
  const { summarizer, manifest } = plan.program;
  if (!compaction || run.root.next > 0 || findSlot(values, [run.root.scope], SUMMARY)) return done();

  const finish = (strategy: string, summary: Slot): Progress => {
    setSlots(values, run.root.scope, { [SUMMARY]: summary });
    change.emit("context.reduced", undefined, { scope: "messages", strategy, ...compaction });
    return done();
  };
  if (!summarizer) return finish("prune", { is: null });

  const task = taskOf(change);
  if (!task) {
    const owner = { step: summarizer.key, frame: change.nextId() };
    const timeoutMs = manifest.limits?.providerTimeoutMs ?? DEFAULTS.modelTimeoutMs;
    addWork(change, owner, { kind: "model", transcript: values.newList(owner.frame) }, timeoutMs);
    return undefined;
  }
  const result = takeResult<ModelResult>(change, task.id);
  if (!result) return undefined;
  if (!("failure" in result)) return finish("summarize", result.text);
  if (manifest.messages?.context?.strategy === "summarize") return failed(result.failure);
  change.emit("diagnostic", undefined, { code: "CONTEXT_SUMMARY_FAILED", message: result.failure.message });
  return finish("prune", { is: null });
}

export function abandonCompaction(change: Change): void {
  const task = taskOf(change);
  if (task) removeTask(change.run, task.id);
}
