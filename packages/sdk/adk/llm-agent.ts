import type { ModelReference } from "../../core/schema/fields.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Tool } from "../../engine/host/tool.ts";
import { type GenerateContentConfig, generateContentConfig } from "../../engine/sessions/agents/agent.ts";
import type { Context } from "../../engine/sessions/agents/context.ts";
import type { LlmRequest, ToolInfo } from "../../engine/sessions/agents/plugin.ts";
import type { LlmResponse, Values } from "../../engine/sessions/store/event.ts";
import { refuseOthers } from "../engines/options.ts";
import { type AgentConfig, asOne, BaseAgent, type Callbacks } from "./agents.ts";
import type { Outline } from "./node.ts";
import { type Schema, toJsonSchema } from "./schema.ts";

/** Text is a template. What a function returns is used as it is. */
export type Instruction = string | ((context: Context) => string | Promise<string>);

export interface LlmAgentConfig extends AgentConfig {
  /** That of the nearest agent above by default. */
  model?: ModelReference;
  instruction?: Instruction;
  /** On the root agent, it goes to every agent in the tree. */
  globalInstruction?: Instruction;
  /** A name stands for a tool of the engine's module. */
  tools?: (Tool | string)[];
  generateContentConfig?: GenerateContentConfig;
  includeContents?: "default" | "none";
  outputSchema?: Schema;
  outputKey?: string;
  disallowTransferToParent?: boolean;
  disallowTransferToPeers?: boolean;
  beforeModelCallback?: Callbacks<{ context: Context; request: LlmRequest }, LlmResponse>;
  afterModelCallback?: Callbacks<{ context: Context; response: LlmResponse }, LlmResponse>;
  beforeToolCallback?: Callbacks<{ tool: ToolInfo; args: Values; context: Context }, Values>;
  afterToolCallback?: Callbacks<{ tool: ToolInfo; args: Values; context: Context; response: Values }, Values>;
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
  readonly tools: (Tool | string)[];

  constructor(config: LlmAgentConfig) {
    super(config, OPTIONS);
    refuseOthers("generateContentConfig", config.generateContentConfig, Object.keys(generateContentConfig.shape));
    this.tools = [...(config.tools ?? [])];
    const stray = this.tools.findIndex((tool) => typeof tool !== "string" && typeof tool?.execute !== "function");
    if (stray >= 0) {
      const message = `tools[${stray}] of "${this.name}" is not a tool. Use a FunctionTool; list agents in subAgents.`;
      throw new StepwellError("invalid", "TOOL_INVALID", message);
    }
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
        model: config.model,
        instruction: text(config.instruction),
        globalInstruction: text(config.globalInstruction),
        tools: this.tools.map((tool) => (typeof tool === "string" ? tool : tool.name)),
        generateContentConfig: config.generateContentConfig,
        includeContents: config.includeContents,
        outputSchema: config.outputSchema && toJsonSchema(config.outputSchema),
        outputKey: config.outputKey,
        disallowTransferToParent: config.disallowTransferToParent,
        disallowTransferToPeers: config.disallowTransferToPeers,
      },
      {
        instruction: code(config.instruction),
        globalInstruction: code(config.globalInstruction),
        beforeModelCallback: asOne(config.beforeModelCallback),
        afterModelCallback: asOne(config.afterModelCallback),
        beforeToolCallback: asOne(config.beforeToolCallback),
        afterToolCallback: asOne(config.afterToolCallback),
      },
    );
    return { ...outline, tools: this.tools.filter((tool) => typeof tool !== "string") };
  }
}
