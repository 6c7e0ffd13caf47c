import { manifestOf, pollChild, startChild } from "../../record/children.ts";
import type { PromptState } from "../../record/frames.ts";
import type { Stop } from "../../record/run.ts";
import { done, type Progress, type StepType } from "../../record/step.ts";
import type { Contract } from "../../schema/governance.ts";
import type { PromptStep } from "../../schema/manifest.ts";
import { pollAnswer } from "./answer.ts";
import { abandonRound } from "./calls.ts";
import { judge, judgeInput } from "./contract.ts";
import { openingMessages, requestText } from "./opening.ts";
import { pollStages } from "./stages.ts";
import type { PromptAt } from "./state.ts";

const inputOf = ({ node, variables }: PromptAt): string =>
  requestText(openingMessages(node.step, variables.conversation(), variables.lookup));

const pollModel = (at: PromptAt, state: PromptState): Progress =>
  at.node.step.loop ? pollStages(at, state, at.node.step.loop) : pollAnswer(at, state);

function startSubstitute(at: PromptAt, state: PromptState, agent: string, breach: Stop): Stop | undefined {
  const { change, owner } = at;
  const variables = (manifestOf(change.plan, { agent }).variables ?? []).flatMap(({ key }) => {
    const value = key === "goal" ? undefined : at.variables.lookup([key], false);
    return value === undefined ? [] : [{ key, value }];
  });
  change.emit("contract.fallback", owner, { agent, error: breach.error });
  const child = startChild(at, { agent, variables, goal: inputOf(at) });
  if (typeof child !== "number") return child;
  state.substitute = child;
  return undefined;
}

function pollUnderContract(at: PromptAt, state: PromptState, contract: Contract): Progress {
  if (state.substitute !== undefined) {
    const end = pollChild(at.change, state.substitute);
    if (!end) return undefined;
    const verdict =
      end.reason === "completed"
        ? (judge(at, state, contract, end.output) ?? done(end.output))
        : { reason: end.reason, error: end.error };
    if (!at.change.run.children.some(({ id }) => id === state.substitute)) delete state.substitute;
    return verdict;
  }
  const isFirst = state.transcript.count === 1 && state.task === undefined;
  const progress = (isFirst ? judgeInput(at, contract, () => inputOf(at)) : undefined) ?? pollModel(at, state);
  if (!progress) return undefined;
  const stop = "done" in progress ? judge(at, state, contract, progress.output) : progress;
  if (stop?.reason !== "contract_failed" || !contract.fallbackAgent || state.round) return stop ?? progress;
  return startSubstitute(at, state, contract.fallbackAgent, stop);
}

const freshRecord = ({ change, node }: PromptAt, used: string[] = []): PromptState["record"] =>
  node.step.contract && { since: change.run.activeMs, costMicroUsd: 0, used };

export const promptStep: StepType<PromptStep> = {
  begin(at) {
    const { values } = at.change;
    const transcript = values.append(values.newList(at.owner.frame), {
      kind: "opening",
      bindings: at.variables.bind(at.node.uses),
    });
    return { transcript, pass: { modelCalls: 0 }, record: freshRecord(at) };
  },

  poll(at, state) {
    const { contract } = at.node.step;
    const progress = contract ? pollUnderContract(at, state, contract) : pollModel(at, state);
    if (progress && "reason" in progress && !state.round) {
      // A resume keeps the transcript, and gets the step's allowances anew.
      // If no answer was at fault, it asks in the same way, and does not pay again for one that was of no use.
      const { doublings, formatting } = state.pass;
      const isAnswersFault = progress.error?.code.startsWith("MODEL_OUTPUT_");
      state.pass = isAnswersFault ? { modelCalls: 0 } : { modelCalls: 0, doublings, formatting };
      state.record = freshRecord(at, state.record?.used);
    }
    return progress;
  },

  abandon(at, state) {
    if (state.round) abandonRound(at, state, state.round);
  },
};
