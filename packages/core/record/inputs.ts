import type { Part } from "../schema/messages.ts";
import type { Overrides } from "../schema/request.ts";
import type { Content, Event, EventActions, EventDraft } from "../sessions/event-schema.ts";
import type { Cursor } from "../values/cursor.ts";
import type { Failure } from "../values/errors.ts";
import type { Json, JsonObject } from "../values/json.ts";
import type { Meter, Usage } from "../values/usage.ts";
import type { Details, Notice, Ruling } from "./events.ts";
import type { Pinned, StepEntry } from "./frames.ts";
import type { Inheritance } from "./kept.ts";
import type {
  Allowance,
  Decision,
  Directive,
  Lease,
  Owner,
  Parent,
  Resolution,
  Run,
  Status,
  Stop,
  StopReason,
  Tally,
  Trouble,
} from "./run.ts";
import type { Look } from "./signals.ts";
import type { TurnChanges, TurnHook } from "./turn.ts";

/** What the host decided about a tool call that the model proposed. */
export type Verdict =
  | {
      do: "run";
      effect: "read" | "idempotent" | "irreversible";
      timeoutMs: number;
      retries?: number;
      approval?: ApprovalNeed;
    }
  | { do: "delegate"; agent: string; approval?: ApprovalNeed }
  /** The call does not run, and this goes back to the model. */
  | { do: "answer"; output?: Json; error?: Failure }
  /** No call of this reply runs, and the step stops. */
  | { do: "stop"; reason: StopReason; error: Failure };

export type ApprovalNeed = { reason?: string; timeoutMs?: number };

/** `input` is already masked. `decisions` are the policy rules that applied. */
export type Proposal = {
  id: string;
  name: string;
  input: JsonObject;
  masked?: boolean;
  verdict: Verdict;
  decisions?: Ruling[];
};

/** What a task may do beside giving its result. A `free` one called no model and no tool, and is not billed. */
export type Extras = {
  notices?: Notice[];
  sets?: JsonObject;
  free?: boolean;
  /** In a turn, the events that it adds. A task never writes to the session, so only its one settled attempt counts. */
  drafts?: EventDraft[];
  /** What a tool has changed there. It goes with the responses of its round. */
  actions?: EventActions;
};

/**
 * A tool has put a question to a person in place of a result. If they agree, the call runs again with their decision,
 * or with `isResult`, their response is its result.
 */
export type Question = { reason?: string; details?: JsonObject; isResult?: boolean };

export type Reply = Extras & {
  content: Part[];
  finishReason: string;
  usage: Usage;
  usageEstimated?: boolean;
  /** The call was made with the tenant's own key. */
  ownKey?: boolean;
  model: string;
  proposals?: Proposal[];
  /** With a schema: the parsed answer, or why the text does not fit. */
  parsed?: Json;
  problem?: string;
  /** The host could not be held to the schema while it had tools. */
  unconstrained?: boolean;
  /** The reply is a summary that stands for this many rounds of the transcript. */
  summarized?: number;
};

export type Deltas = { kind: "text" | "reasoning"; text: string }[];

/** Deltas that were committed together. Their number tells a repeat from new text. */
export type Batch = { batch: number; deltas: Deltas };

/** As much as a turn's start came to: the user's message, then its first variables or a plugin's answer in its place. */
export type TurnStart = { message?: Content; sets?: JsonObject; answer?: string };

/** `stack` says where the user's code threw. */
export type Outcome = {
  stack?: string;
} /** The task did not do its job. It costs nothing, and is tried again if the error and the policy allow. */ & (
  | { type: "failed"; error: Failure; retryAfterMs?: number; trouble?: Trouble["kind"] | "refused" }
  /** This process lacks what the task needs, has done nothing, and leaves it to another. */
  | { type: "left"; error: Failure }
  /** A model call needs a place with this provider first. */
  | { type: "held"; provider: string; tokens: number }
  /** An irreversible call was made, and nothing says what came of it. `cause` is a sentence. */
  | { type: "unknown"; cause: string; idempotencyKey?: string }
  /** `rest` holds the batches of deltas that are not known to be committed, and is missing when streaming is off. */
  | { type: "reply"; reply: Reply; rest?: Batch[] }
  /** A tool, webhook or code step ran. `details` go into its event. A tool's result that `ends` is its step's output. */
  | ({
      type: "result";
      output?: Json;
      error?: Failure;
      /** The call has failed in a way that does no harm if it is made again. */
      repeatable?: boolean;
      /** An irreversible `run` step has failed, and a second call could repeat its effect. */
      mayHaveActed?: boolean;
      details?: Details;
      ends?: boolean;
      question?: Question;
      /** The hooks have let the call through, and the agent that it names is to run. */
      delegates?: boolean;
    } & Extras)
  /** A turn's hooks have run, and `events` take the place of the first `taken` entries of its outbox. */
  | { type: "hooked"; taken: number; events: Event[]; start?: TurnStart; error?: Failure }
  | { type: "looked"; looks: Look[] }
  /** A chore is done. A report or a directive has arrived up to this version or serial. */
  | { type: "done"; upTo?: number }
  /** `done` callbacks are done with, up to `sent`. The next one has failed `failures` times. */
  | { type: "called"; sent: Cursor; done: number; failures: number; failing?: boolean; retryAfterMs?: number }
);

/** A process, and the others on its store that look for work. */
export type Standing = { host?: string; peers?: string[] };

/** `roomMs` is how long the driver can still wait for one task. A `holder` has a live conversation's connection. */
export type Claimant = Omit<Lease, "until"> & Standing & { roomMs: number; holder?: boolean };

export type Report = {
  child: number;
  version: number;
  serial: number;
  status: Status;
  stopReason?: StopReason;
  error?: Failure;
  output?: Json;
  usage: Meter;
  tally: Tally;
  acted?: boolean;
  changes?: Partial<TurnChanges>;
  approvals: JsonObject[];
  doubts?: string[];
};

/** A directive with its resolution loaded, since a slot means nothing in another run's log. */
export type Order = Omit<Directive, "resolution"> & { resolution?: Resolution };

export type Start = {
  type: "start";
  tenant: string;
  runId: string;
  uid: string;
  manifestHash: string;
  requestHash?: string;
  variables: Overrides;
  budget?: Allowance;
  /** A child begins with what is left of its parent's time. */
  deadline?: number;
  stepMicroUsd: number;
  modelMultiplier?: number;
  prepaid: boolean;
  parent?: Pick<Parent, "runId" | "uid" | "child" | "depth" | "root" | "width" | "spent">;
  lineage?: Run["lineage"];
  order?: Order;
  hooks?: TurnHook[];
  inherits?: Inheritance;
};

/** A step as a function has called it. Its texts are in `given`, where no template is looked for. */
export type CalledStep = Pick<StepEntry, "step" | "shelved"> & {
  fields: JsonObject;
  given: JsonObject;
  hash?: string;
  /** How much of the journal the function had been told. */
  after: number;
  pinned?: Pinned;
};

/** `retries`: it has thrown the error of a step, which a resume is to try again. */
export type FunctionEnd =
  { output?: Json } | { stop: Pick<Stop, "reason" | "error">; retries?: boolean; stack?: string };

/** What a function has done since the last of these. `by` has the lease on the replay, and `batch` tells a repeat. */
export type Calls = {
  type: "calls";
  by: Claimant;
  batch: number;
  seen: number;
  /** The failures that it has been told of meanwhile. */
  failures: { owner: Owner; error: Failure; handled: boolean }[];
  begin: CalledStep[];
  /** The steps that it no longer waits for. Those that are `idle` are closed only if the invocation ends. */
  close: string[];
  idle: string[];
  /** The `run` steps whose code it has. */
  runs: string[];
  end?: FunctionEnd;
  /** Whether it has "more" steps to begin, can do "nothing" more, or came "too late" to do anything. */
  has?: "more" | "nothing" | "too late";
};

/** Everything that can change a run. Applying one twice does no more than applying it once. */
export type Input =
  | Start
  | Calls
  /** `retried`: the driver's last invocation failed, so whatever it leased is lost. */
  | { type: "claim"; by: Claimant; retried?: boolean }
  | ({ type: "progress"; token: string } & Batch)
  /** The worker has been waiting its turn, so the task's time begins anew. */
  | { type: "renew"; token: string }
  /** With `next`, the same commit claims the driver's next model call. */
  | { type: "settle"; token: string; outcome: Outcome; next?: Claimant }
  | ({ type: "decide"; wait: number } & Omit<Decision, "respondedAt" | "expired">)
  /** A signal's sender has looked on the run's behalf. */
  | { type: "looked"; looks: Look[] }
  /** `error` says which run it gives way to. */
  | { type: "cancel"; error?: Failure }
  /** The run cannot be moved on, and trying again would not help. */
  | { type: "fault"; error: Failure }
  /** `attempt` is the one that the caller saw. `hash` stands for what it asks, and `key` for its Idempotency-Key. */
  | {
      type: "resume";
      attempt: number;
      budget?: Allowance;
      resolution?: Resolution;
      hash: string;
      key?: string;
      ifAttempt?: number;
    }
  /** The fork `to` takes the run over as it stood in `attempt`, or with `rerun` does its work again from a step. */
  | { type: "hand over"; to: string; attempt: number; rerun?: boolean }
  /** A callback sent by hand has arrived. If it was the next one owed, `passed` says how far that brings them. */
  | { type: "resent"; passed?: { sent: Cursor; done: number } }
  | { type: "report"; uid: string; report: Report }
  | { type: "direct"; order: Order }
  /** Fires due timers. `gone` are the tokens of leases whose holders are known to be dead. */
  | { type: "tick"; gone?: string[] }
  /** There may be a place in this queue now, or else credit. */
  | { type: "wake"; queue?: string }
  /** With `version`, only a run that has not changed since. */
  | { type: "delete"; version?: number };
