export type { Cursor as EventCursor } from "../core/cursor.ts";
export { type Failure, StepwellError } from "../core/errors.ts";
export type { Json, JsonObject } from "../core/json.ts";
export type { Status, StopReason } from "../core/run.ts";
export type { Budget, OuterLoop, PolicyRule } from "../core/schema/governance.ts";
export type { Manifest as AgentManifest, Step } from "../core/schema/manifest.ts";
export type { RunManifest as AgentRunManifest } from "../core/schema/request.ts";
export type { Config } from "../engine/config.ts";
export type { Approval, CallInDoubt, RunEvent, RunResult, RunUsage } from "../engine/http/views.ts";
export type { ModelProvider } from "../engine/models/model.ts";
export { type CredentialHook, defineTool, type Tool, type ToolContext } from "../engine/tools/tool.ts";
export { ToolError, type ToolErrorOptions } from "../engine/tools/tool-error.ts";
export type { AgentStep } from "./agent-steps.ts";
export { ExecutionClient, type FollowedExecution, type FollowOptions } from "./client.ts";
export * from "./conversations/index.ts";
export { defineAgent } from "./define.ts";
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
} from "./execution.ts";
export type { ExecutionHandler } from "./handler-engine.ts";
export { InProcessExecutionEngine, type InProcessOptions } from "./in-process.ts";
export { FileAgentManifestSource } from "./manifest-source.ts";
export { RemoteExecutionEngine } from "./remote.ts";
export { type AgentResult, AgentRuntime, type AgentRuntimeOptions, type ExecuteOptions } from "./runtime.ts";
export {
  createWorkerInvocation,
  EXECUTION_PROTOCOL_VERSION,
  executeWorkerInvocation,
  type WorkerInvocation,
  type WorkerMessage,
  type WorkerOptions,
} from "./worker.ts";
