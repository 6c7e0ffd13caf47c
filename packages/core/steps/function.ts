import { stopInDoubt } from "../record/doubts.ts";
import type { Proposal } from "../record/inputs.ts";
import type { WorkResult } from "../record/results.ts";
import type { Stop } from "../record/run.ts";
import { type At, done, failed, type StepType } from "../record/step.ts";
import { addWork, takeResult } from "../record/tasks.ts";
import type { Entry } from "../record/transcript.ts";
import type { FunctionStep, ToolStep } from "../schema/turn-steps.ts";
import { DEFAULTS } from "../values/limits.ts";
import { abandonRound, beginRound, pollRound } from "./prompt/calls.ts";

function callHost(at: At, state: { task?: number }, timeoutMs: number, once?: true): WorkResult | Stop | undefined {
  const { change, node, owner, variables } = at;
  state.task ??= addWork(
    change,
    owner,
    { kind: "function", bindings: change.values.put(variables.bind(node.uses)), once },
    timeoutMs,
  );
  const result = takeResult<WorkResult>(change, state.task);
  if (!result) return undefined;
  if ("failure" in result && result.unknown) return stopInDoubt(change, state.task);
  delete state.task;
  if ("failure" in result) return failed(result.failure);
  if (result.error) return failed(result.error);
  variables.setAll(result.sets);
  return result;
}

export const functionStep: StepType<FunctionStep> = {
  begin: () => ({}),

  poll(at, state) {
    const { timeoutMs = DEFAULTS.toolTimeoutMs, effect } = at.node.step;
    const result = callHost(at, state, timeoutMs, effect === "irreversible" || undefined);
    return !result || "reason" in result ? result : done(result.output);
  },
};

/** The host vets the call where a model would have proposed it. From there on it is like any other call. */
export const toolStep: StepType<ToolStep> = {
  begin: ({ change, owner }) => ({ transcript: change.values.newList(owner.frame), pass: { modelCalls: 0 } }),

  poll(at, state) {
    const { values } = at.change;
    if (!state.round) {
      const vetted = callHost(at, state, DEFAULTS.toolTimeoutMs);
      if (!vetted || "reason" in vetted) return vetted;
      const proposal = values.get(vetted.output ?? { is: null }) as Proposal;
      beginRound(at, state, [{ ...proposal, input: values.put(proposal.input) }], () => undefined);
      if (proposal.verdict.do === "stop") return { reason: proposal.verdict.reason, error: proposal.verdict.error };
    }
    const interrupted = state.round && pollRound(at, state, state.round);
    if (interrupted || state.round) return interrupted;
    const { output, error } = values.entries(state.transcript).at(-1) as Extract<Entry, { kind: "result" }>;
    return error ? failed(error) : done(output);
  },

  abandon(at, state) {
    if (state.round) abandonRound(at, state, state.round);
  },
};
