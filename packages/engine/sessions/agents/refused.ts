import type { Event, Part } from "../../../core/sessions/event-schema.ts";
import { partsOf } from "../../../core/sessions/events.ts";

/** The errors with which a provider, or a limit, turns down what it was sent. The same input would meet them again. */
const REFUSALS = [
  "MODEL_REQUEST_REFUSED",
  "MODEL_REFUSED",
  "MODEL_UNSUPPORTED",
  "MODEL_CONTEXT_OVERFLOW",
  "CONTEXT_LIMIT_EXCEEDED",
  "INPUT_TOO_LARGE",
];

const NOTE = "Left out, because the model's provider refused a request that held it.";

const isMedia = ({ inlineData, fileData }: Part): boolean => (inlineData ?? fileData) !== undefined;

/** A call keeps its response, so that the model still knows that the call was made. */
function replacing(event: Event, isSuspect: (part: Part) => boolean): Event {
  const parts = partsOf(event).map((part): Part => {
    if (!isSuspect(part)) return part;
    const { functionResponse } = part;
    return functionResponse
      ? { functionResponse: { ...functionResponse, response: { result: NOTE } } }
      : { text: `[${NOTE}]` };
  });
  return event.content ? { ...event, content: { ...event.content, parts } } : event;
}

/**
 * A history as the model of the turn `current` gets it. When an earlier turn was refused, all that its model had not
 * yet answered gives way to a note. If the next is refused too, so does all media before it. The session keeps both.
 */
export function withoutRefused(events: Event[], current: string): Event[] {
  const lastSaid = new Map(events.flatMap(({ invocationId, content }, at) => (content ? [[invocationId, at]] : [])));
  const refused = new Set<Event>();
  let unanswered: Event[] = [];
  let [inARow, mediaUntil] = [0, 0];
  for (const [at, event] of events.entries()) {
    const { errorCode = "", invocationId, content } = event;
    if (content?.role === "model") [unanswered, inARow] = [[], 0];
    else if (content) unanswered.push(event);
    // A turn that was resumed, and went on, got past its error.
    if (!REFUSALS.includes(errorCode) || invocationId === current || (lastSaid.get(invocationId) ?? 0) > at) continue;
    for (const suspect of unanswered.splice(0)) refused.add(suspect);
    if (++inARow > 1) mediaUntil = at;
  }
  return events.map((event, at) => {
    if (event.invocationId === current) return event;
    return refused.has(event) ? replacing(event, () => true) : at < mediaUntil ? replacing(event, isMedia) : event;
  });
}
