import type { StepKey } from "../schema/function-steps.ts";
import type { Stage } from "../schema/governance.ts";
import type { Step } from "../schema/manifest.ts";
import type { Settings } from "../schema/program.ts";
import type { Failure } from "../values/errors.ts";
import type { JsonObject } from "../values/json.ts";
import type { Pages } from "../values/pages.ts";
import type { Scope } from "../values/scope.ts";
import type { List, Ref, Slot } from "../values/slots.ts";
import type { Kept, KeptChild } from "./kept.ts";
import type { Child, ModelJob, Stop, Task } from "./run.ts";
import type { Wait } from "./waits.ts";

/** One execution of a step. `state` is that of the step's type. */
export type Branch = {
  step: StepKey;
  frame: number;
  /** For a function's step: its fields, the variables that hold its texts, and a hash of both. */
  call?: { fields: Slot<JsonObject>; given: Scope; hash?: string };
  state?: FrameStates[Step["type"]];
  /** An output that is past the manifest's limit, from a step that must not run again. */
  oversized?: Slot;
  /** In a fork, the sub-runs that it has kept and not yet started. */
  unstarted?: Slot<KeptChild[]>;
  done?: { output?: Slot };
};

/** A list of steps in progress. Branches may finish in any order, and are joined in the manifest's. */
export type Block = { next: number; branches: Branch[]; scope: Scope; last?: Slot; kept?: Slot<Kept> };

/** What each type of step keeps between commits. */
export type FrameStates = {
  prompt: PromptState;
  tool: PromptState;
  loop: LoopState;
  graph: GraphState;
  sequence: Block;
  approval: { wait?: number };
  sleep: { wait?: number };
  wait: { wait?: number };
  "sub-run": { child?: number };
  webhook: { task?: number };
  code: { task?: number };
  function: { task?: number };
  /** `threw`: the code is irreversible, and has failed in a way that may have acted. */
  run: { task?: number; threw?: boolean };
};

/** A function's step that was taken out of the record before it completed, with all that it needs to go on. */
export type Shelved = { branch: Branch; tasks: Task[]; waits: Wait[]; children: Child[] };

/** How a function's step left the record. One that is `shelved` and has no `stop` is not settled. */
export type StepEntry = { step: string; frame: number; output?: Slot; stop?: Slot<Stop>; shelved?: Slot<Shelved> };

export type JournalEntry =
  | StepEntry
  /** The failures from this index on are to be tried again. */
  | { retryFrom: number }
  /** A fork begins here. It keeps the settled steps whose frames are below this one. */
  | { keepBelow: number };

export type Pinned = Pick<Settings, "agents" | "profiles">;

/** What a run keeps for an agent that is a function. The steps that are under way are its root's branches. */
export type FunctionState = {
  input: Slot<Record<string, Slot>>;
  /** In the order in which the function is told. `bytes` is the size of its results. */
  journal: Pages<JournalEntry>;
  bytes: number;
  /** How much of the journal the function has been told. */
  seen: number;
  /** How much it had been told when it last called a new step. It may have acted on any failure before that. */
  actedOn: number;
  begun: number;
  /** It must run although nothing has settled: at the start, and after a resume. */
  wakes?: boolean;
  /** The agents that its steps have named, as they then were. */
  pinned?: Slot<Pinned>;
  returned?: { output?: Slot };
};

/** An iteration writes to a scope of its own, which is merged into the loop's when its turn to join comes. */
export type Iteration = { position: number; block: Block; done?: boolean; skipped?: boolean; error?: Slot<Failure> };

export type LoopState = {
  /** Its items, or with `isPaged`, the pages that hold them. */
  source?: Ref;
  isPaged?: boolean;
  /** What is wrong with the source, if it cannot be read as a list. */
  problem?: string;
  size: number;
  text: boolean;
  next: number;
  results: { items: List; bytes: number };
  /** The items that were skipped for their errors. */
  errors?: { items: List; bytes: number };
  iterations: Iteration[];
  previous?: Slot;
  last?: Slot;
  goalMetAt?: number;
};

export type GraphState = {
  /** Each is one execution of one of the graph's steps, in a scope of its own. It has a block once it has begun. */
  visits: { index: number; input: Slot; block?: Block }[];
  /** By step index: how often it has been reached, and for a join what has arrived so far. */
  counts: Record<number, number>;
  arrived: Record<number, Record<string, Slot>>;
  last?: Slot;
};

/** Where one proposed call stands. "cleared" means that it may run when its turn comes. */
export type CallState =
  "cleared" | "answered" | { task: number } | { wait: number; isResult?: boolean } | { child: number };

/** The tool calls of one reply. `first` numbers them among all the calls of the step. */
export type Round = { calls: Ref; first: number; states: CallState[]; decisions?: Record<number, Slot> };

/** One way to an answer. It starts afresh for each stage of the outer loop, and after a failure. */
export type AnswerPass = Omit<ModelJob, "kind" | "transcript" | "stage" | "isRepair"> & {
  modelCalls: number;
  toolCalls?: number;
  repairs?: number;
  /** The model has done with its tools, and is asked without them for an answer that fits the schema. */
  formatting?: boolean;
};

export type Outer = {
  iteration: number;
  stage: Stage;
  answer?: Slot;
  score?: number;
  best?: { score: number; answer: Slot };
};

export type PromptState = {
  transcript: List;
  pass: AnswerPass;
  task?: number;
  round?: Round;
  /** A tool's result that is to be the step's output, once the other calls of its reply are answered. */
  ending?: Slot;
  /** A tool step's call, once it has been approved. */
  approved?: Ref;
  /** How many tool calls have been proposed. It makes each call's idempotency key. */
  proposed?: number;
  outer?: Outer;
  /** What a contract is judged by. `since` is the run's active time when the step began. */
  record?: { since: number; costMicroUsd: number; used: string[] };
  /** The contract's fallback agent, once it has taken over. */
  substitute?: number;
};
