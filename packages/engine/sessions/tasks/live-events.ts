import type { StopReason } from "../../../core/record/run.ts";
import { type Part, textOf } from "../../../core/schema/messages.ts";
import { isObject } from "../../../core/values/json.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { createEvent, type Event, type EventDraft } from "../store/event.ts";
import { eventId } from "../turns/memo.ts";
import { agentNamed, signatureOf } from "../turns/scene.ts";

/** A live model says in the metadata of its text whether that was spoken, and whether it was cut off. */
export function liveFieldsOf(content: Part[]): EventDraft {
  const { spoken, interrupted } = content.map(({ metadata }) => metadata?.live).find(isObject) ?? {};
  return {
    ...(spoken === true && { outputTranscription: { text: textOf(content), finished: true } }),
    ...(interrupted === true && { interrupted }),
  };
}

/** A live conversation is one stream, so the end of each turn is an event. */
export const turnComplete = ({ run, plan }: Assignment<"session">, reason: StopReason): Event =>
  createEvent({
    ...signatureOf(plan, agentNamed(plan, undefined)),
    id: eventId(run, "complete", reason, run.cursor.attempt),
    invocationId: run.runId,
    timestamp: run.updatedAt,
    turnComplete: true,
  });
