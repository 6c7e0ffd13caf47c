import { randomUUID } from "node:crypto";
import { parseDocument } from "../../../core/schema/parse.ts";
import type { Event, EventDraft } from "../../../core/sessions/event-schema.ts";
import { eventDraft } from "../../../core/sessions/event-schema.ts";
import { createEventActions } from "../../../core/sessions/events.ts";
import { messageOf, StepwellError } from "../../../core/values/errors.ts";
import { exactJson } from "../../../core/values/json.ts";
export const createEvent = (draft: EventDraft = {}): Event => ({
  ...draft,
  id: draft.id ?? randomUUID(),
  invocationId: draft.invocationId ?? "",
  timestamp: draft.timestamp ?? Date.now(),
  actions: createEventActions(draft.actions),
});

/** What the user's code gave as an event, as the JSON that will be stored. */
export function checkDraft(given: unknown): EventDraft {
  try {
    return parseDocument(eventDraft, JSON.parse(exactJson(given)), "EVENT_INVALID", {
      maxNodes: Number.POSITIVE_INFINITY,
    });
  } catch (error) {
    throw new StepwellError("invalid", "EVENT_INVALID", `An event or its state cannot be stored: ${messageOf(error)}`);
  }
}
