// `stepwell/client`: all that talks to a server, with nothing of Node's.
export type { EventType } from "../core/record/events.ts";
export type { Status, StopReason } from "../core/record/run.ts";
export type { Cursor as EventCursor } from "../core/values/cursor.ts";
export { type Failure, StepwellError } from "../core/values/errors.ts";
export type { Json, JsonObject } from "../core/values/json.ts";
export type { InputOf, OutputOf } from "../engine/host/function-agent.ts";
export type { Approval, CallInDoubt, RunResult, RunUsage } from "../engine/runs/views/shapes.ts";
export { ExecutionClient, type FollowedExecution, type FollowOptions } from "./clear-ideas/client.ts";
export type { RunEvent } from "./engines/events.ts";
export {
  ExecutionEngineError,
  type ExecutionHandle,
  type ExecutionRequest,
  type ExecutionStatus,
} from "./engines/execution.ts";
export { RemoteExecutionEngine } from "./engines/remote.ts";
export { type Callback, verifyCallback } from "./engines/verify-callback.ts";
