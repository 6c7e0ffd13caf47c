export type { EventType } from "../core/record/events.ts";
export type { Status, StopReason } from "../core/record/run.ts";
export type { Budget, OuterLoop, PolicyRule } from "../core/schema/governance.ts";
export type { RunManifest as AgentRunManifest } from "../core/schema/request.ts";
export type { Cursor as EventCursor } from "../core/values/cursor.ts";
export { type Failure, StepwellError } from "../core/values/errors.ts";
export type { Json, JsonObject } from "../core/values/json.ts";
export type { QueueView as Queue } from "../engine/admission/queue-list.ts";
export type { BulkAction, BulkFailure } from "../engine/bulk/store.ts";
export type { ForkPreview } from "../engine/forks/preview.ts";
export { StepError } from "../engine/functions/step-error.ts";
export type { WrittenConfig as Config } from "../engine/host/config.ts";
export type {
  AgentContext,
  FunctionAgent,
  InputOf,
  OutputOf,
  StepContext,
  Steps,
  WrittenManifest as AgentManifest,
  WrittenStep as Step,
} from "../engine/host/function-agent.ts";
export type { TriggerSource } from "../engine/host/host.ts";
export type { ModelProvider } from "../engine/host/model.ts";
export { type CredentialHook, defineTool, type Tool, type ToolContext } from "../engine/host/tool.ts";
export type { Approval, CallInDoubt, RunResult, RunUsage } from "../engine/runs/views/shapes.ts";
export type { StepView as StepStatus } from "../engine/runs/views/steps.ts";
export type { ScheduleView as Schedule } from "../engine/schedules/manage.ts";
export { ToolError, type ToolErrorOptions } from "../engine/tools/tool-error.ts";
export * from "./adk/index.ts";
export { ExecutionClient, type FollowedExecution, type FollowOptions } from "./clear-ideas/client.ts";
export { FileAgentManifestSource } from "./clear-ideas/manifest-source.ts";
export {
  createWorkerInvocation,
  EXECUTION_PROTOCOL_VERSION,
  executeWorkerInvocation,
  type WorkerInvocation,
  type WorkerMessage,
  type WorkerOptions,
} from "./clear-ideas/worker.ts";
export { defineAgent } from "./engines/define.ts";
export type { RunEvent } from "./engines/events.ts";
export {
  type ApprovalDecision,
  type ContractInput as Contract,
  type ExecutionEngine,
  ExecutionEngineError,
  type ExecutionHandle,
  type ExecutionRequest,
  type ExecutionStatus,
  eventCursor,
  type ResumeExecutionRequest,
  type SignalOptions,
} from "./engines/execution.ts";
export type { ExecutionHandler } from "./engines/handler-engine.ts";
export { InProcessExecutionEngine, type InProcessOptions } from "./engines/in-process.ts";
export { RemoteExecutionEngine } from "./engines/remote.ts";
export type { BulkProgress, ForkOptions, RunQuery, TokenOptions } from "./engines/repair.ts";
export type { ScheduleInput } from "./engines/schedules.ts";
export type { AgentStep } from "./hazel/agent-steps.ts";
export { type AgentResult, AgentRuntime, type AgentRuntimeOptions, type ExecuteOptions } from "./hazel/runtime.ts";
