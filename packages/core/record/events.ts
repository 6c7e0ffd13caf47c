import type { Failure } from "../values/errors.ts";
import type { Json } from "../values/json.ts";
import type { Slot } from "../values/slots.ts";
import type { Meter, Usage } from "../values/usage.ts";
import type { Owner, Status, StopReason } from "./run.ts";

/** Only the types matter. `S` names the values that lie in the log, which readers see loaded beside the data. */
const event = <D extends object = Record<never, never>, S extends string = never>(): { data?: D; slots?: S } => ({});

type Stopped = { stopReason: StopReason; error?: Failure; usage: Meter; reason?: string; kind?: string };
type Started = { manifestId?: string; startStepIndex: number; messages?: { count: number }; forkedFrom?: string };
type Begun = { parentFrameId?: number; iteration?: number };
type Iteration = { iteration: number; sourceIndex: number };
export type OfCall = { toolCallId: string; toolName: string };
export type Ruling = { effect: string; ruleId?: string; reason?: string; maskFields?: string[] };
type Child = { childRunId: string };
type ChildEnded = Child & { status: Status; stopReason: StopReason; hasOutput: boolean; artifactCount: number };

/** One attempt at a task. Each kind of task fills in its own line. */
export type Attempt = {
  taskId: number;
  attempt: number;
} & Partial<
  OfCall & { provider: string; model: string; purpose: string } & { method: string; maximumAttempts: number } & {
    language: string;
    timeoutMs: number;
    sandbox: string;
    effect: string;
  }
>;

/** What a worker says of a result, beside the result. */
export type Details = Partial<{
  status: number;
  hasOutput: boolean;
  exitCode: number;
  succeeded: boolean;
  artifactCount: number;
  rejected: boolean;
}>;

type Retry = Partial<Attempt> & {
  reason: string;
  error?: Failure;
  nextAttempt?: number;
  delayMs?: number;
  status?: Json;
};
type Ended = Partial<Attempt> & Details & { failed: boolean; errorCode?: string; error?: Failure };

export type Asked = {
  id: string;
  approvalId: string;
  runId: string;
  stepId: string;
  requestedAt: string;
  expiresAt?: string;
};

type Decided = {
  approvalId: string;
  approved: boolean;
  respondedAt: string;
  hasResponse: boolean;
  decidedBy?: string;
  keyId?: string;
  expired?: boolean;
};

/** Every event that a run's log can hold. */
const EVENTS = {
  "run.started": event<Started>(),
  "run.resumed": event<Started>(),
  "run.suspended": event<Stopped, "output">(),
  "run.completed": event<Stopped, "output">(),
  "run.failed": event<Stopped, "output">(),
  "run.cancelled": event<Stopped, "output">(),
  "step.started": event<Begun>(),
  "step.skipped": event<Begun>(),
  "step.kept": event<Begun, "output">(),
  "step.completed": event<Record<never, never>, "output">(),
  "step.failed": event<{ error: Failure; handled: boolean }, "output">(),
  "step.closed": event(),
  "checkpoint.saved": event<{ checkpointId: string; nextStepIndex?: number }>(),
  "model.started": event<Attempt>(),
  "model.completed": event<{ taskId: number; finishReason: string; usage: Usage }, "text">(),
  "model.failed": event<Ended, "output" | "stack">(),
  "model.usage": event<{ usage: Usage; maxTotalTokens?: number; consumedTokens?: number }>(),
  "model.retry": event<Retry, "stack">(),
  "model.text.delta": event<{ taskId: number }, "delta">(),
  "model.reasoning.delta": event<{ taskId: number }, "delta">(),
  "model.tool.requested": event<OfCall, "input">(),
  "model.tool.started": event<Attempt>(),
  "model.tool.retry": event<Retry, "stack">(),
  "model.tool.completed": event<Ended, "output" | "stack">(),
  "policy.decision": event<OfCall & Ruling>(),
  "approval.requested": event<
    Asked & Partial<OfCall & { kind: string; action: string; reason: string }>,
    "prompt" | "input" | "details"
  >(),
  "approval.resolved": event<Decided, "response" | "input">(),
  "wait.started": event<{ kind: string; until?: string; signal?: string[]; key?: string }>(),
  "signal.received": event<{ name: string; key?: string }>(),
  "call.resolved": event<{
    callId: string;
    answer: "output" | "error" | "retry";
    decidedBy?: string;
    keyId?: string;
  }>(),
  "call.abandoned": event<{ callId: string }, "call">(),
  "loop.iteration.started": event<Iteration, "item">(),
  "loop.iteration.skipped": event<Iteration, "item">(),
  "loop.iteration.completed": event<Iteration, "output">(),
  "loop.iteration.failed": event<Iteration & { error: Failure }>(),
  "loop.goal.met": event<{ iteration: number }>(),
  "agent.loop.iteration": event<{ iteration: number; maxIterations: number }>(),
  "agent.loop.stage": event<{ iteration: number; stage: string; score?: number }, "text">(),
  "agent.loop.completed": event<{ iterations: number; finalScore?: number; success: boolean }>(),
  "contract.fallback": event<{ agent: string; error?: Failure }>(),
  "webhook.attempt.started": event<Attempt>(),
  "webhook.attempt.completed": event<Ended, "output">(),
  "webhook.retry.scheduled": event<Retry>(),
  "code.execution.started": event<Attempt>(),
  "code.execution.retry": event<Retry>(),
  "code.execution.completed": event<Ended, "output">(),
  "sub-run.started": event<
    Child & {
      hasInlineManifest: boolean;
      hasManifestReference: boolean;
      mappedVariableCount: number;
      detached?: boolean;
    } & Partial<OfCall>
  >(),
  "sub-run.completed": event<ChildEnded>(),
  "sub-run.failed": event<ChildEnded>(),
  "function.started": event<Attempt>(),
  "function.retry": event<Retry, "stack">(),
  "function.completed": event<Ended, "output" | "stack">(),
  "session.event": event<Record<never, never>, "event">(),
  "context.reduced": event<{
    scope: "step" | "messages";
    strategy: string;
    bytesBefore?: number;
    bytesAfter?: number;
  }>(),
  diagnostic: event<
    {
      code: string;
      message?: string;
      options?: string[];
      limit?: number;
      outcome?: string;
      tools?: string[];
    },
    "stack"
  >(),
};

export type EventType = keyof typeof EVENTS;
export type DataOf<T extends EventType> = NonNullable<(typeof EVENTS)[T]["data"]>;
export type SlotsOf<T extends EventType, V = Slot> = { [name in NonNullable<(typeof EVENTS)[T]["slots"]>]?: V };

export const EVENT_TYPES = Object.keys(EVENTS) as EventType[];

type Fields<U> = U extends unknown ? keyof U : never;
type FieldOf<U, K> = U extends unknown ? (K extends keyof U ? U[K] : never) : never;
type AnyData = DataOf<EventType>;

/** An event as the log holds it. A reader may ask any event for a field that some event has. */
export type LoggedEvent = {
  type: EventType;
  owner?: Owner;
  data?: { [K in Fields<AnyData>]?: FieldOf<AnyData, K> };
  slots?: Record<string, Slot>;
};

/** An event that a worker adds to its result. The reducer stores its `values`. */
export type Notice = { [T in EventType]: { type: T; data?: DataOf<T>; values?: SlotsOf<T, Json> } }[EventType];

/** The step has its output, and the run goes on past it. */
export const endsStep = ({ type, data }: LoggedEvent): boolean =>
  type === "step.completed" || type === "step.kept" || (type === "step.failed" && data?.handled === true);
