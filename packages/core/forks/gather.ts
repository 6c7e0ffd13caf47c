import type { Change } from "../record/change.ts";
import { childRunId } from "../record/children.ts";
import type { Block, Branch, FrameStates, LoopState, PromptState } from "../record/frames.ts";
import type { Kept, KeptChild, KeptStep } from "../record/kept.ts";
import type { WorkResult } from "../record/results.ts";
import { type Child, isFinal, type Task } from "../record/run.ts";
import type { Unfinished } from "../record/tasks.ts";
import type { Entry } from "../record/transcript.ts";
import { slotsNamed } from "../record/variables.ts";
import type { Step, ToolStep } from "../schema/manifest.ts";
import { type Node, nodeAt } from "../schema/program.ts";
import { emptyBlock } from "../steps/block.ts";
import { type Json, own } from "../values/json.ts";
import type { List } from "../values/slots.ts";
import { emptyMeter } from "../values/usage.ts";

/* Reads a stopped run's work out of its record, in a form that does not depend on its manifest. */

/** The steps that have ended, by the name of their block, as the run's log tells of them. */
export type Ended = Map<string, Kept>;

export const blockName = (parentFrame?: number, iteration?: number): string =>
  parentFrame === undefined ? "" : `${parentFrame}/${iteration}`;

export type Source = Pick<Change, "run" | "plan" | "values"> & { ended: Ended };

export function basisOf(step: Step): Json | undefined {
  switch (step.type) {
    case "loop": {
      const { source, delimiter, maxIterations, itemVariable, indexVariable } = step.loop;
      return { source, delimiter, maxIterations, itemVariable, indexVariable };
    }
    case "tool":
      return { tool: step.tool, input: step.input };
    case "sleep":
      return { duration: step.duration, until: step.until };
    case "wait":
      return { signal: step.signal, key: step.key, timeout: step.timeout, lookback: step.lookback };
    case "approval":
      return { prompt: step.prompt, timeoutMs: step.timeoutMs };
    default:
      return undefined;
  }
}

/** The ids of the steps that name a tool, among these and the steps inside them. */
export const callersOf = (tool: string, nodes: Node[]): string[] =>
  nodes.flatMap(({ step, children }) =>
    (step.type === "tool" && step.tool === tool) || (step.type === "prompt" && step.tools?.includes(tool))
      ? step.id
      : callersOf(tool, children),
  );

function thrownBy({ values, plan }: Source, { id, tool }: ToolStep, transcript: List): KeptStep["threw"] {
  if (!values.entries<Entry>(transcript).some((one) => one.kind === "result" && one.effect && one.error))
    return undefined;
  return { tool, callers: callersOf(tool, plan.program.roots).filter((caller) => caller !== id) };
}

/** A model is told of a tool's error, so for a prompt step that is a result like any other. */
function isSettled({ values }: Source, { result }: Task, node: Node): boolean {
  const { failure, error } = (result ? values.get(result) : {}) as Partial<Unfinished & WorkResult>;
  return result !== undefined && !failure && (!error || node.step.type === "prompt");
}

function childOf({ run, values }: Source, child: Child): KeptChild {
  const { id, launch, detached, directive, status, stop, acted, was = childRunId(run, id) } = child;
  const link = { id, launch, detached, directive, delivered: directive.serial, seen: 0, status, usage: emptyMeter() };
  if (isFinal(status)) return { ...link, stop, acted, was };
  const started = values.get(launch);
  // Whoever has the store puts the child's own work here, if it has begun.
  return { ...link, agent: "agent" in started ? started.agent : undefined, inherits: started.inherits };
}

/** The parts of a step's state that are worth going on from. What has not been settled is asked for anew. */
function progressOf(source: Source, node: Node, { frame, state, unstarted }: Branch): Partial<KeptStep> {
  const { run, values } = source;
  const isOwn = ({ owner }: { owner?: { frame: number } }): boolean => owner?.frame === frame;
  const [all, waits] = [run.tasks.filter(isOwn), run.waits.filter(isOwn)];
  const settled = all.filter((task) => isSettled(source, task, node));
  const children = [
    ...run.children.filter(isOwn).map((child) => childOf(source, child)),
    ...(unstarted ? values.get(unstarted) : []),
  ];
  const afresh = (tasks: Task[]): Task[] =>
    tasks.map((task) => {
      const { id, job, timeoutMs, repeats, result } = task;
      return { id, job, timeoutMs, repeats, attempts: 0, result: settled.includes(task) ? result : undefined };
    });

  if (node.step.type === "prompt") {
    const prompt = state as PromptState;
    const task = settled.find(({ id }) => id === prompt.task)?.id;
    if (!prompt.proposed && prompt.substitute === undefined && task === undefined) return {};
    const tasks = afresh(all.filter(({ id, job }) => job.kind === "tool" || id === task));
    return { state: { ...prompt, task }, tasks, waits, children };
  }
  if (node.step.type === "run") {
    const { task, threw } = state as FrameStates["run"];
    const hasThrown = all.some(({ result }) => result && (values.get(result) as WorkResult).mayHaveActed);
    return { state: { task: settled.length ? task : undefined, threw: threw || hasThrown }, tasks: afresh(settled) };
  }
  if (node.step.type === "tool") {
    const { task: _, round, ...rest } = state as PromptState;
    const tasks = afresh(settled.filter(({ job }) => job.kind === "tool"));
    const isDecided = waits.some((wait) => wait.kind === "approval" && wait.decision);
    const threw = thrownBy(source, node.step, rest.transcript);
    return tasks.length || isDecided ? { state: { ...rest, round }, tasks, waits, threw } : { state: rest, threw };
  }
  return settled.length || waits.length || children.length ? { state, tasks: afresh(settled), waits, children } : {};
}

function loopOf(source: Source, node: Node, frame: number, state: LoopState): Partial<KeptStep> {
  if (!state.next) return {};
  const iterations = state.iterations.map(({ block, position, done }) =>
    done ? {} : gather(source, node.children, block, blockName(frame, position + 1)),
  );
  const rewound = state.iterations.map((one) =>
    one.done ? one : { ...one, block: { ...emptyBlock(), scope: one.block.scope } },
  );
  return { state: { ...state, iterations: rewound }, iterations };
}

export function underWay(source: Source, block: Block, branch: Branch): KeptStep {
  const { frame, state, oversized } = branch;
  const node = nodeAt(source.plan.program, branch.step);
  const kept = { type: node.step.type, frame, oversized, basis: basisOf(node.step), hash: branch.call?.hash };
  if (node.step.type !== "loop") return { ...kept, ...(state && progressOf(source, node, branch)) };
  const wrote = slotsNamed(source.values, block.scope, node.writes);
  return { ...kept, wrote, ...(state && loopOf(source, node, frame, state as LoopState)) };
}

/** All that a block has done, with what it had itself kept for steps that it has not reached. */
export function gather(source: Source, nodes: Node[], block: Block, name = blockName()): Kept {
  const { values, plan, ended } = source;
  const earlier = block.kept && values.get(block.kept);
  const live = new Map(block.branches.map((branch) => [nodeAt(plan.program, branch.step), branch]));
  const keptOf = (node: Node): KeptStep | undefined => {
    if (node.index >= block.next) return own(earlier, node.step.id);
    const branch = live.get(node);
    if (branch && !branch.done) return underWay(source, block, branch);
    const step = own(ended.get(name), node.step.id);
    // A run of format 1 has no checkpoints, so its loops are taken to have left the variables as they are now.
    const isUnknown = step?.done && step.type === "loop" && !step.wrote;
    return isUnknown ? { ...step, wrote: slotsNamed(values, block.scope, node.writes), guessed: true } : step;
  };
  return Object.fromEntries(nodes.flatMap((node) => [keptOf(node) ?? []].flat().map((step) => [node.step.id, step])));
}

/** Each step of a tree of kept work, but not those of its sub-runs. */
export const keptSteps = (kept: Kept): KeptStep[] =>
  Object.values(kept).flatMap((step) => [step, ...(step.iterations ?? []).flatMap(keptSteps)]);
