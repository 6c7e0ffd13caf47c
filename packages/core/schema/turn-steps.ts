import type { Policies } from "./governance.ts";
import type { ApprovalStep, Step } from "./manifest.ts";

/**
 * The steps that agents and workflows compile to. They have no schema, so no manifest that a user writes holds one.
 * Each reads the variable `input`, and may set `route` to choose among the edges that leave it.
 */
export type TurnStep = GraphStep | SequenceStep | FunctionStep;

export type Common = Pick<
  ApprovalStep,
  "id" | "name" | "when" | "outputVariable" | "includeInFinalOutput" | "history" | "extensions" | "policies"
>;

/**
 * An edge with no `from` is taken at the start. One with no `to` leaves the graph, and hands the route outwards.
 * It is always taken, unless it lists `routes` or is the one to take `otherwise`, when no route matched.
 */
export type GraphEdge = { from?: string; to?: string; routes?: string[]; otherwise?: boolean };

export type GraphStep = Common & {
  type: "graph";
  steps: Step[];
  edges: GraphEdge[];
  /** The steps that wait for all their edges. Their input is the outputs, by id. */
  joins?: string[];
  /** How often any one step may begin. */
  maxVisits?: number;
  maxConcurrency?: number;
};

/** With no steps, it gives its input. */
export type SequenceStep = Common & { type: "sequence"; steps: Step[] };

/** Calls the module's function "NAME.run". In a turn, it can call the hooks before or after that agent instead. */
export type FunctionStep = Common & {
  type: "function";
  duty: "run" | "before" | "after";
  /** "idempotent" by default. */
  effect?: "idempotent" | "irreversible";
  timeoutMs?: number;
  retry?: Policies["modelRetry"];
};
