import type { Cursor } from "../../core/values/cursor.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Json } from "../../core/values/json.ts";
import type { ForkPreview } from "../../engine/forks/preview.ts";
import type { Agent, OutputOf } from "../../engine/host/function-agent.ts";
import type { RunInput } from "../../engine/runs/views/input.ts";
import type { RunResult, RunView } from "../../engine/runs/views/shapes.ts";
import type { StepView } from "../../engine/runs/views/steps.ts";
import { delay } from "../engines/api.ts";
import { type ApiEngine, isApiEngine } from "../engines/api-engine.ts";
import { isAssertion } from "../engines/assertions.ts";
import type { RunEvent } from "../engines/events.ts";
import type { SignalOptions, SignalReceipt } from "../engines/execution.ts";
import {
  type AgentRequest,
  type ApprovalDecision,
  cannotDecide,
  type EventOptions,
  type ExecutionEngine,
  type ExecutionHandle,
  type ExecutionRequest,
  type ExecutionStatus,
  eventCursor,
  type ResumeExecutionRequest,
  type ResumeOptions,
  type RunLocator,
} from "../engines/execution.ts";
import { plainRequest } from "../engines/portable.ts";
import type { BulkActions, ForkOptions, RunQuery, TokenOptions } from "../engines/repair.ts";
import type { Schedules } from "../engines/schedules.ts";

export interface FollowOptions extends EventOptions {
  onEvent?(event: RunEvent): unknown;
  /** In a row, with no event between them. 3 by default. */
  maximumReconnects?: number;
  /** 250 by default. */
  reconnectDelayMs?: number;
}

export interface FollowedExecution<Output = Json | undefined> {
  handle: ExecutionHandle;
  status: ExecutionStatus;
  /** Only for a run that completed. */
  result?: RunResult<Output>;
  lastEventCursor?: Cursor;
}

/** An engine's events, each once and in order, however often the connection drops. */
export async function* followEvents(
  engine: ExecutionEngine,
  run: RunLocator,
  options: FollowOptions,
): AsyncGenerator<RunEvent> {
  const { signal, maximumReconnects = 3, reconnectDelayMs = 250 } = options;
  let { after } = options;
  for (let reconnects = 0; ; reconnects++) {
    try {
      for await (const event of engine.events(run, { after, signal })) {
        after = eventCursor(event);
        reconnects = 0;
        yield event as RunEvent;
      }
      return;
    } catch (error) {
      const isRefusal = error instanceof StepwellError && !error.retryable && error.kind !== "internal";
      if (isRefusal || isAssertion(error) || signal?.aborted || reconnects >= maximumReconnects) throw error;
      await delay(reconnectDelayMs, signal);
    }
  }
}

/** A run's id will do for its handle. */
function locate(run: RunLocator | string): RunLocator {
  if (typeof run === "string") return { runId: run };
  if (typeof run?.runId === "string") return run;
  throw new StepwellError(
    "invalid",
    "ID_INVALID",
    "No run was named. Give the handle that submit resolves to, or a run's id.",
  );
}

export class ExecutionClient {
  readonly #engine: ExecutionEngine;

  constructor(engine: ExecutionEngine) {
    this.#engine = engine;
  }

  submit(request: ExecutionRequest): Promise<ExecutionHandle>;
  submit<A extends Agent>(request: AgentRequest<A>): Promise<ExecutionHandle<OutputOf<A>>>;
  async submit(request: ExecutionRequest | AgentRequest<Agent>): Promise<ExecutionHandle> {
    return this.#engine.submit(plainRequest(request));
  }

  /** The handle that this gives follows the run from the resume on. */
  async resume(run: ResumeExecutionRequest | string, options?: ResumeOptions): Promise<ExecutionHandle> {
    return this.#engine.resume({ ...locate(run), ...options });
  }

  async status(run: RunLocator | string): Promise<ExecutionStatus> {
    return this.#engine.status(locate(run));
  }

  /** Resolves when the run ends or suspends. Aborting the signal stops the following, and not the run. */
  async follow<Output = Json | undefined>(
    handle: RunLocator<Output> | string,
    options: FollowOptions = {},
  ): Promise<FollowedExecution<Output>> {
    const run = locate(handle);
    let lastEventCursor = options.after;
    for await (const event of followEvents(this.#engine, run, options)) {
      lastEventCursor = eventCursor(event);
      await options.onEvent?.(event);
    }
    const status = await this.status(run);
    const followed = { handle: status.handle, status, lastEventCursor };
    if (status.status !== "completed") return followed;
    return { ...followed, result: (await this.#engine.result(run, { signal: options.signal })) as RunResult<Output> };
  }

  /** Resolves when the run ends or suspends. */
  async wait(
    handle: RunLocator | string,
    given?: AbortSignal | Omit<FollowOptions, "after" | "onEvent">,
  ): Promise<ExecutionStatus> {
    const run = locate(handle);
    const options = given instanceof AbortSignal ? { signal: given } : given;
    const after = (await this.status(run)).lastEventCursor;
    for await (const _ of followEvents(this.#engine, run, { ...options, after }));
    return this.status(run);
  }

  /** Does nothing to a run that has ended. */
  async cancel(run: RunLocator | string): Promise<void> {
    await this.#engine.cancel(locate(run));
  }

  approve(
    run: RunLocator | string,
    approvalId: string,
    response?: Json,
    more?: Pick<ApprovalDecision, "input" | "decidedBy">,
  ): Promise<void> {
    return this.#decide(run, approvalId, { ...more, approved: true, response });
  }

  deny(run: RunLocator | string, approvalId: string, response?: Json): Promise<void> {
    return this.#decide(run, approvalId, { approved: false, response });
  }

  /** Reaches every run that waits, or will wait, for this name and key. */
  async signal(name: string, options?: SignalOptions): Promise<SignalReceipt> {
    return this.#own().signal(name, options);
  }

  /** Reaches one run and its sub-runs, whatever key they wait for. */
  async signalRun(
    run: RunLocator | string,
    name: string,
    options?: Omit<SignalOptions, "key">,
  ): Promise<SignalReceipt> {
    return this.#own().signalRun(locate(run), name, options);
  }

  /** Takes a failed run over on the fixed agent, or with `from`, runs a stopped one again from that step. */
  async fork(run: RunLocator | string, options?: ForkOptions): Promise<ExecutionHandle> {
    return this.#own().fork(locate(run), options);
  }

  /** What that fork would keep, and which irreversible calls it would make again. */
  async previewFork(run: RunLocator | string, options?: ForkOptions): Promise<ForkPreview> {
    return this.#own().previewFork(locate(run), options);
  }

  /** The runs that match, newest first. */
  runs(query?: RunQuery): AsyncGenerator<RunView> {
    return this.#own().runs(query);
  }

  /** What the run was started with. */
  async input(run: RunLocator | string): Promise<RunInput> {
    return this.#own().input(locate(run));
  }

  async steps(run: RunLocator | string): Promise<StepView[]> {
    return this.#own().steps(locate(run));
  }

  /** A token for this run alone, which a browser may hold. */
  async createToken(run: RunLocator | string, options?: TokenOptions): Promise<{ token: string; expiresAt: string }> {
    return this.#own().createToken(locate(run), options);
  }

  get bulk(): BulkActions {
    return this.#own().bulk;
  }

  get schedules(): Schedules {
    return this.#own().schedules;
  }

  /** Only Stepwell's own engines have a store. */
  #own(): ApiEngine {
    if (isApiEngine(this.#engine)) return this.#engine;
    throw cannotDecide(this.#engine.name);
  }

  async #decide(run: RunLocator | string, approvalId: string, decision: ApprovalDecision): Promise<void> {
    if (!this.#engine.decide) throw cannotDecide(this.#engine.name);
    await this.#engine.decide(locate(run), approvalId, decision);
  }
}
