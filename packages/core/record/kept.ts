import type { Step } from "../schema/manifest.ts";
import type { Cursor } from "../values/cursor.ts";
import type { Json, JsonObject } from "../values/json.ts";
import type { Scope } from "../values/scope.ts";
import type { Ref, Slot } from "../values/slots.ts";
import type { Branch, FunctionState } from "./frames.ts";
import type { Child, Run, Task } from "./run.ts";
import type { Wait } from "./waits.ts";

/*
 * A fork runs its own manifest from the first step, and takes up what was kept of a step in place of beginning it.
 * Kept work goes by the steps' ids, so the manifest may have gained steps or changed their order.
 */

/** The work of one list of steps, by their ids. */
export type Kept = Record<string, KeptStep>;

/** One execution of a step. It has ended if it is `done` or `skipped`, and the rest is for one that was under way. */
export type KeptStep = Omit<Branch, "step" | "unstarted" | "call"> & {
  type: Step["type"];
  skipped?: boolean;
  /** The variables that a loop has set around itself. */
  wrote?: Record<string, Slot>;
  /** They were not saved, and are as the run left them. */
  guessed?: boolean;
  /** The fields of the step that its state depends on. */
  basis?: Json;
  /** Stands for all that a function called it with. */
  hash?: string;
  /** The tool that may have acted before it failed a tool step, and the ids of the other steps that then named it. */
  threw?: { tool: string; callers: string[] };
  tasks?: Task[];
  waits?: Wait[];
  children?: KeptChild[];
  /** For each of a loop's iterations in progress, in their order. */
  iterations?: Kept[];
};

/** A child that had failed is forked with its parent. */
export type KeptChild = Child & { agent?: string; inherits?: Inheritance };

/** The log of a run that a fork comes from, as far as the fork has a copy of it. */
export type EarlierLog = { cursor: Cursor; settings: Ref; manifestHash: string };

/** Whose idempotency keys, signals and notes on calls a run has. */
export type Identity = { runId: string; uid: string };

export type Fork = {
  from: string;
  /** The oldest first. References into them hold as they are, since the fork's own log has the next generation. */
  logs: EarlierLog[];
  /** A take-over goes on as the run that it has taken over. */
  identity?: Identity;
  /** The last id that it has inherited. Those above it are its own. */
  after?: number;
  /** The uids under which logs were copied for its sub-runs, which may never start. */
  copies?: string[];
};

/** What a fork starts from. Its logs have been copied to `uid`. */
export type Inheritance = Pick<Run, "uid" | "serial" | "acted" | "numbersKeys"> & {
  fork: Fork;
  kept: Kept;
  /** A function's journal, of which the fork keeps the frames below `keepBelow`. */
  function?: Pick<FunctionState, "journal" | "bytes"> & { keepBelow: number };
  signals?: Scope;
  /** What stands for the older part of its conversation. */
  summary?: Slot;
};

/** The list whose entries hold variables that a later step could overwrite. The run's given ones have the frame 0. */
export const CHECKPOINTS = -1;

/** The list whose entries hold the fields of a function's prompt steps, from which readers are shown what was sent. */
export const PROMPT_FIELDS = -2;

export type PromptFields = { frame: number; fields: Slot<JsonObject> };

export type Checkpoint = { frame: number; wrote: Record<string, Slot> };

export const generationOf = ({ fork }: Run): number => fork?.logs.length ?? 0;

export const identityOf = ({ fork, runId, uid }: Run): Identity => fork?.identity ?? { runId, uid };

export const rootIdentityOf = (run: Run): Identity => run.parent?.root.identity ?? run.parent?.root ?? identityOf(run);

/** The step had begun and left nothing but its frame, from which its calls have their idempotency keys. */
export const isBlank = ({ state, done, oversized, skipped }: KeptStep): boolean =>
  !(state || done || oversized || skipped);
