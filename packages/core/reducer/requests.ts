import type { Change } from "../record/change.ts";
import { namedCall, openDoubts } from "../record/doubts.ts";
import type { Input } from "../record/inputs.ts";
import { isActive, isBusy, isFinal, type Run } from "../record/run.ts";
import { isOverBudget } from "../record/tasks.ts";
import { StepwellError } from "../values/errors.ts";
import { findSlot, setSlots } from "../values/scope.ts";
import { callbacksOwed } from "./callbacks.ts";
import { isFailing, reopen, settleCall } from "./lifecycle.ts";

type Resume = Extract<Input, { type: "resume" }>;
type HandOver = Extract<Input, { type: "hand over" }>;

const conflict = (code: string, message: string): StepwellError => new StepwellError("conflict", code, message);

/** A run that went on beside its fork would do the same things again. */
function replaced({ forkedTo, rerunBy }: Run): StepwellError {
  const fork = forkedTo ?? rerunBy?.at(-1);
  const how = forkedTo ? "taken over" : "run again from a step";
  const message = `The run was ${how} by ${fork}. Go on with that one, or fork this one from a step.`;
  return new StepwellError("conflict", "RUN_FORKED", message, { forkedTo, rerunBy });
}

/** The hash of the resume that went by this name, if there has been one. */
function earlier({ run, values }: Change, name: string): unknown {
  const slot = run.resumes && findSlot(values, [run.resumes], name);
  return slot && values.get(slot);
}

/** A resume is known again by its key, or by the call that it answers. One that has neither is known only by its body. */
function repeatOf(
  change: Change,
  { attempt, ifAttempt, resolution, hash, key }: Resume,
): "repeat" | StepwellError | undefined {
  const { run } = change;
  const byKey = key && earlier(change, `key ${key}`);
  if (byKey === hash) return "repeat";
  if (byKey)
    return conflict("IDEMPOTENCY_CONFLICT", "This Idempotency-Key was used for a different resume. Use a new one.");
  if (ifAttempt !== undefined && ifAttempt !== run.cursor.attempt)
    return conflict(
      "RUN_CHANGED",
      "The run has been resumed since you looked, so this had no effect. Look at it again.",
    );
  const callId = resolution?.callId;
  if (callId) {
    const byCall = earlier(change, `call ${callId}`);
    if (!byCall || (!isActive(run.status) && openDoubts(change).includes(callId))) return undefined;
    return byCall === hash
      ? "repeat"
      : conflict("CALL_SETTLED", `The call ${callId} was already settled with another answer, which stands.`);
  }
  // Someone has resumed it since the caller looked, perhaps this same request, whose write landed unseen.
  if (attempt < run.cursor.attempt) return "repeat";
  if (!resolution || key || !earlier(change, `body ${hash}`)) return undefined;
  const named = namedCall(run.stop);
  if (!named) return "repeat";
  const message = `The same answer has settled an earlier call, so this may be a repeat of it. If it is meant for ${named}, give that as callId.`;
  return conflict("CALL_ID_REQUIRED", message);
}

function refusalOf(change: Change, { resolution }: Resume): StepwellError | undefined {
  const { run } = change;
  if (isFinal(run.status))
    return conflict("RUN_FINISHED", `The run is ${run.status}, which is final. Submit a new run.`);
  if (run.parent) return conflict("RUN_IS_CHILD", `This is a sub-run. Resume its root, ${run.parent.root.runId}.`);
  if (run.forkedTo || run.rerunBy) return replaced(run);
  const open = openDoubts(change);
  const named = namedCall(run.stop);
  const callId = resolution?.callId ?? named ?? "";
  if (isFailing(run) || (isActive(run.status) && open.includes(callId))) {
    const message = "The run is failing, and its last tasks are still settling. Resume it once it has failed.";
    return conflict("RUN_STOPPING", message);
  }
  if (!resolution) {
    const message = `The call ${named} has an unknown outcome. Resume with that callId, and with \`outcome\` (what it did) or \`retry: true\`.`;
    return open.includes(callId) ? conflict("OUTCOME_REQUIRED", message) : undefined;
  }
  if (open.includes(callId)) return undefined;
  const message = open.length
    ? `${callId ? `No call in doubt has the id ${callId.slice(0, 200)}` : "Name the call that this answers"}. As callId, give one of: ${open.join(", ")}.`
    : "No call has an unknown outcome. Resume without `callId`, `outcome` and `retry`.";
  return conflict("NO_UNKNOWN_OUTCOME", message);
}

function remember({ run, values }: Change, { resolution, hash, key }: Resume): void {
  const names = [
    key && `key ${key}`,
    resolution && `call ${resolution.callId ?? namedCall(run.stop)}`,
    resolution && !resolution.callId && `body ${hash}`,
  ];
  for (const name of names) {
    if (!name) continue;
    run.resumes ??= {};
    setSlots(values, run.resumes, { [name]: { is: hash } });
  }
}

export function resume(change: Change, input: Resume): StepwellError | undefined {
  const { run } = change;
  const { budget, resolution } = input;
  const obstacle = repeatOf(change, input) ?? refusalOf(change, input);
  if (obstacle) return obstacle === "repeat" ? undefined : obstacle;
  if (budget) run.budget = { ...run.budget, ...budget };
  if (run.stopReason === "budget_exhausted" && isOverBudget(run)) {
    const { totalTokens, costMicroUsd = 0 } = run.usage;
    return conflict(
      "BUDGET_EXHAUSTED",
      `The run has used ${totalTokens} tokens and $${costMicroUsd / 1e6}. Resume it with a budget above that.`,
    );
  }
  remember(change, input);
  if (resolution) settleCall(change, resolution);
  if (run.stop) reopen(change);
  // The code may have changed while the run has waited.
  else if (run.function && !isActive(run.status)) run.function.wakes = true;
  return undefined;
}

/** Why no fork can take the run over as it stands. */
export function handOverRefusal(change: Pick<Change, "run" | "values">): StepwellError | undefined {
  const { run } = change;
  if (run.forkedTo || run.rerunBy) return replaced(run);
  if (isFailing(run) || (run.status === "failed" && isBusy(run)))
    return conflict("RUN_STOPPING", "The run is failing, and its last tasks are still settling. Fork it in a moment.");
  if (run.status !== "failed") {
    const message = `The run is ${run.status}, and only a failed run can be taken over. To run it again from a step once it has stopped, give \`from\`.`;
    return conflict("RUN_NOT_FAILED", message);
  }
  const [callId] = openDoubts(change);
  if (!callId) return undefined;
  const message = `The call ${callId} has an unknown outcome, and a fork could repeat it. Settle it with a resume first, and fork the run if it fails again.`;
  return new StepwellError("conflict", "OUTCOME_REQUIRED", message, { callId });
}

const MAX_RERUNS = 100;

function rerunRefusal(run: Run): StepwellError | undefined {
  if (run.forkedTo) return replaced(run);
  if ((run.rerunBy?.length ?? 0) < MAX_RERUNS) return undefined;
  const message = `The run has been forked from a step ${MAX_RERUNS} times, which is the limit. Submit a new run.`;
  return conflict("FORK_LIMIT_EXCEEDED", message);
}

/** The commit is written with the fork's first, so of two take-overs, or a fork and a resume, only one goes on. */
export function handOver(change: Change, { to, attempt, rerun }: HandOver): StepwellError | undefined {
  const { run } = change;
  const refusal = rerun ? rerunRefusal(run) : handOverRefusal(change);
  if (refusal) return refusal;
  if (run.cursor.attempt !== attempt)
    return conflict("RUN_CHANGED", "The run was resumed while it was being forked. Look at it, then fork it again.");
  if (rerun) run.rerunBy = [...(run.rerunBy ?? []), to];
  else run.forkedTo = to;
  return undefined;
}

/** After this commit the run reads as gone. */
export function markDeleted({ run }: Change): StepwellError | undefined {
  if (!run.stop || isActive(run.status))
    return conflict("RUN_NOT_FINISHED", `The run is ${run.status}. Cancel it before deleting it.`);
  const { unposted, held, starved } = run.bill;
  if (unposted.steps || held || starved || run.children.some(({ status }) => isActive(status))) {
    return conflict(
      "RUN_STOPPING",
      "The run is still posting its charges or stopping its sub-runs. Try again in a moment.",
    );
  }
  run.deleted = true;
  return undefined;
}

/** Once a deleted run owes no callback, it stays due until all of its parts are removed. */
export function beginErasing({ run }: Change): void {
  if (!run.deleted || callbacksOwed(run) || run.unlisting) return;
  run.deleting = true;
  run.tasks = [];
}
