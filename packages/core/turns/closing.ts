import type { Change } from "../record/change.ts";
import type { StopReason } from "../record/run.ts";
import type { Event } from "../sessions/event-schema.ts";
import { agentNamed, signatureOf, turnOf } from "../sessions/turn.ts";
import { asText } from "../values/json.ts";
import { pendingOf, requestFor } from "./questions.ts";
import { closeRounds } from "./session-events.ts";
import { addToOutbox, editTurn, readTurn, turnEvent, turnIn } from "./values.ts";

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

function questionsOf(change: Change): Event[] {
  const { run, plan, values } = change;
  const turn = turnIn(change);
  const [before, asked] = [turn.asked, {} as Record<string, string>];
  turn.asked = asked;
  return pendingOf(values, run).flatMap((approval) => {
    const request = requestFor(run, approval);
    if (request) asked[approval.id] = request.name;
    if (!request || before?.[approval.id]) return [];
    const signature = signatureOf(plan, agentNamed(plan, approval.stepId));
    return turnEvent(change, ["request", approval.id], { ...request.draft, ...signature });
  });
}

/** The event with a turn's error, if it has one. */
export function errorEventOf(change: Change, reason: StopReason, occasion: string): Event | undefined {
  const error = change.run.stop?.error ?? EXPLANATIONS[reason];
  const signature = signatureOf(change.plan, agentNamed(change.plan, turnIn(change).failedAgent));
  const name = [reason, occasion];
  return error && turnEvent(change, name, { ...signature, errorCode: error.code, errorMessage: error.message });
}

function closingEvents(change: Change, reason: StopReason, occasion: string): Event[] {
  if (reason === "awaiting_approval") return questionsOf(change);
  const error = errorEventOf(change, reason, occasion);
  if (error) return [error];
  const slot = change.run.stop?.output;
  if (!slot || turnOf(change.plan).agent || turnIn(change).answeredEarly) return [];
  const output = change.values.get(slot);
  return [turnEvent(change, ["output"], { content: { role: "model", parts: [{ text: asText(output) }] }, output })];
}

/**
 * Adds the events that say why a turn stops: its questions to the user, its error, or a manifest's output.
 * `occasion` tells their ids from those of another time that it stops for the same reason.
 */
export function closeTurn(change: Change, reason: StopReason, occasion: string): void {
  const turn = turnIn(change);
  closeRounds(change, occasion);
  const owed = readTurn(change.values, turn, "outbox").map(({ event }) => event?.id);
  for (const event of closingEvents(change, reason, occasion)) if (!owed.includes(event.id)) addToOutbox(change, event);
  if (turn.hooks.includes("stop") && !turn.answeredEarly) editTurn(change, "outbox").push({ needsHook: true });
  // A run that is resumed gets its allowances anew.
  if (change.run.stop) Object.assign(turn, { modelCalls: 0, futileRounds: 0, failedAgent: undefined });
}
