import type { ModelJob } from "../../core/record/run.ts";
import { type Message, say } from "../../core/schema/messages.ts";
import type { JsonObject } from "../../core/values/json.ts";
import type { ToolOffer } from "../host/model.ts";
import { describeEffects, type Transcript } from "../runs/transcript.ts";

export const REVIEW_SCHEMA: JsonObject = {
  type: "object",
  properties: { score: { type: "number", minimum: 0, maximum: 100 }, feedback: { type: "string" } },
  required: ["score", "feedback"],
  additionalProperties: false,
};

const REVIEW_FORMAT = 'Reply with only JSON: {"score": 0 to 100, "feedback": "what to change"}.';

const BRIEFS = {
  plan: "Write a short plan for the request above. Do not carry it out.",
  critique: `Critique this answer to the request above for correctness, completeness and clarity. ${REVIEW_FORMAT}`,
  validate: `Validate this answer: does it do all that the request above asks, and nothing that it rules out? ${REVIEW_FORMAT}`,
};

/** The opening for a stage of the outer loop. The plan joins the system messages, so that the request stays last. */
export function openingFor(stage: ModelJob["stage"], transcript: Transcript, tools: ToolOffer[]): Message[] {
  const { opening, plan, answer, reviews, effects } = transcript;
  if (!stage) {
    const at = opening.findLastIndex(({ role }) => role === "system") + 1;
    return plan === undefined ? opening : opening.toSpliced(at, 0, say("system", `Work along these lines:\n${plan}`));
  }
  const planning = stage === "plan";
  const brief = [
    BRIEFS[stage],
    planning &&
      tools.length > 0 &&
      `These tools will be available:\n${tools.map(({ name, description }) => `- ${name}: ${description}`).join("\n")}`,
    answer !== undefined && `${planning ? "The last answer" : "The answer"}:\n${answer}`,
    planning && reviews.join("\n"),
    describeEffects(effects),
  ];
  return [...opening, say("user", brief.filter(Boolean).join("\n\n"))];
}
