import type { Providers } from "../flow/calls.ts";
import type { QueueState } from "../flow/queue.ts";
import type { QueueMove, Queues } from "../flow/queues.ts";
import type { Change } from "../record/change.ts";
import type { Input } from "../record/inputs.ts";
import type { Run } from "../record/run.ts";
import type { Appended } from "../record/turn.ts";
import type { Queue } from "../schema/flow.ts";
import type { Plan } from "../schema/program.ts";
import type { Failure, StepwellError } from "../values/errors.ts";
import type { Stored } from "../values/slots.ts";
import type { Funds, Posting } from "./billing.ts";

import type { ListenerMoves } from "./signals.ts";
/** What the reducer is told beside the run and the input. */
export interface Context {
  plan: Plan;
  stored: Stored;
  now: number;
  funds?: Funds;
  /** The queues that the caller has read, by name. */
  read?: ReadonlyMap<string, QueueState>;
  config?: Providers & { limits?: { queueLength?: number } };
  /** Other writers keep winning the race for the state that sessions share. */
  sharedIsBusy?: boolean;
  /** Why the turn's session cannot take its events. */
  sessionError?: Failure;
}

/** What is written in the same transaction as the record, and so happens exactly when the commit does. */
export type Alongside = {
  posting?: Posting;
  moves: Map<string, QueueMove>;
  appended?: Appended;
  listeners?: ListenerMoves;
};

/** A reduction that ends before there is a commit to make. */
export type Halt =
  | { type: "rejected"; error: StepwellError }
  | { type: "needs funds" }
  | { type: "needs queue"; queue: Queue; rank: number };

/** One reduction in progress. `refusal` says that a value proved too large, and all but the input is being dropped. */
export type Reducing = Context & { before: Run; input: Input; refusal?: Failure; queues: Queues; alongside: Alongside };

// biome-ignore lint/suspicious/noConfusingVoidType: most passes have no return statement
export type Pass = (change: Change, reducing: Reducing) => Halt | undefined | void;
