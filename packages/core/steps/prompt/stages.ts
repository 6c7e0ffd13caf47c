import type { Outer, PromptState } from "../../record/frames.ts";
import type { Stop } from "../../record/run.ts";
import { done, type Progress } from "../../record/step.ts";
import { type OuterLoop, STAGES, type Stage } from "../../schema/governance.ts";
import { failure } from "../../values/errors.ts";
import type { JsonObject } from "../../values/json.ts";
import { pollAnswer } from "./answer.ts";
import { ask } from "./ask.ts";
import { type PromptAt, write } from "./state.ts";

/** True once the current stage is over. */
function pollStage(at: PromptAt, state: PromptState, outer: Outer): true | Stop | undefined {
  const { change, owner } = at;
  const { stage, iteration } = outer;
  if (stage === "execute") {
    const progress = pollAnswer(at, state);
    if (!progress || !("done" in progress)) return progress;
    outer.answer = progress.output;
    return true;
  }
  const reply = ask(at, state, stage);
  if (!reply || "reason" in reply) return reply;
  const review = reply.parsed && (change.values.get(reply.parsed) as JsonObject & { score: number; feedback: string });
  const text = review ? change.values.put(review.feedback) : reply.text;
  if (review) outer.score = Math.min(outer.score ?? review.score, review.score);
  write(at, state, { kind: "stage", stage, text, score: review?.score });
  change.emit("agent.loop.stage", owner, { iteration, stage, score: review?.score }, { text });
  return true;
}

/** The outer loop: plan, execute, critique and validate, until the lower of the two scores is good enough. */
export function pollStages(at: PromptAt, state: PromptState, loop: OuterLoop): Progress {
  const { change, owner } = at;
  const { maxIterations = 5, successScore = 95 } = loop;
  const stages = STAGES.filter((stage) => loop.stages?.includes(stage) ?? true);
  const begin = (iteration: number, best?: Outer["best"]): Outer => {
    change.emit("agent.loop.iteration", owner, { iteration, maxIterations });
    return { iteration, stage: stages[0] as Stage, best };
  };
  for (;;) {
    state.outer ??= begin(1);
    const { outer } = state;
    const over = pollStage(at, state, outer);
    if (over !== true) return over && { ...over, output: over.output ?? outer.best?.answer };
    state.pass = { modelCalls: 0, fallback: state.pass.fallback };
    const next = stages[stages.indexOf(outer.stage) + 1];
    if (next) {
      outer.stage = next;
      continue;
    }

    const { iteration, score, answer = { is: null } } = outer;
    const best = outer.best && outer.best.score >= (score ?? 0) ? outer.best : { score: score ?? 0, answer };
    const success = score === undefined || score >= successScore;
    const ends = success || iteration >= maxIterations;
    if (ends)
      change.emit("agent.loop.completed", owner, {
        iterations: iteration,
        finalScore: success ? score : best.score,
        success,
      });
    if (success) return done(answer);
    write(at, state, { kind: "revision" });
    state.outer = ends ? undefined : begin(iteration + 1, best);
    if (!ends) continue;
    const message = `The best answer of ${iteration} iterations scored ${best.score}, below the successScore of ${successScore}. Raise maxIterations or lower successScore.`;
    const error = failure("SCORE_NOT_REACHED", message, { iterations: iteration, finalScore: best.score });
    return { reason: "contract_failed", error, output: best.answer };
  }
}
