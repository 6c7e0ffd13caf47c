export type { Budget, OuterLoop, PolicyRule } from "../core/schema/governance.ts";
export type { RunManifest as AgentRunManifest } from "../core/schema/request.ts";

export type { QueueView as Queue } from "../engine/admission/queue-list.ts";
export type { BulkAction, BulkFailure } from "../engine/bulk/store.ts";
export type { ForkPreview } from "../engine/forks/preview.ts";
export { StepError } from "../engine/functions/step-error.ts";
export type { WrittenConfig as Config } from "../engine/host/config.ts";
export type {
  AgentContext,
  FunctionAgent,
  StepContext,
  Steps,
  WrittenManifest as AgentManifest,
  WrittenStep as Step,
} from "../engine/host/function-agent.ts";
export type { TriggerSource } from "../engine/host/host.ts";
export type { ModelProvider } from "../engine/host/model.ts";
export { type CredentialHook, defineTool, type ToolContext } from "../engine/host/tool.ts";
export type { StepView as StepStatus } from "../engine/runs/views/steps.ts";
export type { ScheduleView as Schedule } from "../engine/schedules/manage.ts";
export { ToolError, type ToolErrorOptions } from "../engine/tools/tool-error.ts";
export * from "./adk/index.ts";
export { FileAgentManifestSource } from "./clear-ideas/manifest-source.ts";
export { createAgentRuntime } from "./clear-ideas/runtime.ts";
export {
  createWorkerInvocation,
  EXECUTION_PROTOCOL_VERSION,
  executeWorkerInvocation,
  type WorkerInvocation,
  type WorkerMessage,
  type WorkerOptions,
} from "./clear-ideas/worker.ts";
export * from "./client.ts";
export { defineAgent } from "./engines/define.ts";
export {
  type ApprovalDecision,
  type ContractInput as Contract,
  type ExecutionEngine,
  eventCursor,
  type ResumeExecutionRequest,
  type SignalOptions,
} from "./engines/execution.ts";
export type { ExecutionHandler } from "./engines/handler-engine.ts";
export { InProcessExecutionEngine, type InProcessOptions } from "./engines/in-process.ts";
export type { BulkProgress, ForkOptions, RunQuery, TokenOptions } from "./engines/repair.ts";
export type { ScheduleInput } from "./engines/schedules.ts";
export type { AgentStep } from "./hazel/agent-steps.ts";
export { Agent, Tool } from "./hazel/decorators.ts";
export { AgentService, type LLMProvider } from "./hazel/llm-provider.ts";
export { type AgentResult, AgentRuntime, type AgentRuntimeOptions, type ExecuteOptions } from "./hazel/runtime.ts";
