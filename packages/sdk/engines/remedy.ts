import type { RunView } from "../../engine/runs/views/shapes.ts";

/** A run keeps its manifest and its variables, so a resume meets these again. */
const SAME_AGAIN =
  /^(LOOP_SOURCE_INVALID|WAIT_INVALID|VARIABLES_INVALID|MESSAGES?_\w+|INPUT_TOO_LARGE|OUTPUT_LIMIT_EXCEEDED|VALUE_TOO_LARGE|CONTEXT_LIMIT_EXCEEDED|\w+_TOO_(SLOW|DEEP)|(TASK|ITERATION|SUB_RUN)_LIMIT_EXCEEDED|WEBHOOK_(URL_INVALID|KEY_INVALID|BODY_TOO_LARGE)|CODE_(FAILED|MEMORY_LIMIT|OUTPUT_LIMIT))$/;

/** These mostly come of what the manifest says, though another try or a change on the host may get past them. */
const LIKELY_THE_AGENT =
  /^(MODEL_(OUTPUT_\w+|REFUSED|CONTEXT_OVERFLOW|REQUEST_\w+|NOT_FOUND)|CONTRACT_FAILED|SCORE_NOT_REACHED|MAX_STEPS_EXCEEDED|TOOL_(CALL_LIMIT_EXCEEDED|INPUT_INVALID|NOT_FOUND)|POLICY_DENIED|COMPACTION_LIMIT_REACHED|CODE_TIMEOUT)$/;

/** These have nothing to do with the manifest. */
const NOT_THE_AGENT =
  /^(SECRET_MISSING|APPROVAL_\w+|ATTEMPTS_EXHAUSTED|MONTHLY_LIMIT_REACHED|STORED_VALUE_MISSING|SANDBOX_UNAVAILABLE|OUTCOME_UNKNOWN)$/;

/** What can take a failed run further, the likeliest first. */
export function remediesFor({ status, error, forkedTo, rerunBy, parentRunId, isTurn }: RunView): ("resume" | "fork")[] {
  const code = error?.code ?? "";
  if (status !== "failed" || forkedTo || rerunBy || parentRunId) return [];
  if (isTurn || NOT_THE_AGENT.test(code)) return ["resume"];
  if (SAME_AGAIN.test(code) || error?.details?.forkFrom) return ["fork"];
  const isRefused = code === "WEBHOOK_FAILED" && [400, 404, 405, 415, 422].includes(Number(error?.details?.status));
  return isRefused || LIKELY_THE_AGENT.test(code) ? ["fork", "resume"] : ["resume", "fork"];
}
