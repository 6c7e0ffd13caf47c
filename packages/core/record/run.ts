import type { StepKey } from "../schema/function-steps.ts";
import type { Stage } from "../schema/governance.ts";
import type { CalledAgentResult } from "../sessions/turn.ts";
import type { Cursor } from "../values/cursor.ts";
import type { Failure } from "../values/errors.ts";
import type { Json, JsonObject } from "../values/json.ts";
import type { Scope } from "../values/scope.ts";
import type { List, Ref, Slot } from "../values/slots.ts";
import type { Meter } from "../values/usage.ts";
import type { Launch } from "./children.ts";
import type { CallInDoubt } from "./doubts.ts";
import type { Block, FunctionState } from "./frames.ts";
import type { Proposal } from "./inputs.ts";
import type { Fork, Identity } from "./kept.ts";
import type { Call } from "./results.ts";
import type { Listener } from "./signals.ts";
import type { TurnState } from "./turn.ts";
import type { Bindings } from "./variables.ts";
import type { Wait } from "./waits.ts";

/** The version of the record and of the log. Code refuses a run whose format is newer than its own. */
export const FORMAT = 2;

export const STATUSES = ["queued", "running", "suspended", "completed", "failed", "cancelled"] as const;
export type Status = (typeof STATUSES)[number];

export const STATUS_OF = {
  completed: "completed",
  awaiting_approval: "suspended",
  awaiting_signal: "suspended",
  sleeping: "suspended",
  budget_exhausted: "suspended",
  credit_exhausted: "suspended",
  max_steps: "failed",
  policy_denied: "failed",
  contract_failed: "failed",
  outcome_unknown: "failed",
  timeout: "failed",
  error: "failed",
  cancelled: "cancelled",
} as const satisfies Record<string, Status>;
export type StopReason = keyof typeof STATUS_OF;

export const isActive = (status: Status): boolean => status === "queued" || status === "running";
export const isFinal = (status: Status): boolean => status === "completed" || status === "cancelled";

/** The run or a sub-run of it may still do work, so its usage is not final. */
export const isBusy = (run: Run): boolean => [run, ...run.children].some(({ status }) => isActive(status));

/**
 * Why a step, or the run, cannot go on. `output` is the best that there is to show. An `abrupt` stop does not wait for
 * the run's children, which may be out of reach. `step` is the innermost one that it came from.
 */
export type Stop = { reason: StopReason; error?: Failure; output?: Slot; abrupt?: boolean; step?: StepKey };

/** The code of a tool's error that is to fail the run. */
export const TOOL_FATAL = "TOOL_FATAL";

/** A step's own faults, which a step around it or a model may go on from. Never a denial, a doubt or a cancel. */
export const isOwnFault = ({ reason, error }: Stop): boolean =>
  (reason === "error" && error?.code !== TOOL_FATAL) || reason === "max_steps" || reason === "contract_failed";

/** A step of the program, and one execution of it. */
export type Owner = { step: StepKey; frame: number };

export type ModelJob = {
  kind: "model";
  transcript: List;
  stage?: Exclude<Stage, "execute">;
  fallback?: boolean;
  forbidCalls?: boolean;
  isRepair?: boolean;
  /** How often the output cap has been doubled, and how often the input has been halved. */
  doublings?: number;
  squeeze?: number;
  noSummary?: boolean;
};

/** Work is billed. `once` marks work that must not be repeated after a lost lease. `reported` is a called agent's end. */
export type Work =
  | ModelJob
  | {
      kind: "tool";
      call: Slot<Call>;
      serial: number;
      once?: boolean;
      retries?: number;
      /** A resume has made its tool step try again. */
      again?: boolean;
      decision?: Slot;
      reported?: Slot<CalledAgentResult>;
    }
  | { kind: "function"; bindings: Slot<Bindings>; once?: boolean }
  /** Only the invocation that is running the function can do it. `again`: it has thrown, and may have acted. */
  | { kind: "run"; once?: boolean; retries?: number; again?: boolean }
  | { kind: "webhook"; bindings: Slot<Bindings> }
  | { kind: "code"; bindings: Slot<Bindings> };

/** Bookkeeping is free, and is retried without end. A nudge or a timer only makes the reducer run. */
export type Chore =
  | { kind: "callback" }
  | { kind: "report" }
  | { kind: "direct"; child: number }
  | { kind: "trace"; stoppedAt: string }
  | { kind: "nudge" }
  | { kind: "timer" }
  | { kind: "look" }
  | { kind: "hooks" }
  /** Runs the agent's function: through the steps that have settled, and on for as long as there is work. */
  | { kind: "replay" };

export type Lease = { token: string; until: number; driver: string; host?: string };

/** A provider's rate limit or outage is waited out from `since` to `until`. */
export type Trouble = { kind: "limit" | "outage"; since: number; until: number };

/** A run's leave to go on from a queue. It has no number if the queue limits only a rate. */
export type Place = {
  queue: string;
  number?: number;
  /** For one model call: its task, and how many attempts that had made before. */
  task?: number;
  attempts?: number;
  /** The tokens that the call was taken to need, and where they were counted. */
  counted?: { window: number; at: number; tokens: number };
};

export type Task<Job extends Work | Chore = Work | Chore> = {
  id: number;
  job: Job;
  /** Work has an owner, and a chore has none. */
  owner?: Owner;
  timeoutMs: number;
  /** Counted at claim. `lost` is how many of them ended with no word from the worker. */
  attempts: number;
  lost?: number;
  /** How many attempts the store or a stalled worker kept from beginning. They are not held against the task. */
  postponed?: number;
  /** The processes that lack what it needs, and when the last of them found that out. */
  left?: { by: string[]; at: number };
  /** The call as an operator is shown it, while its outcome is unknown. */
  doubt?: Slot<CallInDoubt>;
  /** How often an operator has let it run again after that. */
  repeats?: number;
  notBefore?: number;
  /** A model call's wait for its provider to recover, and how many attempts have ended in such trouble. */
  trouble?: Trouble;
  waitedOut?: number;
  /** A model call lacks a place that it needs. */
  held?: boolean;
  /** Its next attempt only finds out what `call` is to hold: where the request goes, and about how large it is. */
  measures?: boolean;
  call?: { provider: string; tokens: number };
  lease?: Lease;
  /** How many batches of deltas this attempt has committed. */
  batches?: number;
  /** Kept here from the settle until the owner takes it, which is at once unless the run is stopping. */
  result?: Slot;
};

export type Decision = {
  approved: boolean;
  respondedAt: string;
  response?: Json;
  decidedBy?: string;
  keyId?: string;
  expired?: boolean;
  correction?: Correction;
};

/** An approver's own arguments for a call, as the host has vetted them. `hash` tells a repeat of the decision. */
export type Correction = Pick<Proposal, "input" | "masked" | "decisions"> & { hash: string };

/** Limits on a whole tree of runs. */
export type Allowance = { totalTokens?: number; costMicroUsd?: number };

/** An operator's answer to `outcome_unknown`. */
export type Resolution = ({ output: Json } | { error: string } | { retry: true }) & {
  /** The call that the run's error names, if left out. */
  callId?: string;
  decidedBy?: string;
  keyId?: string;
};

/** What counts against the limits of a whole tree of runs. */
export type Tally = { tasks: number; iterations: number; subRuns: number };

/** All that a parent wants of a child. Only the latest matters, so sending one twice is harmless. */
export type Directive = {
  serial: number;
  /** A halt lets leased work settle, and an interrupt does not. */
  want: "run" | "halt" | "interrupt" | "cancel";
  resumes: number;
  budget?: Allowance;
  resolution?: Slot<Resolution>;
};

export type Child = {
  id: number;
  /** Gone once the step no longer cares about the result. */
  owner?: Owner;
  launch: Slot<Launch>;
  /** It is to be a run of its own, so the link lasts only until it has been started. */
  detached?: boolean;
  directive: Directive;
  delivered: number;
  /** The child's version at its last news, and what that news was. */
  seen: number;
  status: Status;
  stop?: Stop;
  usage: Meter;
  tally?: Tally;
  acted?: boolean;
  /** How many files it has saved. Only an agent that a turn calls can save any. */
  artifacts?: number;
  /** Such an agent's changes have been taken up to this version of its run. */
  heard?: number;
  approvals?: Slot<JsonObject[]>;
  /** Present if it or a sub-run of it has calls in doubt: the ids of those that a resume can still settle. */
  doubts?: string[];
  /** In a fork, the sub-run of an earlier run whose end it stands for. */
  was?: string;
  /** Its share of the tree's branches. */
  width?: number;
};

export type Parent = {
  runId: string;
  uid: string;
  child: number;
  depth: number;
  root: { runId: string; uid: string; agent?: string; identity?: Identity };
  /** This run's share of the tree's branches, and what the rest of the tree had used when it began. */
  width?: number;
  spent?: Tally;
  /** The last directive that was applied. */
  serial: number;
  resumes: number;
  /** A report is owed while the version that was last `reported` is behind the one that last had `news`. */
  news: number;
  reported: number;
};

export type Bill = {
  stepMicroUsd: number;
  modelMultiplier?: number;
  /** This run's own use that the ledger has not seen yet. */
  unposted: Meter;
  /** Prepaid runs only: the steps reserved from the balance, unposted ones included. */
  held?: number;
  /** Its place on the tenant's list of runs that wait for credit, while it is on it. */
  starved?: string;
};

/** The record. Nothing in it grows with the length of the run. */
export type Run = {
  format: number;
  version: number;
  tenant: string;
  runId: string;
  /** Random. It keys the log, the blobs and the effects, so that a run id can be used again after a delete. */
  uid: string;
  agent?: string;
  manifestHash: string;
  requestHash?: string;
  settings: Ref;
  /** Apart from the settings, so that a list of runs need not load their manifests. */
  metadata?: Slot<JsonObject>;
  status: Status;
  stopReason?: StopReason;
  /** Set when the run ends. A failing run stays "running" until its leased work has settled. */
  stop?: Stop;
  cursor: Cursor;
  createdAt: number;
  updatedAt: number;
  stoppedAt?: number;
  /** Time spent queued or running. */
  activeMs: number;
  deadline?: number;
  dueAt?: number;
  expiresAt?: number;
  /** A `deleted` run reads as gone, and is kept for the callbacks that it owes. One that is `deleting` is being erased. */
  deleted?: boolean;
  deleting?: boolean;
  /** The last id given to a frame, task, wait or child. */
  serial: number;
  iterations?: number;
  subRuns?: number;
  /** A sub-run, or one below it, has called a tool or a webhook. */
  acted?: boolean;
  /** The sum of its children's tallies. */
  below?: Tally;
  root: Block;
  /** The outputs of the steps flagged includeInFinalOutput. */
  flagged?: { items: List; bytes: number };
  tasks: Task[];
  waits: Wait[];
  children: Child[];
  /** The irreversible calls that were under way when their steps were given up, by id. */
  abandoned?: Scope;
  /** The former children that have such calls. */
  abandonedIn?: number[];
  /** What has become of each approval, by its wait's id. Those up to `fatesAfter` are in the log alone. */
  fates?: Scope;
  fatesAfter?: number;
  /** The hash of each resume that could be sent again, under what a repeat would be known by. */
  resumes?: Scope;
  /** In a loop, a webhook's own key gets the frame's number unless it reads what the loop sets. See engine/migrations. */
  numbersKeys?: boolean;
  usage: Meter;
  /** This run's own settled work, which the task limit applies to. */
  settled: number;
  budget?: Allowance;
  bill: Bill;
  parent?: Parent;
  /** For a run that another has started: when the first of the line was submitted, and how many lie between. */
  lineage?: { submittedAt: number; depth: number };
  /** By channel, the numbers of the signals that it has taken. */
  signals?: Scope;
  /** The listeners of closed waits that are still in the store. */
  unlisting?: Listener[];
  /** The log is the outbox: callbacks are owed while `sent` is behind `owed`. Of `total`, `done` are not. */
  callback?: { sent: Cursor; owed: Cursor; failures: number; total: number; done: number; failing?: true };
  /** What it must still pass before its first step. */
  gate?: "debounce" | "places";
  places?: Place[];
  turn?: TurnState;
  function?: FunctionState;
  fork?: Fork;
  /** The run that has taken it over. */
  forkedTo?: string;
  /** The forks from a step that may act in its place, now that it has failed or been cancelled. */
  rerunBy?: string[];
};
