import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { isActive, isFinal, type Status, type StopReason } from "../../core/record/run.ts";
import { compareCursors, START } from "../../core/values/cursor.ts";
import { type Failure, failure, failureOf, messageOf, StepwellError } from "../../core/values/errors.ts";
import { canonical } from "../../core/values/json.ts";
import type { Approval, RunEvent, RunResult } from "../../engine/runs/views/shapes.ts";
import {
  CANCELLED,
  type EventOptions,
  type ExecutionEngine,
  ExecutionEngineError,
  type ExecutionHandle,
  type ExecutionRequest,
  type ExecutionStatus,
  eventCursor,
  type ResumeExecutionRequest,
  type RunLocator,
  SUSPENDED,
  TIMED_OUT,
  whyNoResult,
} from "./execution.ts";

type AnyRequest = ExecutionRequest | ResumeExecutionRequest;

export interface HandlerContext {
  handle: ExecutionHandle;
  mode: "run" | "resume";
  attempt: number;
  /** Aborts on a cancel or a time-out. To cancel a suspended run, the handler is called with it already aborted. */
  signal: AbortSignal;
  emit(event: RunEvent): Promise<void>;
}

/** A host's own way to execute a run, which usually calls `executeWorkerInvocation` and emits its events. */
export type ExecutionHandler = (request: AnyRequest, context: HandlerContext) => Promise<RunResult>;

interface Execution {
  state: ExecutionStatus;
  events: RunEvent[];
  result?: RunResult;
  abort: AbortController;
  changes: EventEmitter;
}

/** How long a handler has to report its own end after an abort, before its run is ended for it. */
const GRACE_MS = 2000;

/** Keeps each execution's status and events in memory. Whatever must outlast the process is the handler's to store. */
export class HandlerEngine implements ExecutionEngine {
  readonly name: string;
  readonly #handler: ExecutionHandler;
  /** By handle id, and the latest of each run by run id too. */
  readonly #executions = new Map<string, Execution>();
  readonly #submitted = new Map<string, { request: string; handle: ExecutionHandle }>();

  constructor(name: string, handler: ExecutionHandler) {
    this.name = name;
    this.#handler = handler;
  }

  async submit(request: ExecutionRequest): Promise<ExecutionHandle> {
    const { idempotencyKey: key, runId = `run_${randomUUID()}` } = request;
    const earlier = key === undefined ? undefined : this.#submitted.get(key);
    if (earlier?.request === canonical(request)) return earlier.handle;
    if (earlier) {
      throw new StepwellError(
        "conflict",
        "IDEMPOTENCY_CONFLICT",
        `The idempotency key "${key}" was used with another request. Use a new key.`,
      );
    }
    const handle = this.#start({ ...request, runId }, "run", 1);
    if (key !== undefined) this.#submitted.set(key, { request: canonical(request), handle });
    return handle;
  }

  async resume(request: ResumeExecutionRequest): Promise<ExecutionHandle> {
    const attempt = request.attempt ?? (this.#executions.get(request.runId)?.state.attempt ?? 1) + 1;
    return this.#start(request, "resume", attempt);
  }

  async status(run: RunLocator): Promise<ExecutionStatus> {
    return structuredClone(this.#find(run).state);
  }

  async *events(run: RunLocator, { after = START, signal }: EventOptions = {}): AsyncGenerator<RunEvent> {
    const { state, events, changes } = this.#find(run);
    for (let next = 0; next < events.length || isActive(state.status); ) {
      signal?.throwIfAborted();
      const event = events[next];
      if (event) next += 1;
      else await once(changes, "change", { signal });
      if (event && compareCursors(event, after) > 0) yield structuredClone(event);
    }
  }

  async result(run: RunLocator, { signal }: { signal?: AbortSignal } = {}): Promise<RunResult> {
    const execution = this.#find(run);
    await settled(execution, signal);
    if (execution.state.status !== "completed") throw whyNoResult(execution.state);
    return structuredClone(execution.result as RunResult);
  }

  async cancel(run: RunLocator): Promise<void> {
    const execution = this.#find(run);
    const { state, abort } = execution;
    if (isFinal(state.status) || state.status === "failed") return;
    abort.abort(new ExecutionEngineError(CANCELLED));
    if (state.status === "suspended") void this.#execute(execution, { runId: run.runId }, "resume");
    await settled(execution);
  }

  #find({ id, runId }: RunLocator): Execution {
    const execution = this.#executions.get(id ?? runId);
    if (execution) return execution;
    throw new StepwellError(
      "not_found",
      "RUN_NOT_FOUND",
      `This engine has not executed the run "${runId}". Submit or resume it here first.`,
    );
  }

  #start(request: AnyRequest & { runId: string }, mode: HandlerContext["mode"], attempt: number): ExecutionHandle {
    const submittedAt = new Date().toISOString();
    const handle = { id: `execution_${randomUUID()}`, engine: this.name, runId: request.runId, submittedAt };
    const execution: Execution = {
      state: { handle, status: "queued", attempt, updatedAt: submittedAt, approvals: [] },
      events: [],
      abort: new AbortController(),
      changes: new EventEmitter().setMaxListeners(0),
    };
    this.#executions.set(handle.id, execution).set(handle.runId, execution);
    void this.#execute(execution, request, mode);
    return { ...handle };
  }

  async #execute(execution: Execution, request: AnyRequest, mode: HandlerContext["mode"]): Promise<void> {
    const { state, abort } = execution;
    const { signal } = abort;
    const { timeoutMs } = request as ExecutionRequest;
    const late = failure(TIMED_OUT, `The run took longer than its timeoutMs (${timeoutMs}). Give it more time.`);
    const timers = timeoutMs ? [setTimeout(() => abort.abort(new ExecutionEngineError(late)), timeoutMs)] : [];
    const abandoned = new Promise<never>((_, reject) => {
      const giveUp = (): void => void timers.push(setTimeout(reject, GRACE_MS, signal.reason));
      if (signal.aborted) giveUp();
      else signal.addEventListener("abort", giveUp);
    });
    const emit = async (event: RunEvent): Promise<void> => {
      if (isActive(state.status)) record(execution, event);
    };

    state.status = "running";
    try {
      const context = { handle: { ...state.handle }, mode, attempt: state.attempt, signal, emit };
      execution.result = await Promise.race([this.#handler(request, context), abandoned]);
      end(execution, "completed");
    } catch (thrown) {
      const error = failureFrom(signal.aborted ? signal.reason : thrown);
      const last = execution.events.at(-1)?.type;
      if (error.code === CANCELLED.code || last === "run.cancelled") end(execution, "cancelled", CANCELLED);
      else if (!signal.aborted && (error.code === SUSPENDED || last === "run.suspended")) end(execution, "suspended");
      else end(execution, "failed", error);
    } finally {
      timers.forEach(clearTimeout);
    }
  }
}

function failureFrom(error: unknown): Failure {
  if (error instanceof ExecutionEngineError) return error.toFailure();
  return error instanceof StepwellError ? failureOf(error) : failure("EXECUTION_FAILED", messageOf(error));
}

async function settled({ state, changes }: Execution, signal?: AbortSignal): Promise<void> {
  while (isActive(state.status)) await once(changes, "change", { signal });
}

function record({ state, events, changes }: Execution, event: RunEvent): void {
  const { type, data = {} } = event;
  events.push(structuredClone(event));
  Object.assign(state, { attempt: event.attempt, lastEventCursor: eventCursor(event), updatedAt: event.timestamp });
  if (type.startsWith("approval.")) state.approvals = state.approvals.filter(({ id }) => id !== data.approvalId);
  if (type === "approval.requested") state.approvals.push(data as unknown as Approval);
  if (type.startsWith("run.")) state.stopReason = data.stopReason as StopReason | undefined;
  changes.emit("change");
}

/** Followers always see a cancel, even where the handler did not report it. */
function end(execution: Execution, status: Status, error?: Failure): void {
  const { state, events, changes } = execution;
  const timestamp = new Date().toISOString();
  if (status === "cancelled" && events.at(-1)?.type !== "run.cancelled") {
    const place = { attempt: state.attempt, sequence: (state.lastEventCursor?.sequence ?? 0) + 1 };
    const data = { stopReason: "cancelled" };
    record(execution, {
      id: randomUUID(),
      runId: state.handle.runId,
      type: "run.cancelled",
      ...place,
      timestamp,
      data,
    });
  }
  Object.assign(state, { status, error, updatedAt: timestamp }, status !== "suspended" && { approvals: [] });
  changes.emit("change");
}
