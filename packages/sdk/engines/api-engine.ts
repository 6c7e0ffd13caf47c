import { isActive } from "../../core/record/run.ts";
import { compareCursors, formatCursor, parseCursor } from "../../core/values/cursor.ts";
import { hasBrand, invalid } from "../../core/values/errors.ts";
import { isObject } from "../../core/values/json.ts";
import type { ForkPreview } from "../../engine/forks/preview.ts";
import type { RunInput } from "../../engine/runs/views/input.ts";
import type { RunResult, RunView } from "../../engine/runs/views/shapes.ts";
import type { StepView } from "../../engine/runs/views/steps.ts";
import { type Api, route } from "./api.ts";
import type { RunEvent } from "./events.ts";
import type { SignalOptions, SignalReceipt } from "./execution.ts";
import {
  type ApprovalDecision,
  CANCELLED,
  type EventOptions,
  type ExecutionEngine,
  type ExecutionHandle,
  type ExecutionRequest,
  type ExecutionStatus,
  eventCursor,
  type ResumeExecutionRequest,
  type RunLocator,
  whyNoResult,
} from "./execution.ts";
import { ProviderKeys, Queues } from "./flow.ts";
import { plainRequest, portable } from "./portable.ts";
import { BulkActions, type ForkOptions, listRuns, type RunQuery, type TokenOptions } from "./repair.ts";
import { Schedules } from "./schedules.ts";

const WAIT_SECONDS = 20;

const BRAND = Symbol.for("stepwell.ApiEngine");

export const isApiEngine = (engine: unknown): engine is ApiEngine => hasBrand(engine, BRAND);

/** Clear Ideas' callers send a configuration even when they have nothing to put in it. */
const saysNothing = ({ version: _, ...sections }: object & { version?: unknown }): boolean =>
  Object.values(sections).every((section) => isObject(section) && !Object.keys(section).length);

/** The execution interface over the HTTP API, wherever that is served. */
export class ApiEngine implements ExecutionEngine {
  readonly name: string;
  readonly api: Api;
  readonly schedules: Schedules;
  readonly bulk: BulkActions;
  readonly queues: Queues;
  readonly providerKeys: ProviderKeys;

  constructor(name: string, api: Api) {
    Object.defineProperty(this, BRAND, { value: true });
    this.name = name;
    this.api = api;
    this.schedules = new Schedules(api);
    this.bulk = new BulkActions(api);
    this.queues = new Queues(api);
    this.providerKeys = new ProviderKeys(api);
  }

  async submit(request: ExecutionRequest): Promise<ExecutionHandle> {
    const { idempotencyKey, traceContext, ...body } = portable(plainRequest(request));
    if (body.configuration && saysNothing(body.configuration)) delete body.configuration;
    const headers = { ...traceContext, "idempotency-key": idempotencyKey };
    return this.#handle(await this.api.request("POST", "/v1/runs", { body, headers }));
  }

  async resume(request: ResumeExecutionRequest): Promise<ExecutionHandle> {
    const { runId, budget, outcome, retry, callId, decidedBy, ifAttempt, idempotencyKey } = request;
    const after = (await this.view({ runId })).lastEventCursor;
    const sent = {
      body: portable({ budget, outcome, retry, callId, decidedBy, ifAttempt }),
      headers: { "idempotency-key": idempotencyKey },
    };
    const run = await this.api.request<RunView>("POST", route`/v1/runs/${runId}/resume`, sent);
    return { ...this.#handle(run), providerData: { after: formatCursor(after) } };
  }

  /** Takes a failed run over on the fixed agent, or with `from`, runs a stopped one again from that step. */
  async fork({ runId }: RunLocator, { idempotencyKey, ...rest }: ForkOptions = {}): Promise<ExecutionHandle> {
    const sent = { body: portable(plainRequest(rest)), headers: { "idempotency-key": idempotencyKey } };
    if ("dryRun" in rest) throw invalid("REQUEST_INVALID", [{ path: ["dryRun"], message: "Call previewFork instead" }]);
    return this.#handle(await this.api.request("POST", route`/v1/runs/${runId}/fork`, sent));
  }

  /** What that fork would keep, and which irreversible calls it would make again. */
  async previewFork({ runId }: RunLocator, { idempotencyKey: _, ...rest }: ForkOptions = {}): Promise<ForkPreview> {
    return this.api.request("POST", route`/v1/runs/${runId}/fork`, {
      body: portable({ ...plainRequest(rest), dryRun: true }),
    });
  }

  /** The runs that match, newest first. */
  runs(query?: RunQuery): AsyncGenerator<RunView> {
    return listRuns(this.api, query);
  }

  async input({ runId }: RunLocator): Promise<RunInput> {
    return this.api.request("GET", route`/v1/runs/${runId}/input`);
  }

  async steps({ runId }: RunLocator): Promise<StepView[]> {
    return (await this.api.request<{ steps: StepView[] }>("GET", route`/v1/runs/${runId}/steps`)).steps;
  }

  /** A token for this run alone, which a browser may hold. */
  async createToken({ runId }: RunLocator, options: TokenOptions = {}): Promise<{ token: string; expiresAt: string }> {
    return this.api.request("POST", route`/v1/runs/${runId}/tokens`, { body: options });
  }

  view({ runId }: RunLocator, { wait, signal }: { wait?: number; signal?: AbortSignal } = {}): Promise<RunView> {
    return this.api.request("GET", route`/v1/runs/${runId}`, { query: { wait }, signal });
  }

  /** The run once it is neither queued nor running. */
  async settled(run: RunLocator, signal?: AbortSignal): Promise<RunView> {
    for (;;) {
      const view = await this.view(run, { wait: WAIT_SECONDS, signal });
      if (!isActive(view.status)) return view;
    }
  }

  async status(run: RunLocator): Promise<ExecutionStatus> {
    return this.#status(await this.view(run), run);
  }

  /** A server ends a stream when its own time is up too, so only the run's state says that the events are over. */
  async *events(run: RunLocator, options: EventOptions = {}): AsyncGenerator<RunEvent> {
    const { signal } = options;
    let after = options.after ?? parseCursor(String(run.providerData?.after));
    for (;;) {
      const query = { after: after && formatCursor(after) };
      for await (const frame of this.api.stream(route`/v1/runs/${run.runId}/events`, { query, signal })) {
        const event = JSON.parse(frame.data) as RunEvent;
        after = eventCursor(event);
        yield event;
      }
      const view = await this.view(run, { signal });
      if (!isActive(view.status) && after && compareCursors(after, view.lastEventCursor) >= 0) return;
    }
  }

  result<Output>(run: ExecutionHandle<Output>, options?: { signal?: AbortSignal }): Promise<RunResult<Output>>;
  result(run: RunLocator, options?: { signal?: AbortSignal }): Promise<RunResult>;
  async result(run: RunLocator, { signal }: { signal?: AbortSignal } = {}): Promise<RunResult> {
    const view = await this.settled(run, signal);
    if (view.status !== "completed") throw whyNoResult(this.#status(view, run));
    return this.resultSoFar(run, signal);
  }

  /** Whatever the run's status. */
  resultSoFar({ runId }: RunLocator, signal?: AbortSignal): Promise<RunResult> {
    return this.api.request("GET", route`/v1/runs/${runId}/result`, { signal });
  }

  async cancel({ runId }: RunLocator): Promise<void> {
    await this.api.request("POST", route`/v1/runs/${runId}/cancel`);
  }

  async decide({ runId }: RunLocator, approvalId: string, decision: ApprovalDecision): Promise<void> {
    await this.api.request("POST", route`/v1/runs/${runId}/approvals/${approvalId}`, { body: portable(decision) });
  }

  /** Reaches every run that waits, or will wait, for this name and key. */
  async signal(name: string, { idempotencyKey, ...rest }: SignalOptions = {}): Promise<SignalReceipt> {
    const headers = { "idempotency-key": idempotencyKey };
    return this.api.request("POST", "/v1/signals", { body: portable({ name, ...rest }), headers });
  }

  /** Reaches one run and its sub-runs, whatever key they wait for. */
  async signalRun(
    { runId }: RunLocator,
    name: string,
    options: Omit<SignalOptions, "key"> = {},
  ): Promise<SignalReceipt> {
    const { idempotencyKey, ...rest } = options;
    const headers = { "idempotency-key": idempotencyKey };
    return this.api.request("POST", route`/v1/runs/${runId}/signals/${name}`, { body: portable(rest), headers });
  }

  #handle({ runId, createdAt }: RunView): ExecutionHandle {
    return { id: runId, engine: this.name, runId, submittedAt: createdAt };
  }

  #status(view: RunView, { providerData }: RunLocator): ExecutionStatus {
    const { status, stopReason, attempt, updatedAt, usage, approvals, callsInDoubt, callbacksOwed, lastEventCursor } =
      view;
    const error = view.error ?? (status === "cancelled" ? { ...CANCELLED } : undefined);
    const handle = { ...this.#handle(view), ...(providerData && { providerData }) };
    return {
      handle,
      status,
      stopReason,
      attempt,
      updatedAt,
      lastEventCursor,
      error,
      usage,
      approvals,
      waits: view.waits,
      forkedFrom: view.forkedFrom,
      forkedTo: view.forkedTo,
      rerunBy: view.rerunBy,
      callsInDoubt,
      callbacksOwed,
    };
  }
}
