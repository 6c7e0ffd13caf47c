import type { Status, StopReason } from "../../core/record/run.ts";
import type { PolicyRule } from "../../core/schema/governance.ts";
import type { Cursor } from "../../core/values/cursor.ts";
import { type Failure, StepwellError } from "../../core/values/errors.ts";
import { asText, type Json } from "../../core/values/json.ts";
import { agentsById, isFunctionAgent } from "../../engine/host/agents.ts";
import type { WrittenManifest } from "../../engine/host/function-agent.ts";
import type { Approval, CallInDoubt, RunUsage } from "../../engine/runs/views/shapes.ts";
import { ExecutionClient, followEvents } from "../clear-ideas/client.ts";
import { type ApiEngine, isApiEngine } from "../engines/api-engine.ts";
import { cancelOnAbort, decideUnlessClosed } from "../engines/control.ts";
import type { RunEvent } from "../engines/events.ts";

import {
  type ApprovalDecision,
  type ExecutionRequest,
  eventCursor,
  type ResumeOptions,
  type RunLocator,
} from "../engines/execution.ts";
import { InProcessExecutionEngine, type InProcessOptions } from "../engines/in-process.ts";
import { ENGINE_OPTIONS, refuseOthers, requireLists } from "../engines/options.ts";
import { type AgentStep, stepsOf } from "./agent-steps.ts";
import { type ApprovalEvent, ApprovalRequests } from "./approvals.ts";
import { type AgentConfig, configOf, manifestOf, toolsOf } from "./decorators.ts";
import { type LLMProvider, providerOf } from "./llm-provider.ts";
import { historyOf, type MemoryManager, remember } from "./memory.ts";
import { fromHazel, type HazelOptions } from "./options.ts";

export interface AgentRuntimeOptions extends InProcessOptions {
  /** Rules that hold on top of the host's. */
  policy?: PolicyRule[];
  /** Where to execute. Its own tools, providers and store come first, and a server uses only its own. */
  engine?: ApiEngine;
  /** These three are HazelJS's. The model and the most steps are for the agents that are registered. */
  llmProvider?: LLMProvider;
  defaultMaxSteps?: number;
  memoryManager?: MemoryManager;
}

/** The name that `llmProvider` has among the providers. */
const HAZEL = "hazel";

export interface WatchOptions {
  /** Cancels the run, which then stops as `cancelled`. */
  signal?: AbortSignal;
  onEvent?(event: RunEvent): unknown;
  /** Decides each approval as it comes. With none, the run stops as `awaiting_approval`. */
  onApproval?(approval: Approval): boolean | ApprovalDecision | Promise<boolean | ApprovalDecision>;
}

export interface ExecuteOptions
  extends WatchOptions,
    HazelOptions,
    Omit<ExecutionRequest, "manifest" | "agent" | "agents" | "goal"> {}

export interface AgentResult {
  executionId: string;
  status: Status;
  stopReason: StopReason;
  /** The output as text. A run that stopped early gives the best that it had. */
  response?: string;
  output?: Json;
  error?: Failure;
  steps: AgentStep[];
  usage: RunUsage;
  approvals: Approval[];
  /** The irreversible calls that may or may not have acted. */
  callsInDoubt: CallInDoubt[];
}

/** A goal, a governed tool loop, a reason for stopping. Whatever stops a run is a result; only a refused request throws. */
export class AgentRuntime {
  readonly #engine: ApiEngine;
  readonly #client: ExecutionClient;
  readonly #owned: InProcessExecutionEngine | undefined;
  /** What a request has to carry, because the engine's host does not have it. */
  readonly #agents: Record<string, WrittenManifest>;
  readonly #policy: PolicyRule[];
  readonly #hazel: Pick<AgentRuntimeOptions, "llmProvider" | "defaultMaxSteps" | "memoryManager">;
  readonly #registered = new Map<string, AgentConfig>();
  /** By name, the agent that each registered tool belongs to. */
  readonly #owners = new Map<string, string>();
  readonly #requests = new ApprovalRequests();

  constructor(given: AgentRuntimeOptions = {}) {
    refuseOthers("AgentRuntime", given, [
      "engine",
      "policy",
      "llmProvider",
      "defaultMaxSteps",
      "memoryManager",
      ...ENGINE_OPTIONS,
    ]);
    requireLists(given, ["policy", "tools", "plugins"]);
    const { engine, policy = [], llmProvider, defaultMaxSteps, memoryManager, ...options } = given;
    if (llmProvider) options.providers = { [HAZEL]: providerOf(llmProvider), ...options.providers };
    this.#hazel = { llmProvider, defaultMaxSteps, memoryManager };
    if (engine && !isApiEngine(engine)) {
      const message = 'The option "engine" must be an InProcessExecutionEngine or a RemoteExecutionEngine.';
      throw new StepwellError("invalid", "CONFIG_INVALID", message);
    }
    if (engine instanceof InProcessExecutionEngine) InProcessExecutionEngine.equip(engine, options);
    this.#owned = engine ? undefined : new InProcessExecutionEngine(options);
    this.#engine = engine ?? (this.#owned as ApiEngine);
    this.#client = new ExecutionClient(this.#engine);
    const brought = Object.entries(agentsById(engine && options.agents));
    this.#agents = Object.fromEntries(brought.flatMap(([id, agent]) => (isFunctionAgent(agent) ? [] : [[id, agent]])));
    this.#policy = [...((engine && options.configuration?.policy) ?? []), ...policy];
  }

  /** Takes a class that has `@Agent`. Its tools come with its instance. */
  registerAgent(agent: object): void {
    const { name } = configOf(agent);
    if (!this.#registered.has(name)) this.#register(configOf(agent), []);
  }

  registerAgentInstance(name: string, instance: object): void {
    const tools = toolsOf(instance);
    const refuse = (message: string): StepwellError => new StepwellError("invalid", "TOOL_INVALID", message);
    const twin = tools.find((tool) => this.#owners.has(tool.name))?.name;
    if (twin)
      throw refuse(`The agent "${this.#owners.get(twin)}" has a tool "${twin}" already. Give one a name of its own.`);
    if (
      this.#engine instanceof InProcessExecutionEngine &&
      !InProcessExecutionEngine.equip(this.#engine, { tools }) &&
      tools.length
    )
      throw refuse(`The engine is in use, and takes no more tools. Register "${name}" before the first run.`);
    for (const tool of tools) this.#owners.set(tool.name, name);
    this.#register({ ...configOf(instance.constructor), name }, tools);
  }

  /** With a listener, a run waits for `approveToolExecution` or `rejectToolExecution`. Other events go to `onEvent`. */
  on(type: ApprovalEvent["type"], listener: (event: ApprovalEvent) => unknown): void {
    if (type !== "tool.approval.requested")
      throw new StepwellError(
        "invalid",
        "OPTION_UNSUPPORTED",
        `There is no event "${type}" to listen for. Give execute an onEvent.`,
      );
    this.#requests.listeners.push(listener);
  }

  approveToolExecution(requestId: string, decidedBy?: string): void {
    this.#requests.answer(requestId, { approved: true, decidedBy });
  }

  rejectToolExecution(requestId: string): void {
    this.#requests.answer(requestId, { approved: false });
  }

  async execute(agentId: string, goal: string, options: ExecuteOptions = {}): Promise<AgentResult> {
    const { memoryManager } = this.#hazel;
    const { enableMemory = this.#registered.get(agentId)?.enableMemory, sessionId, userId } = options;
    if (!memoryManager) return this.#execute(agentId, goal, options);
    const remembers = enableMemory && sessionId !== undefined;
    const messages = options.messages ?? (remembers ? await historyOf(memoryManager, sessionId) : undefined);
    const result = await this.#execute(agentId, goal, { ...options, messages, enableMemory: false });
    if (remembers && result.status === "completed")
      await remember(memoryManager, { sessionId, userId }, goal, result.response ?? "");
    return result;
  }

  #register(config: AgentConfig, tools: ReturnType<typeof toolsOf>): void {
    const { llmProvider, defaultMaxSteps } = this.#hazel;
    this.#registered.set(config.name, config);
    this.#agents[config.name] = manifestOf({ maxSteps: defaultMaxSteps, ...config }, tools, llmProvider && HAZEL);
  }

  async #execute(agentId: string, goal: string, options: ExecuteOptions): Promise<AgentResult> {
    const { signal, onEvent, onApproval, ...rest } = options;
    const request = fromHazel(rest);
    const policy = [...this.#policy, ...(request.policy ?? [])];
    signal?.throwIfAborted();
    const handle = await this.#client.submit({
      ...request,
      stream: request.stream ?? onEvent !== undefined,
      agent: { ref: agentId },
      goal,
      ...(Object.keys(this.#agents).length > 0 && { agents: this.#agents }),
      ...(policy.length > 0 && { policy }),
    });
    return this.#watch(handle, options);
  }

  /** Continues with a larger budget, or from the task that failed. */
  async resume(executionId: string, options: ResumeOptions & WatchOptions = {}): Promise<AgentResult> {
    return this.#watch(await this.#client.resume({ ...options, runId: executionId }), options);
  }

  approve(
    executionId: string,
    approvalId: string,
    options: Omit<ApprovalDecision, "approved"> & WatchOptions = {},
  ): Promise<AgentResult> {
    return this.#decide({ runId: executionId }, approvalId, { ...options, approved: true });
  }

  /** The model is told of the refusal, with `response` as the reason. */
  deny(
    executionId: string,
    approvalId: string,
    options: Omit<ApprovalDecision, "approved"> & WatchOptions = {},
  ): Promise<AgentResult> {
    return this.#decide({ runId: executionId }, approvalId, { ...options, approved: false });
  }

  cancel(executionId: string): Promise<void> {
    return this.#client.cancel({ runId: executionId });
  }

  /** Closes the engine, unless it was given. */
  async close(): Promise<void> {
    await this.#owned?.close();
  }

  async #decide(run: RunLocator, approvalId: string, options: ApprovalDecision & WatchOptions): Promise<AgentResult> {
    const { approved, input, response, decidedBy } = options;
    const after = (await this.#client.status(run)).lastEventCursor;
    await this.#engine.decide(run, approvalId, { approved, input, response, decidedBy });
    return this.#watch(run, options, after);
  }

  async #watch(run: RunLocator, options: WatchOptions, from?: Cursor): Promise<AgentResult> {
    const { signal, onEvent, onApproval = this.#requests.listeners.length ? this.#requests.ask : undefined } = options;
    const cancelling = cancelOnAbort(this.#engine, run, signal);
    try {
      for (let after = from; ; ) {
        for await (const event of onEvent ? followEvents(this.#engine, run, { after }) : []) {
          after = eventCursor(event);
          await onEvent?.(event);
        }
        const { approvals, callsInDoubt = [] } = await this.#client.wait(run);
        const [next] = approvals;
        if (!next || !onApproval) return await this.#result(run, approvals, callsInDoubt);
        const answer = await Promise.race([cancelling.done, onApproval(next)]);
        const decision = typeof answer === "object" ? answer : { approved: answer === true };
        if (signal?.aborted) await cancelling.done;
        else await decideUnlessClosed(this.#engine, run, next.id, decision);
      }
    } finally {
      cancelling.stop();
    }
  }

  async #result(run: RunLocator, approvals: Approval[], callsInDoubt: CallInDoubt[]): Promise<AgentResult> {
    const {
      runId,
      status,
      stopReason = "error",
      output,
      error,
      usage,
      transcript,
    } = await this.#engine.resultSoFar(run);
    const response = output === undefined ? undefined : asText(output);
    return {
      executionId: runId,
      status,
      stopReason,
      response,
      output,
      error,
      steps: stepsOf(transcript),
      usage,
      approvals,
      callsInDoubt,
    };
  }
}
