import type { Step } from "../schema/manifest.ts";
import type { Node } from "../schema/program.ts";
import type { Failure } from "../values/errors.ts";
import type { Scope } from "../values/scope.ts";
import type { Slot } from "../values/slots.ts";
import type { Change } from "./change.ts";
import type { FrameStates } from "./frames.ts";
import type { Owner, Stop } from "./run.ts";
import type { Variables } from "./variables.ts";

/** Where one execution of a step stands in the run. */
export interface At<S extends Step = Step> {
  change: Change;
  node: Node<S>;
  owner: Owner;
  /** The innermost first. */
  scopes: Scope[];
  variables: Variables;
  /** How many steps the loops and graphs around this one may run at once. */
  fanOut: number;
}

/** Undefined means that the step is waiting for a task, an approval or a child. */
export type Progress = { done: true; output?: Slot } | Stop | undefined;

/**
 * A step type. `poll` is called in every commit while the step is live, and does whatever has become possible.
 * When it returns a stop it leaves its state ready to try again: the next poll comes only after a resume.
 */
export interface StepType<S extends Step, State = FrameStates[S["type"]]> {
  begin(at: At<S>): State;
  poll(at: At<S>, state: State): Progress;
  /** The step will never be polled again. Its tasks, waits and children are dropped afterwards. */
  abandon?(at: At<S>, state: State): void;
}

export const done = (output?: Slot): Progress => ({ done: true, output });

export const failed = (error: Failure): Stop => ({ reason: "error", error });
