import { askAgain } from "../record/approvals.ts";
import type { Change } from "../record/change.ts";
import { startChild } from "../record/children.ts";
import type { DataOf } from "../record/events.ts";
import type { Block, Branch, LoopState, PromptState } from "../record/frames.ts";
import { CHECKPOINTS, type Checkpoint, type Kept, type KeptChild, type KeptStep } from "../record/kept.ts";
import { isFinal, type Stop } from "../record/run.ts";
import type { At } from "../record/step.ts";
import type { Entry } from "../record/transcript.ts";
import type { Bindings } from "../record/variables.ts";
import type { QueueWait, Wait } from "../record/waits.ts";
import type { PromptStep, SubRunStep } from "../schema/manifest.ts";
import type { Node } from "../schema/program.ts";
import { copyOf, own } from "../values/json.ts";
import { setSlots } from "../values/scope.ts";
import { promptStep } from "./prompt/prompt.ts";
import { launchOf } from "./sub-run.ts";

/** Keeps variables that a later step could overwrite, so that a fork can find them as they are now. */
export function saveCheckpoint({ values }: Change, frame: number, wrote: Bindings): void {
  values.append(values.newList(CHECKPOINTS), { frame, wrote } satisfies Checkpoint);
}

export const keptOf = ({ values }: Change, { kept }: Block, { step }: Node): KeptStep | undefined =>
  kept && own(values.get(kept), step.id);

/** The step opens with its new prompt, and what came after its last tool result is asked for again. */
function reopenPrompt(at: At<PromptStep>, state: PromptState): void {
  const { values } = at.change;
  const [, ...entries] = values.entries<Entry>(state.transcript);
  const isMidway = state.round || state.outer || state.task !== undefined || state.substitute !== undefined;
  const kept = isMidway ? entries : entries.slice(0, entries.findLastIndex(({ kind }) => kind === "result") + 1);
  const { transcript, pass, record } = promptStep.begin(at);
  state.transcript = kept.reduce((list, entry) => values.append(list, entry), transcript);
  state.record = record && { ...record, used: state.record?.used ?? [] };
  if (!isMidway) state.pass = pass;
}

function reopenLoop({ change, owner }: At, { iterations }: LoopState, kept: Kept[] = []): void {
  for (const [at, { position, block, done }] of iterations.entries()) {
    if (done) continue;
    block.kept = change.values.put(kept[at] ?? {});
    change.emit("loop.iteration.started", owner, { iteration: position + 1, sourceIndex: position });
  }
}

export function takeUpWait({ change, owner }: At, wait: Exclude<Wait, QueueWait>): void {
  // A deadline that has passed meanwhile has no timer, and is seen at the start of a commit.
  change.unfinished ||= wait.deadline !== undefined && wait.deadline <= change.now;
  if (wait.kind === "approval" && !wait.decision) askAgain(change, { ...wait, owner });
  else if (wait.kind === "signal") change.run.waits.push({ ...wait, owner, listed: undefined, asked: wait.asked + 1 });
  else change.run.waits.push({ ...wait, owner });
}

function takeUpChild(at: At, { inherits, agent: _, ...child }: KeptChild): Stop | undefined {
  const { run, values } = at.change;
  if (isFinal(child.status)) {
    run.children.push({ ...child, owner: at.owner });
    return undefined;
  }
  const launch = at.node.step.type === "sub-run" ? launchOf(at as At<SubRunStep>) : values.get(child.launch);
  const started = startChild(at, { ...launch, inherits }, undefined, child.id);
  return typeof started === "number" ? undefined : started;
}

/** Starts the sub-runs that a step had under way. One that cannot start stays in the branch, for a resume or a fork. */
export function takeUpChildren(at: At, branch: Branch): Stop | undefined {
  const children = branch.unstarted ? at.change.values.get(branch.unstarted) : [];
  for (const [index, child] of children.entries()) {
    const stop = takeUpChild(at, child);
    if (stop && index) branch.unstarted = at.change.values.put(children.slice(index));
    if (stop) return stop;
  }
  delete branch.unstarted;
  return undefined;
}

/** Makes a branch of what an earlier run did of a step. A step that it skipped has none. */
export function takeUp(at: At, kept: KeptStep, begun: DataOf<"step.started"> | undefined): Branch | undefined {
  const { change, node, owner, scopes } = at;
  const { state, done, oversized, wrote, tasks = [], waits = [], children = [] } = copyOf(kept);
  if (wrote && scopes[0]) setSlots(change.values, scopes[0], wrote);
  if (done && wrote && !kept.guessed) saveCheckpoint(change, owner.frame, wrote);
  if (done) change.emit("step.kept", owner, begun, done);
  else change.emit(kept.skipped ? "step.skipped" : "step.started", owner, begun);
  if (kept.skipped) return undefined;

  if (state && node.step.type === "prompt") reopenPrompt(at as At<PromptStep>, state as PromptState);
  if (state && node.step.type === "loop") reopenLoop(at, state as LoopState, kept.iterations);
  change.run.tasks.push(...tasks.map((task) => ({ ...task, owner })));
  for (const wait of waits) if (wait.owner) takeUpWait(at, wait);
  return { ...owner, state, done, oversized, unstarted: children.length ? change.values.put(children) : undefined };
}
