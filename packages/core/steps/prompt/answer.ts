import type { PromptState } from "../../record/frames.ts";
import type { ModelResult } from "../../record/results.ts";
import type { Stop } from "../../record/run.ts";
import { done, failed, type Progress } from "../../record/step.ts";
import { failure } from "../../values/errors.ts";
import { DEFAULTS } from "../../values/limits.ts";
import { ask } from "./ask.ts";
import { beginRound, pollRound } from "./calls.ts";
import { overspent } from "./contract.ts";
import { type PromptAt, write } from "./state.ts";

/** A step that sets maxSteps has chosen its own bound, so the default cap on tool calls gives way to it. */
const maxToolCalls = ({ change, node }: PromptAt): number =>
  change.plan.program.manifest.limits?.maxToolCallsPerIteration ??
  (node.step.maxSteps ? Number.POSITIVE_INFINITY : DEFAULTS.maxToolCalls);

/** Likewise, the default leaves room for all the tool calls that a manifest allows, one at a time, and an answer. */
const maxModelCalls = ({ change, node }: PromptAt): number =>
  node.step.maxSteps ??
  Math.max(DEFAULTS.maxSteps, (change.plan.program.manifest.limits?.maxToolCallsPerIteration ?? 0) + 1);

/** Why none of a reply's calls may run. */
function stopFor(at: PromptAt, { pass }: PromptState, { calls, text, blank }: ModelResult): Stop | undefined {
  const output = blank ? undefined : text;
  for (const { verdict } of calls) if (verdict.do === "stop") return { reason: verdict.reason, error: verdict.error };
  const maxSteps = maxModelCalls(at);
  if (pass.modelCalls >= maxSteps) {
    const message = `The model still wanted tools after ${maxSteps} calls, the step's maxSteps. Raise maxSteps, or resume the run for as many again.`;
    return { reason: "max_steps", error: failure("MAX_STEPS_EXCEEDED", message), output };
  }
  const limit = maxToolCalls(at);
  const over = (pass.toolCalls ?? 0) + calls.length > limit;
  if (!over || (at.node.policies.toolCallLimit !== "fail" && !pass.forbidCalls)) return undefined;
  return failed(
    failure(
      "TOOL_CALL_LIMIT_EXCEEDED",
      `The model asked for more than ${limit} tool calls. Raise limits.maxToolCallsPerIteration.`,
    ),
  );
}

function finalize(at: PromptAt, state: PromptState): void {
  const { pass } = state;
  if (pass.forbidCalls || (pass.toolCalls ?? 0) < maxToolCalls(at) || at.node.policies.toolCallLimit === "fail") return;
  pass.forbidCalls = true;
  at.change.emit("diagnostic", at.owner, { code: "TOOL_CALL_LIMIT_REACHED", limit: maxToolCalls(at) });
  write(at, state, { kind: "note", text: "The limit on tool calls has been reached. Answer now with what you have." });
}

/** The inner loop: the model proposes, the host executes, until the model answers. */
export function pollAnswer(at: PromptAt, state: PromptState): Progress {
  const { pass } = state;
  for (;;) {
    const interrupted = state.round && pollRound(at, state, state.round);
    if (interrupted || state.round) return interrupted;
    const { ending } = state;
    delete state.ending;
    if (ending) return done(ending);
    if (state.task === undefined) {
      const breach = overspent(at, state);
      if (breach) return breach;
      finalize(at, state);
    }
    const reply = ask(at, state);
    if (!reply || "reason" in reply) return reply;
    pass.modelCalls += 1;
    at.variables.setAll(reply.sets);
    if (!reply.calls.length) return done(reply.parsed ?? reply.text);

    const stop = stopFor(at, state, reply);
    const room = maxToolCalls(at) - (pass.toolCalls ?? 0);
    pass.toolCalls = (pass.toolCalls ?? 0) + reply.calls.length;
    beginRound(at, state, reply.calls, (index) => {
      if (stop) return failure("TOOL_NOT_RUN", `The call was not run, because the step stopped (${stop.error?.code}).`);
      return index < room
        ? undefined
        : failure("TOOL_CALL_LIMIT_REACHED", "The call was not run: the limit on tool calls has been reached.");
    });
    if (stop) return stop;
  }
}
