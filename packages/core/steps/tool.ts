import type { Proposal } from "../record/inputs.ts";
import type { Call } from "../record/results.ts";
import type { StepType } from "../record/step.ts";
import { done, failed } from "../record/step.ts";
import type { Entry } from "../record/transcript.ts";
import type { ToolStep } from "../schema/manifest.ts";
import { DEFAULTS } from "../values/limits.ts";
import { callHost } from "./function.ts";
import { abandonRound, beginRound, pollRound } from "./prompt/calls.ts";

/** The host vets the call where a model would have proposed it. From there on it is like any other call. */
export const toolStep: StepType<ToolStep> = {
  begin: ({ change, owner }) => ({ transcript: change.values.newList(owner.frame), pass: { modelCalls: 0 } }),
  poll(at, state) {
    const { values } = at.change;
    if (!state.round) {
      const vetted = callHost(at, state, DEFAULTS.toolTimeoutMs);
      if (!vetted || "reason" in vetted) return vetted;
      const proposal = values.get(vetted.output ?? { is: null }) as Proposal;
      // After a resume it is still the one call, so it keeps its idempotency key.
      state.proposed = 0;
      const { verdict } = proposal;
      const [approved] = state.approved ? values.load<Call[]>(state.approved) : [];
      const call =
        approved && verdict.do === "run"
          ? { ...approved, verdict: { ...verdict, approval: undefined } }
          : { ...proposal, input: values.put(proposal.input) };
      beginRound(at, state, [call], () => undefined);
      if (proposal.verdict.do === "stop") return { reason: proposal.verdict.reason, error: proposal.verdict.error };
    }
    const { round } = state;
    const interrupted = round && pollRound(at, state, round);
    // A call that a person has let through, perhaps corrected, is the one that a resume makes again.
    const [current] = round?.states ?? [];
    const wasAsked = round && values.load<{ verdict: { approval?: object } }[]>(round.calls)[0]?.verdict.approval;
    if (wasAsked && typeof current === "object" && "task" in current) state.approved = round.calls;
    if (interrupted || state.round) return interrupted;
    const { output, error } = values.entries(state.transcript).at(-1) as Extract<Entry, { kind: "result" }>;
    return error ? failed(error) : done(output);
  },
  abandon(at, state) {
    if (state.round) abandonRound(at, state, state.round);
  },
};
