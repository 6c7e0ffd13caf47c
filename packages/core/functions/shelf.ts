import type { Change } from "../record/change.ts";
import { direct } from "../record/children.ts";
import type { Branch, FunctionState, PromptState, Shelved } from "../record/frames.ts";
import type { Run, Stop } from "../record/run.ts";
import type { At } from "../record/step.ts";
import { isWaitType } from "../schema/function-steps.ts";
import { abandonBranch, locate } from "../steps/block.ts";
import { takeUpWait } from "../steps/kept.ts";
import { write } from "../steps/prompt/state.ts";
import { copyOf } from "../values/json.ts";
import { record } from "./journal.ts";

/*
 * A step that has failed, or that the function no longer waits for, leaves the record whole. If the function calls it
 * again, after a resume or in another race, it goes on from there, under its frame and so with its idempotency keys.
 */

export function partsOf({ tasks, waits, children }: Run, { frame }: Branch): Omit<Shelved, "branch"> {
  const isOwn = ({ owner }: { owner?: { frame: number } }): boolean => owner?.frame === frame;
  return { tasks: tasks.filter(isOwn), waits: waits.filter(isOwn), children: children.filter(isOwn) };
}

export function removeBranch({ run }: Change, branch: Branch): void {
  run.root.branches = run.root.branches.filter((other) => other !== branch);
}

/** With `stop`, the function is told that the step has failed. */
export function shelve(change: Change, state: FunctionState, branch: Branch, stop?: Stop): void {
  const { run, values } = change;
  const shelved = values.put(copyOf({ branch, ...partsOf(run, branch) }));
  abandonBranch(locate(change, branch, [run.root.scope]), branch);
  removeBranch(change, branch);
  const told = stop && values.put({ reason: stop.reason, error: stop.error });
  record(change, state, { step: `${branch.step}`, frame: branch.frame, stop: told, shelved });
}

/** Gives the branch what it had, as far as that still holds for what the function has now called it with. */
export function unshelve(at: At, branch: Branch, shelved: Shelved): void {
  const { change, node, owner } = at;
  const { branch: before, tasks, waits, children } = copyOf(shelved);
  const { type } = node.step;
  const isChanged = before.call?.hash !== branch.call?.hash;
  const prompt = before.state as PromptState | undefined;
  const hasActed = type === "prompt" ? !!prompt?.proposed : !isWaitType(type) && type !== "sub-run";
  if (isChanged && !hasActed && !children.some(({ acted }) => acted)) return;

  branch.state = before.state;
  // An approval was for the call as it was.
  if (isChanged && prompt && type === "tool") delete prompt.approved;
  if (isChanged && prompt && type === "prompt")
    write(at, prompt, { kind: "opening", bindings: at.variables.bind(node.uses) });
  change.run.tasks.push(...tasks);
  for (const wait of waits) if (wait.owner) takeUpWait(at, wait);
  for (const child of children) {
    change.run.children.push(Object.assign(child, { owner }));
    direct(child, { want: "run", resumes: child.directive.resumes + 1 });
  }
}
