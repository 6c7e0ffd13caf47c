import { blockName, type Source, underWay } from "../forks/gather.ts";
import type { Change } from "../record/change.ts";
import type { FunctionState, Shelved } from "../record/frames.ts";
import type { Inheritance, Kept, KeptStep } from "../record/kept.ts";
import { keyOfCall, pathOfKey, typeOfKey } from "../schema/function-steps.ts";
import { suggest } from "../schema/parse.ts";
import { invalid } from "../values/errors.ts";
import { own } from "../values/json.ts";
import { entriesFrom } from "../values/pages.ts";
import { fold, isSettled, record } from "./journal.ts";
import { withSteps } from "./plan.ts";

/* A function's fork shares the original's journal. The steps that had not settled are kept as a manifest's are. */

/** All that a function has done, by the paths of its steps. */
export function gatherFunction(source: Source, { journal }: FunctionState): Kept {
  const { run, plan, values } = source;
  const latest = [...fold(new Map(), entriesFrom(values, journal, 0))];
  const ended = source.ended.get(blockName());
  values.getAll(latest.flatMap(([, entry]) => (isSettled(entry) ? [] : (entry.shelved ?? []))));
  const offShelf = ({ branch, ...parts }: Shelved): KeptStep =>
    underWay({ ...source, run: { ...run, ...parts }, plan: withSteps(plan, run, values, [branch]) }, run.root, branch);
  const inJournal = latest.map(([path, entry]): [string, KeptStep] => {
    const { step, frame, shelved, output } = entry;
    if (shelved && !isSettled(entry)) return [path, offShelf(values.get(shelved))];
    return [path, { type: typeOfKey(step), frame, done: own(ended, path)?.done ?? { output } }];
  });
  const live = run.root.branches.map((branch) => [pathOfKey(`${branch.step}`), underWay(source, run.root, branch)]);
  return Object.fromEntries([...Object.entries(run.root.kept ? values.get(run.root.kept) : {}), ...inJournal, ...live]);
}

/** The steps that were called before `from`, and so cannot depend on it, and the frame that they lie below. */
export function calledBefore(from: string, kept: Kept): { kept: Kept; keepBelow: number } {
  const keepBelow = own(kept, from)?.frame;
  if (keepBelow === undefined) {
    const message = `The run has no step "${from}". ${suggest(from, Object.keys(kept).slice(0, 2000))}`;
    throw invalid("REQUEST_INVALID", [{ path: ["from"], message }]);
  }
  const before = Object.entries(kept).filter(([, { frame, done }]) => done && frame < keepBelow);
  return { kept: Object.fromEntries(before), keepBelow };
}

export function inheritJournal(change: Change, state: FunctionState, inherits: Inheritance): void {
  const { run, values } = change;
  if (!inherits.function) return;
  const { journal, bytes, keepBelow } = inherits.function;
  const { count, recent, pages } = journal;
  Object.assign(state, {
    journal: { count, recent: [...recent], pages: [...pages] },
    bytes,
    seen: count,
    actedOn: count,
  });
  record(change, state, { keepBelow });
  const steps = Object.entries(inherits.kept).toSorted(([, a], [, b]) => a.frame - b.frame);
  for (const [path, { type, frame, done }] of steps)
    if (done) change.emit("step.kept", { step: keyOfCall(type, path), frame }, undefined, done);
  run.root.kept = values.put(Object.fromEntries(steps.filter(([, { done }]) => !done)));
}
