import type { ModelJob } from "../../record/run.ts";
import type { At } from "../../record/step.ts";
import type { Entry } from "../../record/transcript.ts";
import type { Stage } from "../../schema/governance.ts";
import type { PromptStep } from "../../schema/manifest.ts";
import type { List, Ref, Slot } from "../../values/slots.ts";

export type PromptAt = At<PromptStep>;

/** Where one proposed call stands. "cleared" means that it may run when its turn comes. */
export type CallState =
  "cleared" | "answered" | { task: number } | { wait: number; isResult?: boolean } | { child: number };

/** The tool calls of one reply. `first` numbers them among all the calls of the step. */
export type Turn = { calls: Ref; first: number; states: CallState[]; decisions?: Record<number, Slot> };

/** One way to an answer. It starts afresh for each stage of the outer loop, and after a failure. */
export type Pass = Omit<ModelJob, "kind" | "transcript" | "stage"> & {
  modelCalls: number;
  toolCalls?: number;
  repairs?: number;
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
  pass: Pass;
  task?: number;
  turn?: Turn;
  /** A tool's result that is to be the step's output, once the other calls of its reply are answered. */
  ending?: Slot;
  /** How many tool calls have been proposed. It makes each call's idempotency key. */
  proposed?: number;
  outer?: Outer;
  /** What a contract is judged by. `since` is the run's active time when the step began. */
  record?: { since: number; costMicroUsd: number; used: string[] };
  /** The contract's fallback agent, once it has taken over. */
  substitute?: number;
};

export function write({ change }: At, state: PromptState, entry: Entry): void {
  state.transcript = change.values.append(state.transcript, entry);
}

export function spend({ record }: PromptState, costMicroUsd = 0): void {
  if (record) record.costMicroUsd += costMicroUsd;
}
