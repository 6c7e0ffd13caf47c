export { DEFAULT_ROUTE } from "../../engine/sessions/agents/agent.ts";
export { EXIT_LOOP, LOAD_MEMORY } from "../../engine/sessions/agents/built-in-tools.ts";
export { type AuthConfig, type Context, type InvocationContext, State } from "../../engine/sessions/agents/context.ts";
export type { LlmRequest, Plugin } from "../../engine/sessions/agents/plugin.ts";
export {
  type Content,
  createEvent,
  createEventActions,
  type Event,
  type EventActions,
  getFunctionCalls,
  getFunctionResponses,
  isFinalResponse,
  type LlmResponse,
  type Part,
  stringifyContent,
} from "../../engine/sessions/store/event.ts";
export type { Session } from "../../engine/sessions/store/sessions.ts";
export type { RunConfig } from "../../engine/sessions/turns/turn-request.ts";
export { type BaseAgent, LoopAgent, ParallelAgent, SequentialAgent } from "./agents.ts";
export { App, moduleOf } from "./app.ts";
export { ArtifactService, InMemoryArtifactService } from "./artifact-service.ts";
export { CredentialService, InMemoryCredentialService } from "./credential-service.ts";
export { FunctionTool, LongRunningFunctionTool, type SessionToolContext } from "./function-tool.ts";
export { type LiveRunConfig, Modality, type RunLiveRequest } from "./live.ts";
export { type LiveRequest, LiveRequestQueue } from "./live-queue.ts";
export { LlmAgent, type LlmAgentConfig } from "./llm-agent.ts";
export { InMemoryMemoryService, MemoryService } from "./memory-service.ts";
export { BasePlugin, PluginManager, PolicyOutcome, SecurityPlugin } from "./plugins.ts";
export { InMemoryRunner, Runner, type RunnerOptions, StreamingMode } from "./runner.ts";
export { InMemorySessionService, SessionService } from "./session-service.ts";
export { Edge, START, Workflow } from "./workflow.ts";
export { FunctionNode, JoinNode, node, ToolNode } from "./workflow-nodes.ts";
