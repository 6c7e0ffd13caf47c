import type { ModelReference } from "../../core/schema/fields.ts";
import { type GenerateContentConfig, generateContentConfig } from "../../core/sessions/agent-schema.ts";
import type { Fields, LlmResponse } from "../../core/sessions/event-schema.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Tool } from "../../engine/host/tool.ts";
import { PRELOAD_MEMORY } from "../../engine/sessions/agents/built-in-tools.ts";
import type { Context } from "../../engine/sessions/agents/context.ts";
import type { LlmRequest, ToolInfo } from "../../engine/sessions/agents/plugin.ts";
import { refuseOthers } from "../engines/options.ts";
import { type AgentConfig, asOne, BaseAgent, type Callbacks } from "./agents.ts";
import type { Outline } from "./node.ts";
import { BaseNode } from "./node.ts";
import { type Schema, toJsonSchema } from "./tools/schema.ts";
import { type BaseToolset, isToolset } from "./tools/toolsets.ts";

/** Text is a template. What a function returns is used as it is. */
export type Instruction = string | ((context: Context) => string | Promise<string>);

export interface AgentToolConfig {
  agent: BaseNode;
  /** Makes its answer the caller's own, with no further model call. */
  skipSummarization?: boolean;
}

/** An agent that a model may call with a request. It shares the session's state and files, and not its events. */
export class AgentTool {
  readonly agent: BaseNode;
  readonly skipSummarization: boolean | undefined;

  constructor(config: AgentToolConfig) {
    refuseOthers("AgentTool", config, ["agent", "skipSummarization"]);
    if (!(config?.agent instanceof BaseNode))
      throw new StepwellError("invalid", "TOOL_INVALID", "Give an AgentTool an agent: new AgentTool({ agent }).");
    this.agent = config.agent;
    this.skipSummarization = config.skipSummarization;
  }

  get name(): string {
    return this.agent.name;
  }
}

/** A name stands for a tool of the engine's module. */
export type ToolUnion = Tool | AgentTool | BaseToolset | string;

const isTool = (given: ToolUnion): given is Tool => typeof (given as Tool | undefined)?.execute === "function";

async function toolsOf(toolset: BaseToolset, context: Context): Promise<Tool[]> {
  const tools = await toolset.getTools(context);
  if (Array.isArray(tools) && tools.every((tool) => isTool(tool) && tool !== PRELOAD_MEMORY)) return tools;
  const message = `A toolset of "${context.agentName}" must give a list of tools. An AgentTool or PRELOAD_MEMORY goes in the agent's own tools.`;
  throw new StepwellError("invalid", "TOOL_INVALID", message);
}

export interface LlmAgentConfig extends AgentConfig {
  /** That of the nearest agent above by default. A Gemini model needs no provider before its name. */
  model?: ModelReference;
  instruction?: Instruction;
  /** On the root agent, it goes to every agent in the tree. */
  globalInstruction?: Instruction;
  tools?: ToolUnion[];
  generateContentConfig?: GenerateContentConfig;
  includeContents?: "default" | "none";
  outputSchema?: Schema;
  outputKey?: string;
  disallowTransferToParent?: boolean;
  disallowTransferToPeers?: boolean;
  beforeModelCallback?: Callbacks<{ context: Context; request: LlmRequest }, LlmResponse>;
  afterModelCallback?: Callbacks<{ context: Context; response: LlmResponse }, LlmResponse>;
  beforeToolCallback?: Callbacks<{ tool: ToolInfo; args: Fields; context: Context }, Fields>;
  afterToolCallback?: Callbacks<{ tool: ToolInfo; args: Fields; context: Context; response: Fields }, Fields>;
}

const OPTIONS = [
  "model",
  "instruction",
  "globalInstruction",
  "tools",
  "generateContentConfig",
  "includeContents",
  "outputSchema",
  "outputKey",
  "disallowTransferToParent",
  "disallowTransferToPeers",
  "beforeModelCallback",
  "afterModelCallback",
  "beforeToolCallback",
  "afterToolCallback",
] satisfies (keyof LlmAgentConfig)[];

const text = (given: Instruction | undefined): string | undefined => (typeof given === "string" ? given : undefined);
const code = (given: Instruction | undefined) => (typeof given === "function" ? given : undefined);

export class LlmAgent extends BaseAgent<LlmAgentConfig> {
  readonly tools: ToolUnion[];
  readonly #code: Outline["code"];

  constructor(config: LlmAgentConfig) {
    super(config, OPTIONS);
    refuseOthers("generateContentConfig", config.generateContentConfig, Object.keys(generateContentConfig.shape));
    this.tools = [...(config.tools ?? [])];
    const stray = this.tools.findIndex(
      (tool) => !(typeof tool === "string" || isTool(tool) || isToolset(tool) || tool instanceof AgentTool),
    );
    if (stray >= 0) {
      const message = `tools[${stray}] of "${this.name}" is not a tool. Use a FunctionTool, a toolset, or an AgentTool for an agent.`;
      throw new StepwellError("invalid", "TOOL_INVALID", message);
    }
    const toolsets = this.tools.filter(isToolset);
    const toolsFor = async (context: Context): Promise<Tool[]> =>
      (await Promise.all(toolsets.map((toolset) => toolsOf(toolset, context)))).flat();
    this.#code = {
      instruction: code(config.instruction),
      globalInstruction: code(config.globalInstruction),
      toolsets: toolsets.length ? toolsFor : undefined,
      beforeModelCallback: asOne(config.beforeModelCallback),
      afterModelCallback: asOne(config.afterModelCallback),
      beforeToolCallback: asOne(config.beforeToolCallback),
      afterToolCallback: asOne(config.afterToolCallback),
    };
  }

  get model(): ModelReference | undefined {
    return this.config.model;
  }

  get instruction(): Instruction {
    return this.config.instruction ?? "";
  }

  outline(): Outline {
    const { config } = this;
    const outline = this.outlineOf(
      {
        type: "llm",
        name: this.name,
        model:
          typeof config.model === "string" && /^gemini-[^/]*$/.test(config.model)
            ? `google/${config.model}`
            : config.model,
        instruction: text(config.instruction),
        globalInstruction: text(config.globalInstruction),
        tools: this.tools.flatMap((tool) => (typeof tool === "string" ? tool : isTool(tool) ? tool.name : [])),
        generateContentConfig: config.generateContentConfig,
        includeContents: config.includeContents,
        outputSchema: config.outputSchema && toJsonSchema(config.outputSchema),
        outputKey: config.outputKey,
        disallowTransferToParent: config.disallowTransferToParent,
        disallowTransferToPeers: config.disallowTransferToPeers,
      },
      this.#code,
    );
    const agentTools = this.tools.filter((tool) => tool instanceof AgentTool);
    return { ...outline, tools: this.tools.filter(isTool), agentTools, toolsets: this.tools.filter(isToolset) };
  }
}
