import { pollFunction } from "../functions/poll.ts";
import type { Change } from "../record/change.ts";
import { direct } from "../record/children.ts";
import { callIdOf, namedCall, tasksInDoubt } from "../record/doubts.ts";
import type { Order } from "../record/inputs.ts";
import { tooLarge } from "../record/results.ts";
import type { Work } from "../record/run.ts";
import {
  isActive,
  isFinal,
  type Parent,
  type Resolution,
  type Run,
  STATUS_OF,
  type Stop,
  type Task,
} from "../record/run.ts";
import type { Progress } from "../record/step.ts";
import { failed } from "../record/step.ts";
import { finishTask, isWork, replayOf, type Unfinished, type WorkTask } from "../record/tasks.ts";
import { limitProblem } from "../record/tree-limits.ts";
import { isAtGate, openSignalWaits } from "../record/waits.ts";
import { abandonBlock, outputProblem, pollBlock } from "../steps/block.ts";
import { abandonCompaction, pollCompaction } from "../steps/compact.ts";
import { maskResult } from "../steps/prompt/calls.ts";
import type { Failure } from "../values/errors.ts";
import { failure } from "../values/errors.ts";
import type { Slot } from "../values/slots.ts";
import { MAX_LOST, withdrawLease } from "./leases.ts";

/** A failed run keeps its frames and tasks, so that a resume goes on from the task that failed. */
export function stop(change: Change, why: Stop, want: "halt" | "interrupt" = "halt"): void {
  const { run } = change;
  run.stop = why;
  if (STATUS_OF[why.reason] !== "failed") {
    abandonCompaction(change);
    abandonBlock(change, run.root, []);
  }
  for (const child of run.children) {
    if (child.owner && child.status !== "failed") direct(child, { want });
  }
}

export function cancel(change: Change, error?: Failure): void {
  const { status, stop: earlier } = change.run;
  const isOver = status === "failed" || (earlier && isFinal(STATUS_OF[earlier.reason]));
  if (!isOver) stop(change, { reason: "cancelled", error });
}

/** Fails the run and its children without waiting for their workers. */
export function interrupt(change: Change, why: Stop): void {
  for (const task of change.run.tasks) if (task.lease && isWork(task)) withdrawLease(change, task);
  stop(change, why, "interrupt");
}

function finalOutput({ run: { flagged }, values }: Change, last: Slot | undefined): Slot | undefined {
  if (!flagged) return last;
  return flagged.items.count === 1 ? values.entries<Slot>(flagged.items)[0] : flagged;
}

/** A function that kills its process would otherwise be run for ever. */
function functionLost(run: Run): Stop | undefined {
  if ((replayOf(run)?.lost ?? 0) < MAX_LOST) return undefined;
  const message = `The worker was lost ${MAX_LOST} times while it ran the agent's function. Look in the step function's logs for a crash or a lack of memory, and move heavy work into step.run. Then resume the run.`;
  return failed(failure("ATTEMPTS_EXHAUSTED", message));
}

function pollRoot(change: Change): Progress {
  const { run, plan } = change;
  if (run.function) return functionLost(run) ?? pollFunction(change, run.function);
  return pollBlock(change, plan.program.roots, run.root, { scopes: [], fanOut: 1 });
}

/** Runs the agent on until it needs I/O again. */
export function advance(change: Change): void {
  const { run, plan, now } = change;
  if (run.stop || isAtGate(run)) return;
  const prepared = run.turn && run.turn.stage !== "open" ? undefined : pollCompaction(change);
  const progress = prepared && "done" in prepared ? pollRoot(change) : prepared;
  const overLimit = limitProblem(run);
  if (overLimit && !(progress && "reason" in progress)) {
    stop(change, failed(overLimit));
  } else if (progress && "done" in progress) {
    const output = finalOutput(change, progress.output);
    const oversized = output && tooLarge(output);
    stop(change, oversized ? failed(oversized) : (outputProblem(change, output) ?? { reason: "completed", output }));
  } else if (progress) {
    (progress.reason === "timeout" ? interrupt : stop)(change, progress);
  } else if (run.deadline !== undefined && run.deadline <= now) {
    const message = `The run took longer than its timeoutMs (${plan.settings.timeoutMs}). Resume it, or submit it with more time.`;
    interrupt(change, { reason: "timeout", error: failure("EXECUTION_TIMEOUT", message) });
  }
}

const retry = (task: Task): Task =>
  Object.assign(task, {
    result: undefined,
    attempts: 0,
    lost: undefined,
    postponed: undefined,
    waitedOut: undefined,
    left: undefined,
  });

const FAILURE_CODES: Partial<Record<Work["kind"], string>> = {
  tool: "TOOL_FAILED",
  function: "NODE_FAILED",
  run: "STEP_FAILED",
};

function applyResolution({ values }: Change, task: WorkTask, resolution: Resolution): void {
  const { job } = task;
  delete task.doubt;
  if ("retry" in resolution) {
    retry(task).repeats = (task.repeats ?? 0) + 1;
  } else if ("error" in resolution) {
    const code = FAILURE_CODES[job.kind] ?? "WEBHOOK_FAILED";
    finishTask(task, { attested: true, error: failure(code, resolution.error) });
  } else {
    const output = job.kind === "tool" ? maskResult(values.get(job.call), resolution.output) : resolution.output;
    finishTask(task, { attested: true, output: values.put(output) });
  }
}

/** Settles one call in doubt, or passes the answer to the sub-run that has the call. Each log on the way says by whom. */
export function settleCall(change: Change, resolution: Resolution): void {
  const { run, values } = change;
  const { callId = namedCall(run.stop) ?? "", decidedBy, keyId } = resolution;
  const task = tasksInDoubt(change).find((one) => callIdOf(run.runId, one) === callId);
  const child = run.children.find(({ owner, doubts }) => owner && doubts?.includes(callId));
  if (task) applyResolution(change, task, resolution);
  else if (child) direct(child, { resolution: values.put({ ...resolution, callId }) });
  else return;
  const answer = "retry" in resolution ? "retry" : "error" in resolution ? "error" : "output";
  change.emit("call.resolved", (task ?? child)?.owner, { callId, answer, decidedBy, keyId });
}

/** Tasks that gave up while the run was stopping get their attempts back, as the one that stopped it does. */
export function reopen(change: Change): void {
  const { run, values } = change;
  delete run.stop;
  delete run.deadline;
  change.resuming = true;
  if (run.function) Object.assign(run.function, { wakes: true, returned: undefined });
  // A run that has stopped is told of no signal.
  for (const wait of openSignalWaits(run)) wait.asked += 1;
  for (const task of run.tasks) {
    const result = task.result && (values.get(task.result) as Partial<Unfinished>);
    if (result?.failure && !result.unknown) retry(task);
  }
  for (const child of run.children)
    if (child.owner) direct(child, { want: "run", resumes: child.directive.resumes + 1 });
}

export const isFailing = (run: Run): boolean => run.stop !== undefined && isActive(run.status);

const orphaned = ({ runId }: Parent): Stop =>
  failed(failure("PARENT_STOPPED", `The parent run ${runId} has failed. Resume that run to continue this one.`));

/** A child does as its parent's latest directive says. */
export function obey(change: Change, order: Order): void {
  const { run } = change;
  const { parent } = run;
  if (!parent || order.serial <= parent.serial) return;
  const resumed = order.resumes > parent.resumes;
  parent.serial = order.serial;
  parent.resumes = order.resumes;
  run.budget = order.budget;
  if (isFinal(run.status)) return;
  // The parent may have stopped again before this run heard of the resume. The operator's answer counts all the same.
  if (order.resolution && (resumed || order.resolution.callId)) settleCall(change, order.resolution);
  if (namedCall(run.stop) && namedCall(run.stop) === order.resolution?.callId) run.stop = orphaned(parent);
  if (order.want === "cancel") cancel(change);
  else if (order.want === "run" && resumed && run.stop) reopen(change);
  else if (order.want === "interrupt") interrupt(change, run.stop ?? orphaned(parent));
  else if (order.want === "halt" && !run.stop) stop(change, orphaned(parent));
}
