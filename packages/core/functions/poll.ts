import type { Change } from "../record/change.ts";
import { isIrreversible } from "../record/doubts.ts";
import type { Branch, FunctionState } from "../record/frames.ts";
import { isOwnFault, type Run, type Stop } from "../record/run.ts";
import { done, failed, type Progress } from "../record/step.ts";
import { leasedWork } from "../record/tasks.ts";
import { isWaitType, pathOfKey, typeOfKey } from "../schema/function-steps.ts";
import { abandonBranch, locate, pollStep } from "../steps/block.ts";
import { failure } from "../values/errors.ts";
import { LIMITS } from "../values/limits.ts";
import { record } from "./journal.ts";
import { partsOf, removeBranch, shelve } from "./shelf.ts";

/** Mistakes in the function's own code. Its `catch` would only hide them. */
const MISTAKES = ["STEP_RESULT_INVALID", "STEP_NESTED"];

const isCatchable = (stop: Stop): boolean => isOwnFault(stop) && !MISTAKES.includes(stop.error?.code ?? "");

export const workingBranches = ({ root }: Run): Branch[] =>
  root.branches.filter(({ step }) => !isWaitType(typeOfKey(`${step}`)));

/** Waits that ran out while no process looked settle as they would have: the earliest first. */
function inOrder({ root, waits }: Run): Branch[] {
  const deadlines = new Map(waits.map(({ owner, deadline }) => [owner?.frame, deadline]));
  return root.branches.toSorted((a, b) => (deadlines.get(a.frame) ?? 0) - (deadlines.get(b.frame) ?? 0));
}

function pollBranch(change: Change, state: FunctionState, branch: Branch, fanOut: number): Stop | undefined {
  const { run } = change;
  const at = locate(change, branch, [run.root.scope], fanOut);
  const progress = pollStep(at, branch);
  if (!progress) return undefined;
  if ("done" in progress) {
    const { output } = progress;
    change.emit("step.completed", at.owner, undefined, { output });
    removeBranch(change, branch);
    record(change, state, { step: `${branch.step}`, frame: branch.frame, output });
    if (change.ending) state.returned ??= { output };
    return undefined;
  }
  // Its event waits until it is known whether the function goes on.
  if (isCatchable(progress)) return void shelve(change, state, branch, progress);
  if (progress.error) change.emit("step.failed", at.owner, { error: progress.error, handled: false });
  // After a resume it is to be made as the code then deployed calls it.
  if (Object.values(partsOf(run, branch)).every(({ length }) => !length)) shelve(change, state, branch);
  return { step: branch.step, ...progress };
}

function tooManyResults(change: Change): Stop {
  const last = change.events.findLast(({ owner }) => owner)?.owner?.step;
  const where = last ? `, at the step "${pathOfKey(`${last}`)}"` : "";
  const message = `The function's steps have given more than the limit of ${LIMITS.functionResultBytes / 2 ** 20} MB${where}. Return less from each, such as a link, or move work to sub-runs.`;
  return failed(failure("VALUE_TOO_LARGE", message));
}

/** Moves a function's steps on. Once it has returned, the run waits only for the irreversible calls that are under way. */
export function pollFunction(change: Change, state: FunctionState): Progress {
  const { run } = change;
  const fanOut = Math.max(1, workingBranches(run).length);
  for (const branch of inOrder(run)) {
    const stop = pollBranch(change, state, branch, fanOut);
    if (stop) return stop;
  }
  if (!state.returned) return state.bytes > LIMITS.functionResultBytes ? tooManyResults(change) : undefined;
  if (leasedWork(run).some((task) => isIrreversible(change.plan, task))) return undefined;
  for (const branch of run.root.branches.splice(0)) {
    const at = locate(change, branch, [run.root.scope]);
    abandonBranch(at, branch);
    change.emit("step.closed", at.owner);
  }
  return done(state.returned.output);
}
