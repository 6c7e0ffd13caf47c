import { callIdOf } from "../../core/record/doubts.ts";
import type { Block, GraphState, LoopState } from "../../core/record/frames.ts";
import type { Run, Stop } from "../../core/record/run.ts";
import { beginTurnMigration } from "./turn.ts";

/** Format 1 named a call in doubt by its run and its task. */
function nameCall(stop: Stop | undefined): string | undefined {
  const details = stop?.reason === "outcome_unknown" ? stop.error?.details : undefined;
  if (details) details.callId = callIdOf(String(details.runId), { id: Number(details.taskId) });
  return details?.callId as string | undefined;
}

/** Moves a field to its new name. */
function rename(holder: object | undefined, from: string, to: string): void {
  if (!holder || !(from in holder)) return;
  Object.assign(holder, { [to]: Reflect.get(holder, from) });
  Reflect.deleteProperty(holder, from);
}

function renameRounds({ branches }: Block): void {
  for (const { state } of branches) {
    rename(state, "turn", "round");
    const { iterations = [], visits = [] } = (state ?? {}) as Partial<LoopState & GraphState>;
    for (const { block } of [...iterations, ...visits]) if (block) renameRounds(block);
    if (state && "branches" in state) renameRounds(state);
  }
}

/** Brings a record of Stepwell 0.1.0 to format 2, in place. Its log is read as it is. */
export function fromFormat1(run: Run): void {
  renameRounds(run.root);
  rename(run.parent, "told", "reported");
  for (const wait of run.waits) wait.kind = "approval";
  run.fatesAfter = run.serial;
  beginTurnMigration(run);
  nameCall(run.stop);
  for (const child of run.children) {
    const callId = nameCall(child.stop);
    if (callId) child.doubts = [callId];
    // Whether it has made calls was not kept.
    child.acted = true;
  }
  // The runs that waited for credit were listed by their ids.
  run.bill.starved &&= run.runId;
  // A request that may have gone out once must go out again under the same key.
  run.numbersKeys = true;
  // How many callbacks it owed was not kept, so until it has caught up it shows no fewer than one.
  if (run.callback) Object.assign(run.callback, { total: 0, done: 0 });
  // Right for the root's own children. Those further down share what they remember of calls with their siblings alone.
  if (run.parent) run.parent.root.uid = run.parent.uid;
}

export const beganInFormat1 = ({ fatesAfter }: Run): boolean => fatesAfter !== undefined;
