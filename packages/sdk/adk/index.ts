export { DEFAULT_ROUTE } from "../../core/sessions/agent-schema.ts";
export type {
  Content,
  Event,
  EventActions,
  LlmResponse,
  Part,
} from "../../core/sessions/event-schema.ts";
export {
  createEventActions,
  getFunctionCalls,
  getFunctionResponses,
  isFinalResponse,
  stringifyContent,
} from "../../core/sessions/events.ts";
export { EXIT_LOOP, LOAD_MEMORY, PRELOAD_MEMORY } from "../../engine/sessions/agents/built-in-tools.ts";
export { type AuthConfig, type Context, type InvocationContext, State } from "../../engine/sessions/agents/context.ts";
export { GOOGLE_SEARCH } from "../../engine/sessions/agents/google-search.ts";
export type { LlmRequest, Plugin } from "../../engine/sessions/agents/plugin.ts";
export { createEvent } from "../../engine/sessions/store/drafts.ts";
export type { Session } from "../../engine/sessions/store/sessions.ts";
export type { RunConfig } from "../../engine/sessions/turns/turn-request.ts";
export { type BaseAgent, LoopAgent, ParallelAgent, SequentialAgent } from "./agents.ts";
export { App, moduleOf } from "./app.ts";
export { ArtifactService, InMemoryArtifactService } from "./artifact-service.ts";
export { CredentialService, InMemoryCredentialService } from "./credential-service.ts";
export { type LiveRunConfig, Modality, type RunLiveRequest } from "./live.ts";
export { type LiveRequest, LiveRequestQueue } from "./live-queue.ts";
export { AgentTool, LlmAgent, type LlmAgentConfig } from "./llm-agent.ts";
export { InMemoryMemoryService, MemoryService } from "./memory-service.ts";
export { BasePlugin, PluginManager, PolicyOutcome, SecurityPlugin } from "./plugins.ts";
export { InMemoryRunner, Runner, type RunnerOptions, StreamingMode } from "./runner.ts";
export { InMemorySessionService, SessionService } from "./session-service.ts";
export { FunctionTool, LongRunningFunctionTool, type SessionToolContext } from "./tools/function-tool.ts";
export { BaseToolset, type MCPConnectionParams, MCPToolset, type ToolPredicate } from "./tools/toolsets.ts";
export { Edge, START, Workflow } from "./workflow.ts";
export { FunctionNode, JoinNode, node, ToolNode } from "./workflow-nodes.ts";
