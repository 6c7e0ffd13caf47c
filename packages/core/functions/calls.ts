import { fitKept } from "../forks/fit.ts";
import type { Change } from "../record/change.ts";
import type { Branch, FunctionState, Pinned } from "../record/frames.ts";
import type { CalledStep, Calls } from "../record/inputs.ts";
import { isBlank, type KeptStep, PROMPT_FIELDS } from "../record/kept.ts";
import type { Stop } from "../record/run.ts";
import { type At, failed } from "../record/step.ts";
import { pathOfKey } from "../schema/function-steps.ts";
import { locate } from "../steps/block.ts";
import { takeUp } from "../steps/kept.ts";
import { failure, failureOf, StepwellError } from "../values/errors.ts";
import { canonical, own } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";
import { setSlots } from "../values/scope.ts";
import { record } from "./journal.ts";
import { withSteps } from "./plan.ts";
import { partsOf, removeBranch, shelve, unshelve } from "./shelf.ts";

/* What a function's calls do to its run. */

function pin({ values }: Change, state: FunctionState, { agents, profiles }: Pinned): void {
  const before: Pinned = state.pinned ? values.get(state.pinned) : {};
  const after = { agents: { ...before.agents, ...agents }, profiles: { ...before.profiles, ...profiles } };
  if (canonical(after) !== canonical(before)) state.pinned = values.put(after);
}

/** In a fork, goes on with what an earlier run had done of the step. Says whether there was any. */
function takeUpKept(at: At, branch: Branch, kept: KeptStep): boolean {
  const { change, node } = at;
  const replaced = new Set(kept.hash === branch.call?.hash ? [] : node.uses);
  const [fitted] = Object.values(
    fitKept({ agents: change.plan.settings.agents, replaced }, { [node.step.id]: kept }, [node]),
  );
  if (!fitted || isBlank(fitted)) return false;
  Object.assign(branch, takeUp(at, fitted, undefined));
  return true;
}

function begin(change: Change, state: FunctionState, called: CalledStep): Stop | undefined {
  const { run, values } = change;
  const { step, fields, given, hash, after, pinned } = called;
  const shelved = called.shelved && values.get(called.shelved);
  const kept = shelved ? undefined : run.root.kept && own(values.get(run.root.kept), pathOfKey(step));
  const call = { fields: values.put(fields), given: {}, hash };
  for (const [name, value = null] of Object.entries(given)) setSlots(values, call.given, { [name]: values.put(value) });
  const branch: Branch = { step, frame: shelved?.branch.frame ?? kept?.frame ?? change.nextId(), call };
  run.root.branches.push(branch);
  if (pinned) pin(change, state, pinned);
  const { program, settings } = withSteps(change.plan, run, values, [branch]);
  const all = new Map([...(change.plan.program.called ?? []), ...(program.called ?? [])]);
  change.plan = { program: { ...program, called: all }, settings };
  state.actedOn = Math.max(state.actedOn, after);
  if (!shelved) state.begun += 1;

  const at = locate(change, branch, [run.root.scope]);
  if (at.node.step.type === "prompt")
    values.append(values.newList(PROMPT_FIELDS), { frame: branch.frame, fields: call.fields });
  try {
    if (kept && takeUpKept(at, branch, kept)) return undefined;
  } catch (error) {
    if (!(error instanceof StepwellError && error.code === "FORK_MISMATCH")) throw error;
    removeBranch(change, branch);
    return failed(failureOf(error));
  }
  change.emit("step.started", at.owner);
  if (shelved) unshelve(at, branch, shelved);
  return undefined;
}

/** A step whose call is under way is left to settle. */
export function closeSteps(change: Change, state: FunctionState, keys: string[]): void {
  const { run } = change;
  const wasUpToDate = state.seen === state.journal.count;
  for (const branch of run.root.branches.filter(({ step }) => keys.includes(`${step}`))) {
    if (partsOf(run, branch).tasks.some(({ lease, result }) => lease || result)) continue;
    change.emit("step.closed", { step: branch.step, frame: branch.frame });
    shelve(change, state, branch);
  }
  if (wasUpToDate) state.seen = state.journal.count;
}

function stepLimit({ plan }: Change, { begun, journal }: FunctionState, { step }: CalledStep): Stop | undefined {
  const limit = Math.min(plan.program.manifest.limits?.maxSteps ?? LIMITS.tasksPerRun, LIMITS.tasksPerRun);
  // A wait that is closed and opened again is no new step, and adds to the journal all the same.
  if (begun < limit && journal.count < 2 * LIMITS.tasksPerRun) return undefined;
  const message = `The function has reached the limit of ${limit} steps, at "${pathOfKey(step)}". Look for a loop that never ends, or go on in a new run with step.agent and detach.`;
  return failed(failure("STEP_LIMIT_EXCEEDED", message));
}

/** Gives why the run stops, if it does. */
export function acceptCalls(change: Change, state: FunctionState, calls: Calls): Stop | undefined {
  const { values } = change;
  const { end } = calls;
  state.seen = calls.seen;
  delete state.wakes;
  for (const { owner, error, handled } of calls.failures) {
    const output = handled ? values.put({ error: { code: error.code, message: error.message } }) : undefined;
    change.emit("step.failed", owner, { error, handled }, { output });
  }
  if (end && "stop" in end) {
    if (end.retries) record(change, state, { retryFrom: state.actedOn });
    return end.stop;
  }
  if (end) state.returned = { output: end.output === undefined ? undefined : values.put(end.output) };
  closeSteps(change, state, calls.close);
  for (const called of calls.begin) {
    const stop = stepLimit(change, state, called) ?? begin(change, state, called);
    if (stop) return stop;
  }
  return undefined;
}
