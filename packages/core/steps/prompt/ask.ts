import type { PromptState } from "../../record/frames.ts";
import type { ModelResult } from "../../record/results.ts";
import type { ModelJob, Stop } from "../../record/run.ts";
import { failed } from "../../record/step.ts";
import { addWork, takeResult } from "../../record/tasks.ts";
import { modelOf } from "../../schema/models.ts";
import { type Failure, failure } from "../../values/errors.ts";
import { DEFAULTS } from "../../values/limits.ts";
import { type PromptAt, spend, write } from "./state.ts";

type Stage = ModelJob["stage"];

function retry({ change, owner }: PromptAt, reason: string, attempt: number, error?: Failure): "again" {
  change.emit("model.retry", owner, { reason, attempt, error });
  return "again";
}

/** What is left to try once a task has run out of attempts. */
function recover(at: PromptAt, { pass }: PromptState, error: Failure): "again" | Stop {
  const { context } = at.node.policies;
  if (error.code === "CONTEXT_SUMMARY_FAILED" && context?.strategy === "summarize-or-prune" && !pass.noSummary) {
    pass.noSummary = true;
    at.change.emit("diagnostic", at.owner, { code: error.code, message: error.message });
    return "again";
  }
  if (
    error.code === "MODEL_CONTEXT_OVERFLOW" &&
    context?.strategy !== "fail" &&
    (pass.squeeze ?? 0) < (context?.overflowRetries ?? 3)
  ) {
    pass.squeeze = (pass.squeeze ?? 0) + 1;
    return retry(at, "context-overflow", pass.squeeze);
  }
  if (pass.fallback || !modelOf(at.change.plan.program.manifest, at.node.step, true)) return failed(error);
  pass.fallback = true;
  return retry(at, "fallback-model", 1, error);
}

type Flaw = { reason: string; error: Failure; note?: string };

function flawOf(
  { change, node: { step } }: PromptAt,
  { finishReason, calls, blank, problem, text }: ModelResult,
): Flaw | undefined {
  if (calls.length) return undefined;
  if (finishReason === "length" && step.completionPolicy?.onTruncation !== "accept") {
    const message =
      "The model's answer was cut off at its output limit. Raise maxOutputTokens, or set completionPolicy.onTruncation to accept.";
    return { reason: "truncated-output", error: failure("MODEL_OUTPUT_TRUNCATED", message) };
  }
  if (problem !== undefined) {
    const error = failure(
      "MODEL_OUTPUT_INVALID",
      `The model's answer does not fit the schema: ${problem}. Make the prompt clearer, or ${change.run.turn ? "the schema simpler" : "raise outputRepair.maxAttempts"}. The answer began: ${String(change.values.get(text)).slice(0, 300).toWellFormed()}`,
    );
    return {
      reason: "invalid-output",
      error,
      note: `That answer cannot be used: ${problem}. Reply with only JSON that fits the schema.`,
    };
  }
  if (!blank || !step.completionPolicy?.requireOutput) return undefined;
  const error = failure(
    "MODEL_OUTPUT_EMPTY",
    "The model gave an empty answer, and completionPolicy.requireOutput is set. Make the prompt clearer.",
  );
  return { reason: "empty-output", error, note: "That answer was empty. Give your answer now." };
}

function review(at: PromptAt, state: PromptState, result: ModelResult, stage: Stage): ModelResult | "again" | Stop {
  const { pass } = state;
  const { finishReason, parts, model, text, summarized } = result;
  spend(state, result.costMicroUsd);
  if (summarized !== undefined) {
    write(at, state, { kind: "summary", text, rounds: summarized });
    return "again";
  }
  if (finishReason === "refusal" || finishReason === "content-filter") {
    const said = String(at.change.values.get(text)).slice(0, 500);
    return failed(failure("MODEL_REFUSED", `The model declined to answer (${finishReason}). ${said}`.trim()));
  }
  const flaw = flawOf(at, result);
  // A cut-off answer is asked for again with the same messages, so it stays out of the transcript.
  if (!stage && (!flaw || flaw.note)) write(at, state, { kind: "reply", parts, model });
  if (!flaw) {
    delete pass.formatting;
    return result;
  }
  // Only without tools can this host be held to the schema, so asking that way is not yet a repair.
  if (flaw.note && result.unconstrained && !pass.formatting) {
    pass.formatting = true;
    if (!stage) write(at, state, { kind: "note", text: flaw.note });
    return retry(at, "output-schema", 1);
  }
  if ((pass.repairs ?? 0) >= (at.node.policies.outputRepair?.maxAttempts ?? 1)) return failed(flaw.error);
  pass.repairs = (pass.repairs ?? 0) + 1;
  if (!flaw.note) pass.doublings = (pass.doublings ?? 0) + 1;
  else if (!stage) write(at, state, { kind: "note", text: flaw.note });
  return retry(at, flaw.reason, pass.repairs);
}

/** Gets one usable reply from the model, through fallbacks, summaries and repairs. */
export function ask(at: PromptAt, state: PromptState, stage?: Stage): ModelResult | Stop | undefined {
  const { change, owner } = at;
  for (;;) {
    const { fallback, forbidCalls, formatting, doublings, squeeze, noSummary } = state.pass;
    const job: ModelJob = {
      kind: "model",
      transcript: state.transcript,
      stage,
      fallback,
      forbidCalls: forbidCalls ?? formatting,
      isRepair: formatting || Boolean(state.pass.repairs) || undefined,
      doublings,
      squeeze,
      noSummary,
    };
    state.task ??= addWork(
      change,
      owner,
      job,
      change.plan.program.manifest.limits?.providerTimeoutMs ?? DEFAULTS.modelTimeoutMs,
    );
    const result = takeResult<ModelResult>(change, state.task);
    if (!result) return undefined;
    delete state.task;
    const next = "failure" in result ? recover(at, state, result.failure) : review(at, state, result, stage);
    if (next !== "again") return next;
  }
}
