import type { Change } from "../record/change.ts";
import type { Run } from "../record/run.ts";
import type { EventName, TurnChanges, TurnState, TurnValues } from "../record/turn.ts";
import type { Content, Event, EventActions, EventDraft, Fields } from "../sessions/event-schema.ts";
import { createEventActions, stringifyContent } from "../sessions/events.ts";
import { agentNamed, signatureOf, turnOf } from "../sessions/turn.ts";
import type { Json, JsonObject } from "../values/json.ts";
import { copyOf } from "../values/json.ts";
import type { Slot } from "../values/slots.ts";
import { inPlace, type Values } from "../values/slots.ts";

/** A change to a run that is a turn. */
export const turnIn = ({ run }: Change): TurnState => run.turn as TurnState;

const NAMES = ["outbox", "rounds", "temp", "shared", "message", "changes"] satisfies (keyof TurnValues)[];

export function readTurn<Name extends keyof TurnValues>(values: Values, turn: TurnState, name: Name): TurnValues[Name] {
  const slot = turn[name] as Slot<TurnValues[Name]> | undefined;
  return slot ? values.get(slot) : ((name === "outbox" ? [] : {}) as TurnValues[Name]);
}

/** Gives a value to be changed in place. It is then stored anew, so ask only in order to change it. */
export function editTurn<Name extends keyof TurnValues>(change: Change, name: Name): TurnValues[Name] {
  const turn = turnIn(change);
  const slot = turn[name];
  if (!slot || !("is" in slot)) Object.assign(turn, { [name]: inPlace(copyOf(readTurn(change.values, turn, name))) });
  return readTurn(change.values, turn, name);
}

export function storeTurnValues({ run: { turn }, values }: Change): void {
  for (const name of turn ? NAMES : []) {
    const slot = turn?.[name];
    if (slot && "is" in slot)
      Object.assign(turn, { [name]: Object.keys(slot.is ?? {}).length ? values.put(slot.is) : undefined });
  }
}

/** The changes of an agent that is called as a tool, without those that its caller has `heard`. */
export function changesAfter({ stateDelta, artifactDelta }: Partial<TurnChanges>, heard = 0): Partial<EventActions> {
  const fresh = <T>(entries: TurnChanges["stateDelta"] = {}): Record<string, T> =>
    Object.fromEntries(
      Object.entries(entries).flatMap(([key, [at, value]]) => (at > heard ? [[key, value as T]] : [])),
    );
  return { stateDelta: fresh(stateDelta), artifactDelta: fresh<number>(artifactDelta) };
}

/** The state that a turn has written, and that neither its session nor its caller holds. */
export function unstoredState(values: Values, turn: TurnState, heard?: number): Fields {
  const rounds = Object.values(readTurn(values, turn, "rounds")).map(({ actions }) => actions?.stateDelta);
  const { stateDelta } = changesAfter(readTurn(values, turn, "changes"), heard);
  const [shared, temp] = [readTurn(values, turn, "shared"), readTurn(values, turn, "temp")];
  return Object.assign({}, stateDelta, shared, temp, ...rounds);
}

export const eventId = ({ uid }: Run, ...name: EventName): string => [uid, ...name].join("-");

/** An event of a turn, from its root agent unless the draft says otherwise. */
export const turnEvent = (
  { run, plan, now }: Pick<Change, "run" | "plan" | "now">,
  name: EventName,
  draft: EventDraft,
): Event => ({
  ...signatureOf(plan, agentNamed(plan)),
  ...draft,
  id: eventId(run, ...name),
  invocationId: run.runId,
  timestamp: now,
  actions: createEventActions(draft.actions),
});

/** The first event of a turn. */
export function messageEvent(at: Pick<Change, "run" | "plan" | "now">, content: Content, artifactDelta = {}): Event {
  const { stateDelta = {}, customMetadata, spoken } = turnOf(at.plan);
  return turnEvent(at, ["message"], {
    author: "user",
    content: { role: "user", parts: content.parts },
    inputTranscription: spoken ? { text: stringifyContent({ content }), finished: true } : undefined,
    actions: { stateDelta, artifactDelta },
    customMetadata,
  });
}

/** What a tree of agents is given of the user's message. */
export const inputOf = (content: Content): Json => stringifyContent({ content }) || (content as JsonObject);

export function addToOutbox(change: Change, event: Event): void {
  const needsHook = (turnIn(change).hooks.includes("event") && event.author !== "user") || undefined;
  editTurn(change, "outbox").push({ event, needsHook });
}
