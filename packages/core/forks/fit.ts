import type { FrameStates, LoopState, PromptState } from "../record/frames.ts";
import type { Inheritance, Kept, KeptChild, KeptStep } from "../record/kept.ts";
import { isFinal } from "../record/run.ts";
import type { Manifest, Step } from "../schema/manifest.ts";
import { suggest } from "../schema/parse.ts";
import { compile, type Node, type Program, topOf } from "../schema/program.ts";
import { invalid, StepwellError } from "../values/errors.ts";
import { canonical, own } from "../values/json.ts";
import { basisOf, callersOf } from "./gather.ts";

/* Holds kept work against the agent that is to go on from it. */

export interface Fitting {
  agents?: Record<string, Manifest>;
  /** The variables that the fork is given anew, lower-cased. */
  replaced: Set<string>;
  /** Names the sub-run that is being looked at. */
  within?: string;
}

export const misfit = (stepId: string, message: string): StepwellError =>
  new StepwellError("invalid", "FORK_MISMATCH", message, { stepId });

/** Whether anything would be done or paid for twice if the step began anew. */
export function holdsWork(step: KeptStep): boolean {
  const { type, state, done, oversized, tasks = [], waits = [], children = [], iterations = [] } = step;
  const inAny = (kept: Kept = {}): boolean => Object.values(kept).some((inner) => inner.threw || holdsWork(inner));
  const { next = 0, iterations: live = [] } = type === "loop" ? ((state ?? {}) as Partial<LoopState>) : {};
  return (
    Boolean(done ?? oversized) ||
    (type === "prompt" && state !== undefined) ||
    (type === "run" && (state as FrameStates["run"] | undefined)?.threw === true) ||
    tasks.some(({ result }) => result) ||
    waits.some((wait) => ("decision" in wait && wait.decision) || ("result" in wait && wait.result)) ||
    children.some(({ status, inherits }) => isFinal(status) || inAny(inherits?.kept)) ||
    next > live.filter((one) => !one.done).length ||
    iterations.some(inAny)
  );
}

function refuse({ within }: Fitting, id: string, problem: string, fix = "Give the step its old id and type"): never {
  const where = within ? ` of the sub-run "${within}"` : "";
  const message = `The run has work to keep of the step "${id}"${where}, and the agent ${problem}. ${fix}.`;
  throw misfit(id, `${message} A fork from a step would do that work again.`);
}

/** Under another id, the call that threw would be a new one, and nothing would hold it back. */
function requireNoRenaming(id: string, { threw }: KeptStep, nodes: Node[]): void {
  const renamed = threw && callersOf(threw.tool, nodes).find((caller) => !threw.callers.includes(caller));
  if (!renamed) return;
  const message = `The step "${id}" failed in a call to ${threw.tool} that may have acted, and the new step "${renamed}" would call it again.`;
  throw misfit(id, `${message} Make that a tool step with the id "${id}", and the fork asks what the call did.`);
}

function fitChild(fitting: Fitting, step: Step, child: KeptChild): KeptChild {
  if (isFinal(child.status)) return child;
  const ref = step.type === "sub-run" ? step.manifestRef : child.agent;
  const manifest = ref === undefined && step.type === "sub-run" ? step.manifest : own(fitting.agents, ref ?? "");
  if (!manifest) return refuse(fitting, step.id, `no longer calls "${ref}"`, "Keep that call");
  if (step.type === "sub-run" && step.detach) return refuse(fitting, step.id, "now detaches it", "Remove detach");
  const { inherits } = child;
  const below = { agents: fitting.agents, replaced: new Set<string>(), within: ref ?? step.id };
  return {
    ...child,
    inherits: inherits && fitInheritance(below, inherits, compile(manifest)),
  };
}

/** A function's steps are not known until it calls them, so each is fitted then. */
export function fitInheritance(fitting: Fitting, inherits: Inheritance, { manifest, roots }: Program): Inheritance {
  if (!manifest.function === !inherits.function)
    return manifest.function ? inherits : { ...inherits, kept: fitKept(fitting, inherits.kept, roots) };
  const [id] = Object.entries(inherits.kept).find(([, step]) => step.threw || holdsWork(step)) ?? [];
  if (id === undefined) return { ...inherits, kept: {}, function: undefined };
  const [was, is] = manifest.function ? ["manifest", "function"] : ["function", "manifest"];
  return refuse(fitting, id, `is now a ${is}`, `Keep it a ${was} for this run`);
}

function fitStep(fitting: Fitting, kept: KeptStep, { step, children, uses }: Node): KeptStep {
  if (kept.done || kept.skipped || !kept.state) return kept;
  const basis = basisOf(step);
  const isChanged =
    canonical(basis ?? null) !== canonical(kept.basis ?? null) ||
    (basis !== undefined && uses.some((id) => fitting.replaced.has(id)));
  if (isChanged && step.type === "tool") {
    // An approval was for the call as it was.
    const state = { ...(kept.state as PromptState), approved: undefined };
    const isMade = kept.tasks?.length;
    return { ...kept, basis, ...(isMade ? { state } : { state: { ...state, round: undefined }, waits: undefined }) };
  }
  if (isChanged && !holdsWork(kept)) return { type: kept.type, frame: kept.frame };
  if (isChanged && step.type === "loop") {
    const fix =
      "Leave the loop's source and its variables as they were. Mend the steps inside it, or have it skip bad items";
    refuse(fitting, step.id, "or a replaced variable gives that loop other items or names", fix);
  }
  return {
    ...kept,
    children: kept.children?.map((child) => fitChild(fitting, step, child)),
    iterations: kept.iterations?.map((iteration) => fitKept(fitting, iteration, children)),
  };
}

/** The kept work as these steps can take it up. Throws if any would be lost. */
export function fitKept(fitting: Fitting, kept: Kept, nodes: Node[]): Kept {
  const byId = new Map(nodes.map((node) => [node.step.id, node]));
  const fitted = Object.entries(kept).flatMap(([id, step]) => {
    const node = byId.get(id);
    if (node?.step.type === step.type) return [[id, fitStep(fitting, step, node)]];
    requireNoRenaming(id, step, nodes);
    if (!holdsWork(step)) return [];
    return refuse(fitting, id, node ? `makes it a ${node.step.type} step, not a ${step.type} step` : "lacks it");
  });
  return Object.fromEntries(fitted);
}

function requireTop(program: Program, from: string): Node {
  const node = program.roots.find(({ step: { id } }) => id === from);
  if (node) return node;
  const inner = program.nodes.find(({ step, path, parent }) => parent && (step.id === from || path === from));
  const names = program.roots.map(({ step: { id } }) => id);
  const message = inner
    ? `The step "${from}" is inside a loop. Fork from "${topOf(inner).step.id}", or name no step to go on where the run failed`
    : `The agent has no step "${from}". ${suggest(from, names)}`;
  throw invalid("REQUEST_INVALID", [{ path: ["from"], message }]);
}

/** The part of a run's work that lies before the step `from` of the new program. `old` is the run's own. */
export function keptBefore(from: string, kept: Kept, old: Program, program: Program): Kept {
  const { index } = requireTop(program, from);
  const idsOf = (nodes: Node[]): Set<string> => new Set(nodes.map(({ step: { id } }) => id));
  const [before, again] = [idsOf(program.roots.slice(0, index)), idsOf(program.roots.slice(index))];
  const cut = old.roots.find(({ step: { id } }) => again.has(id))?.index ?? old.roots.length;
  const wanted = old.roots.filter((node) => before.has(node.step.id) || node.index < cut);
  const entries = wanted.flatMap(({ step: { id } }) => {
    const step = own(kept, id);
    if (step?.done || step?.skipped) return [[id, step]];
    if (!before.has(id)) return [];
    const message = `The run did not finish the step "${id}", which comes before "${from}". Fork from "${id}", or take a failed run over with no step named.`;
    throw misfit(id, message);
  });
  const result: Kept = Object.fromEntries(entries);
  const later = old.roots.filter(({ step: { id } }) => own(kept, id) && !own(result, id));
  for (const [id, { guessed, wrote = {} }] of Object.entries(result)) {
    const lost = guessed && Object.keys(wrote).find((name) => later.some(({ writes }) => writes.has(name)));
    if (lost) throw misfit(id, `${notSaved(lost)} Fork from "${id}".`);
  }
  return result;
}

export const notSaved = (variable: string): string =>
  `A later step may have changed the variable "${variable}", and the release that began this run did not save it.`;
