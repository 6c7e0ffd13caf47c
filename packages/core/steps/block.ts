import type { Change } from "../record/change.ts";
import { dismiss } from "../record/children.ts";
import { abandonCalls } from "../record/doubts.ts";
import type { Block, Branch } from "../record/frames.ts";
import { isBlank } from "../record/kept.ts";
import { isOwnFault, type Stop } from "../record/run.ts";
import { type At, done, failed, type Progress, type StepType } from "../record/step.ts";
import { hasRoom } from "../record/tree-limits.ts";
import { slotsNamed, Variables } from "../record/variables.ts";
import type { Step } from "../schema/manifest.ts";
import { mayAct, type Node, nodeAt, overlaps } from "../schema/program.ts";
import { failure } from "../values/errors.ts";
import { byteLength } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";
import type { Scope } from "../values/scope.ts";
import { type Slot, sizeOf } from "../values/slots.ts";
import { approvalStep } from "./approval.ts";
import { codeStep, webhookStep } from "./call.ts";
import { functionStep } from "./function.ts";
import { graphStep } from "./graph.ts";
import { keptOf, saveCheckpoint, takeUp, takeUpChildren } from "./kept.ts";
import { loopStep } from "./loop.ts";
import { promptStep } from "./prompt/prompt.ts";
import { runStep } from "./run.ts";
import { sequenceStep } from "./sequence.ts";
import { subRunStep } from "./sub-run.ts";
import { toolStep } from "./tool.ts";
import { sleepStep, waitStep } from "./wait.ts";

/** Where a block lies: in which scopes, and in which iteration of which frame. */
export type Place = { scopes: Scope[]; fanOut: number; parentFrame?: number; iteration?: number };

const STEP_TYPES: { [S in Step as S["type"]]: () => StepType<S> } = {
  // Functions, because steps that hold blocks import this module in turn.
  prompt: () => promptStep,
  loop: () => loopStep,
  approval: () => approvalStep,
  webhook: () => webhookStep,
  code: () => codeStep,
  "sub-run": () => subRunStep,
  graph: () => graphStep,
  sequence: () => sequenceStep,
  function: () => functionStep,
  run: () => runStep,
  tool: () => toolStep,
  sleep: () => sleepStep,
  wait: () => waitStep,
};

const typeOf = ({ type }: Step): StepType<Step> => STEP_TYPES[type]();

/** `onError: continue` never leads past what a person has refused or cancelled, at whatever depth. */
const REFUSALS = ["APPROVAL_REJECTED", "APPROVAL_EXPIRED", "SUB_RUN_CANCELLED"];

const mayContinue = (stop: Stop): boolean => isOwnFault(stop) && !REFUSALS.includes(stop.error?.code ?? "");

export const emptyBlock = (): Block => ({ next: 0, branches: [], scope: {} });

export function locate(change: Change, { step, frame, call }: Branch, around: Scope[], fanOut = 1): At {
  const scopes = call ? [call.given, ...around] : around;
  const node = nodeAt(change.plan.program, step);
  return {
    change,
    node,
    owner: { step, frame },
    scopes,
    fanOut,
    variables: new Variables(change.values, change.plan, scopes, node),
  };
}

export function outputProblem({ plan, values }: Change, output: Slot | undefined): Stop | undefined {
  const limit = plan.program.manifest.limits?.maxOutputBytes;
  if (!output || limit === undefined || byteLength(values.get(output)) <= limit) return undefined;
  return failed(
    failure(
      "OUTPUT_LIMIT_EXCEEDED",
      `The output is larger than limits.maxOutputBytes (${limit}). Raise the limit or ask for less.`,
    ),
  );
}

export function abandonBranch(at: At, branch: Branch): void {
  const { run } = at.change;
  if (branch.state !== undefined) typeOf(at.node.step).abandon?.(at, branch.state);
  abandonCalls(at.change, branch.frame);
  run.tasks = run.tasks.filter(({ owner }) => owner?.frame !== branch.frame);
  run.waits = run.waits.filter(({ owner }) => owner?.frame !== branch.frame);
  for (const child of run.children) if (child.owner?.frame === branch.frame) dismiss(child);
  delete branch.state;
}

export function abandonBlock(change: Change, block: Block, outer: Scope[]): void {
  for (const branch of block.branches) abandonBranch(locate(change, branch, [block.scope, ...outer]), branch);
  block.branches = [];
}

/** What any other step writes is its output, which its event has. */
function saveWrites({ change, node, owner, scopes: [scope = {}] }: At): void {
  if (node.step.type === "loop") saveCheckpoint(change, owner.frame, slotsNamed(change.values, scope, node.writes));
}

export function pollStep(at: At, branch: Branch): Progress {
  if (branch.oversized) return done(branch.oversized);
  const type = typeOf(at.node.step);
  branch.state ??= type.begin(at);
  return takeUpChildren(at, branch) ?? type.poll(at, branch.state);
}

function pollBranch(at: At, branch: Branch): Stop | undefined {
  const { change, node, owner } = at;
  let progress = pollStep(at, branch);
  if (progress && "done" in progress) {
    const problem = node.parent ? undefined : outputProblem(change, progress.output);
    delete branch.state;
    // A resume may run these again, for a smaller output.
    const isRepeatable = (node.step.type === "code" || node.step.type === "prompt") && !mayAct(node);
    branch.oversized = problem && !isRepeatable ? progress.output : undefined;
    progress = problem ?? progress;
  }
  if (!progress) return undefined;
  if ("done" in progress) {
    branch.done = { output: progress.output };
    if (!node.parent)
      change.emit("checkpoint.saved", undefined, {
        checkpointId: `${change.run.version + 1}`,
        nextStepIndex: node.index + 1,
      });
    change.emit("step.completed", owner, undefined, { output: progress.output });
    saveWrites(at);
    return undefined;
  }
  const { error } = progress;
  const handled = node.policies.onError === "continue" && mayContinue(progress);
  const output = handled ? change.values.put({ error: { code: error?.code, message: error?.message } }) : undefined;
  if (handled) abandonBranch(at, branch);
  if (error) change.emit("step.failed", owner, { error, handled }, { output });
  if (!handled) return { step: node.key, ...progress };
  branch.done = { output };
  saveWrites(at);
  return undefined;
}

function join({ change, node, variables }: At, block: Block, output: Slot | undefined): void {
  // Otherwise what an earlier iteration wrote would show through, unless the two ran side by side.
  if (!output && node.parent?.step.type === "loop" && node.step.outputVariable)
    variables.set([node.step.outputVariable], { is: null });
  if (!output) return;
  const { run, values } = change;
  block.last = output;
  if (node.step.outputVariable) variables.set([node.step.outputVariable], output);
  if (node.parent || !node.step.includeInFinalOutput) return;
  const { items, bytes } = run.flagged ?? { items: values.newList(0), bytes: 0 };
  run.flagged = { items: values.append(items, output), bytes: bytes + sizeOf(output) };
}

/**
 * A step may begin beside earlier ones that are not joined yet when it reads nothing that they write. Only steps
 * whose order nobody outside can see, tools' effects apart, run side by side.
 */
function mayOverlap(change: Change, node: Node, block: Block): boolean {
  const earlier = block.branches.map(({ step }) => nodeAt(change.plan.program, step));
  const running = block.branches.filter((branch) => !branch.done).length;
  return (
    running < (change.plan.settings.width ?? 1) &&
    earlier.length < LIMITS.branches &&
    hasRoom(change.run) &&
    [node, ...earlier].every(({ step }) => step.type === "prompt" || step.type === "code") &&
    !earlier.some(({ writes }) => overlaps(node.reads, writes))
  );
}

function fanOutOf({ plan }: Change, nodes: Node[], { step }: Branch, { fanOut }: Place): number {
  const isPrompt = nodeAt(plan.program, step).step.type === "prompt";
  return isPrompt ? fanOut * Math.min(plan.settings.width ?? 1, nodes.length) : fanOut;
}

/** Undefined for a step that is skipped. */
function beginBranch(change: Change, node: Node, block: Block, place: Place): Branch | undefined {
  const kept = keptOf(change, block, node);
  const branch = { step: node.key, frame: kept?.frame ?? change.nextId() };
  const at = locate(change, branch, [block.scope, ...place.scopes]);
  const begun = node.parent && { parentFrameId: place.parentFrame, iteration: place.iteration };
  if (kept && !isBlank(kept)) return takeUp(at, kept, begun);
  const runs = !node.when || node.when.evaluate(at.variables.lookup, change.cost);
  change.emit(runs ? "step.started" : "step.skipped", at.owner, begun);
  return runs ? branch : undefined;
}

/** Runs a list of steps as far as it can go. Sequential mode is parallel mode with a width of one. */
export function pollBlock(change: Change, nodes: Node[], block: Block, place: Place): Progress {
  const scopes = [block.scope, ...place.scopes];
  for (;;) {
    let stop: Stop | undefined;
    for (const branch of block.branches)
      if (!branch.done)
        stop ??= pollBranch(locate(change, branch, scopes, fanOutOf(change, nodes, branch, place)), branch);
    for (let head = block.branches[0]; head?.done; head = block.branches[0]) {
      join(locate(change, head, scopes), block, head.done.output);
      block.branches.shift();
    }
    if (stop) return stop;

    const node = nodes[block.next];
    const idle = block.branches.length === 0;
    if (!node || change.ending) return idle ? done(block.last) : undefined;
    if (!(idle || mayOverlap(change, node, block)) || !change.mayBegin()) return undefined;
    block.next += 1;
    const branch = beginBranch(change, node, block, place);
    if (branch) block.branches.push(branch);
  }
}
