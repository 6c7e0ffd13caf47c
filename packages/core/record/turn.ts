import type { StepKey } from "../schema/function-steps.ts";
import type { Content, Event, EventActions, Fields } from "../sessions/event-schema.ts";
import type { Failure } from "../values/errors.ts";
import type { Json } from "../values/json.ts";
import type { List, Slot } from "../values/slots.ts";
import type { StopReason } from "./run.ts";

/** Where a turn needs the host's code or the session's history: to begin, for each event, and each time that it stops. */
export type TurnHook = "start" | "event" | "stop";

/**
 * What is yet to go to the session: an event, or the call of the hook that ends a turn. An event that is `stored`
 * is there already, and only the run's readers lack it.
 */
export type OutboxEntry =
  { event: Event; needsHook?: boolean; stored?: boolean } | { event?: undefined; needsHook: true };

/** Makes an event's id, with its run's and its frame's. */
export type EventName = (string | number)[];

/** The tool calls of one reply. Their results become one event, when the last has come or the turn stops. */
export type OpenRound = {
  step: StepKey;
  waiting: { id: string; name: string }[];
  results: { id: string; name: string; output?: Slot; error?: Failure }[];
  actions?: EventActions;
  /** Names the last thing that added to it. */
  latest?: EventName;
  /** Whether any of the calls has reached its tool. */
  ran?: boolean;
};

/** The parts of a turn that can be large, and so lie in the log. An empty one is left out. */
export type TurnValues = {
  outbox: OutboxEntry[];
  /** By frame. */
  rounds: Record<string, OpenRound>;
  temp: Fields;
  /** Changes to `app:` and `user:` state that had to wait, because other sessions were writing there. */
  shared: Fields;
  /** The user's message, if a hook has stored it. */
  message: Content;
  changes: Partial<TurnChanges>;
};

/**
 * What an agent that is called as a tool has changed. Each entry has the version of its run that last set it, so that
 * its caller takes each change once.
 */
export type TurnChanges = Record<"stateDelta" | "artifactDelta", Record<string, [version: number, value: Json]>>;

/** What a run has because it is a turn in a session. */
export type TurnState = { [Name in keyof TurnValues]?: Slot<TurnValues[Name]> } & {
  /** A turn is "said" once it has the user's message as an event, and "open" once its steps may begin. */
  stage: "new" | "said" | "open";
  hooks: TurnHook[];
  modelCalls: number;
  /** How many rounds in a row no call has reached its tool. */
  futileRounds: number;
  /** The function that each open approval was put to the user as, by the approval's id. */
  asked?: Record<string, string>;
  /** Whose step failed, and so who the error event is from. */
  failedAgent?: string;
  /** A plugin answered before the run began, so no other hook is called. */
  answeredEarly?: boolean;
  /** The events that say why it stops have been made, for this reason. */
  closedFor?: StopReason;
  /** Nothing more goes to the session: it is gone or has refused, or the turn was cancelled before it began. */
  detached?: boolean;
  /** An agent that is called as a tool keeps its events here, apart from the session. */
  ownEvents?: List;
};

/** What one commit adds to the session, in the same transaction. With `isLast`, the turn stops. */
export type Appended = { events: Event[]; state: Fields; isLast: boolean };
