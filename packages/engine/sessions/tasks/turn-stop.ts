import type { StopReason } from "../../../core/record/run.ts";
import { asText } from "../../../core/values/json.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { createEvent, type Event, type EventDraft } from "../store/event.ts";
import { eventId, type Memo } from "../turns/memo.ts";
import { pendingOf, requestFor } from "../turns/questions.ts";
import { agentNamed, signatureOf, turnOf } from "../turns/scene.ts";

/** The stops that carry no error of their own. */
const EXPLANATIONS: Partial<Record<StopReason, { code: string; message: string }>> = {
  cancelled: { code: "CANCELLED", message: "The turn was cancelled." },
  budget_exhausted: {
    code: "BUDGET_EXHAUSTED",
    message: "The turn has used its budget. Resume its run with a larger one.",
  },
  credit_exhausted: {
    code: "CREDIT_EXHAUSTED",
    message: "There is no credit left. The turn goes on when some is added.",
  },
};

/** The events that say why a turn stops: its questions to the user, its error, or a manifest's output. */
export async function closingEvents(
  { run, plan, log }: Assignment<"session">,
  memo: Memo,
  reason: StopReason,
): Promise<Event[]> {
  const event = (names: (string | number)[], draft: EventDraft, author?: string): Event =>
    createEvent({
      ...draft,
      ...signatureOf(plan, agentNamed(plan, author)),
      id: eventId(run, ...names),
      invocationId: run.runId,
      timestamp: run.updatedAt,
    });

  if (reason === "awaiting_approval") {
    return (await pendingOf(log, run)).flatMap((approval) => {
      const request = memo.asked[approval.id] ? undefined : requestFor(run, approval);
      if (request) memo.asked[approval.id] = request.name;
      return request ? [event(["request", approval.id], request.draft, approval.stepId)] : [];
    });
  }
  const error = run.stop?.error ?? EXPLANATIONS[reason];
  if (error)
    return [
      event([reason, run.cursor.attempt], { errorCode: error.code, errorMessage: error.message }, memo.failedAgent),
    ];
  const slot = run.stop?.output;
  if (!slot || turnOf(plan).agent || memo.answeredEarly) return [];
  const output = await log.read((values) => values.get(slot));
  return [event(["output"], { content: { role: "model", parts: [{ text: asText(output) }] }, output })];
}
