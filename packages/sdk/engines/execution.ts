import type { Status, StopReason } from "../../core/record/run.ts";
import type { Contract } from "../../core/schema/governance.ts";
import type { ResumeRequest, RunRequest } from "../../core/schema/request.ts";
import type { Cursor } from "../../core/values/cursor.ts";
import type { Failure } from "../../core/values/errors.ts";
import { hasBrand, StepwellError } from "../../core/values/errors.ts";
import type { Json, JsonObject } from "../../core/values/json.ts";
import type { Config } from "../../engine/host/config.ts";
import type { Agent, InputOf, WrittenManifest } from "../../engine/host/function-agent.ts";
import type { Approval, CallInDoubt, RunEvent, RunResult, RunUsage, RunView } from "../../engine/runs/views/shapes.ts";

type Matched = "inputIncludes" | "outputIncludes" | "outputExcludes";
type MatchInput = Exclude<Contract[Matched], unknown[] | undefined> | RegExp;

/** A contract as a program writes it, where a pattern may be a RegExp. */
export type ContractInput = Omit<Contract, Matched> & { [Field in Matched]?: MatchInput | MatchInput[] };

export interface ExecutionRequest extends Omit<RunRequest, "contract" | "manifest" | "agents" | "configuration"> {
  /** For a worker that allows it. Any other engine takes only one that is empty. */
  configuration?: Config;
  manifest?: WrittenManifest;
  agents?: Record<string, WrittenManifest>;
  contract?: ContractInput;
  /** The same key with the same request gives the same run. With another request it is a conflict. */
  idempotencyKey?: string;
  traceContext?: { traceparent?: string; tracestate?: string; baggage?: string };
}

/** A request for an agent that is given as an object, whose input types its variables. */
export type AgentRequest<A extends Agent> = Omit<ExecutionRequest, "agent" | "manifest" | "variables"> & {
  agent: A;
} & (Record<never, never> extends InputOf<A>
    ? { variables?: NoInfer<InputOf<A>> }
    : { variables: NoInfer<InputOf<A>> });

export interface ResumeOptions extends ResumeRequest {
  /** A second resume with the same key changes nothing. */
  idempotencyKey?: string;
}

export interface ResumeExecutionRequest extends ResumeOptions {
  runId: string;
  /** These come with Clear Ideas callers. The store already holds the run's manifest, attempt and checkpoint. */
  manifest?: WrittenManifest;
  attempt?: number;
  checkpoint?: unknown;
  checkpointReference?: string;
  allowRunningTakeover?: boolean;
}

/** Plain JSON, good in any process that reaches the same store or server. */
export interface ExecutionHandle<Output = Json | undefined> {
  /** Exists only as a type. */
  readonly types?: { output: Output };
  id: string;
  engine: string;
  runId: string;
  submittedAt: string;
  providerData?: JsonObject;
}

/** A handle, or as little of one as `{ runId }`. */
export type RunLocator<Output = unknown> = Partial<ExecutionHandle<Output>> & { runId: string };

export interface ExecutionStatus {
  handle: ExecutionHandle;
  status: Status;
  stopReason?: StopReason;
  attempt: number;
  updatedAt: string;
  lastEventCursor?: Cursor;
  error?: Failure;
  usage?: RunUsage;
  /** Those that wait for a decision. */
  approvals: Approval[];
  waits?: RunView["waits"];
  /** The irreversible calls that may or may not have acted. */
  callsInDoubt?: CallInDoubt[];
  callbacksOwed?: number;
  forkedFrom?: string;
  /** The fork that has taken the run over. */
  forkedTo?: string;
  /** The forks from a step that have gone on in its place. */
  rerunBy?: string[];
}

export interface ApprovalDecision {
  approved: boolean;
  /** Corrected arguments for the call that is approved. */
  input?: JsonObject;
  response?: Json;
  /** Who decided, for the record. */
  decidedBy?: string;
}

export interface SignalOptions {
  key?: string | number | bigint;
  data?: Json;
  /** A second signal with the same key is not sent. */
  idempotencyKey?: string;
}

export type SignalReceipt = { signalId: string; sentAt: string };

export interface EventOptions {
  after?: Cursor;
  signal?: AbortSignal;
}

export interface ExecutionEngine {
  readonly name: string;
  submit(request: ExecutionRequest): Promise<ExecutionHandle>;
  resume(request: ResumeExecutionRequest): Promise<ExecutionHandle>;
  status(run: RunLocator): Promise<ExecutionStatus>;
  /** Ends once the run is neither queued nor running. */
  events(run: RunLocator, options?: EventOptions): AsyncIterable<RunEvent>;
  /** Waits for the run to stop, and throws unless it completed. */
  result(run: RunLocator, options?: { signal?: AbortSignal }): Promise<RunResult>;
  cancel(run: RunLocator): Promise<void>;
  decide?(run: RunLocator, approvalId: string, decision: ApprovalDecision): Promise<void>;
}

const BRAND: unique symbol = Symbol.for("stepwell.ExecutionEngineError");

/** A run stopped without completing. */
export class ExecutionEngineError extends Error {
  static override [Symbol.hasInstance](value: unknown): boolean {
    return hasBrand(value, BRAND);
  }

  get [BRAND](): true {
    return true;
  }

  override readonly name = "ExecutionEngineError";
  readonly code: string;
  readonly retryable: boolean;
  readonly details: JsonObject | undefined;

  constructor({ code, message, retryable, details }: Failure) {
    super(message);
    this.code = code;
    this.retryable = retryable;
    this.details = details;
  }

  toFailure(): Failure {
    const { code, message, retryable, details } = this;
    return { code, message, retryable, ...(details && { details }) };
  }
}

export const CANCELLED: Failure = { code: "EXECUTION_CANCELLED", message: "The run was cancelled.", retryable: false };
export const TIMED_OUT = "EXECUTION_TIMEOUT";
export const SUSPENDED = "EXECUTION_SUSPENDED";

export function whyNoResult({ status, stopReason, error }: ExecutionStatus): ExecutionEngineError {
  const message = `The run is ${status} (${stopReason}), and has no result yet. Give it what it waits for.`;
  const suspended = { code: SUSPENDED, message, retryable: false, details: { stopReason } };
  return new ExecutionEngineError(error ?? (status === "cancelled" ? CANCELLED : suspended));
}

export const eventCursor = ({ attempt, sequence }: Cursor): Cursor => ({ attempt, sequence });

export const cannotDecide = (engine: string): StepwellError =>
  new StepwellError(
    "invalid",
    "APPROVALS_UNSUPPORTED",
    `The engine "${engine}" cannot reach the run's store. Use new InProcessExecutionEngine({ storeDirectory }).`,
  );
