import type * as z from "zod";
import { StepwellError } from "../../core/values/errors.ts";
import type { Json, JsonObject } from "../../core/values/json.ts";
import type { WrittenManifest } from "../../engine/host/function-agent.ts";
import type { Tool as HostTool } from "../../engine/host/tool.ts";
import { refuseOthers } from "../engines/options.ts";

/* HazelJS writes an agent as a class. Each decorator works as the standard has them, and under `experimentalDecorators`. */

export interface AgentConfig {
  name: string;
  description?: string;
  systemPrompt?: string;
  model?: string;
  maxSteps?: number;
  temperature?: number;
  metadata?: JsonObject;
  /** With the runtime's `memoryManager`, a session's earlier messages are sent. */
  enableMemory?: boolean;
  /** Does nothing, as in HazelJS when its runtime has no service for it. */
  enableRAG?: boolean;
}

type Parameter = { name: string; type: string; description?: string; required?: boolean; enum?: Json[] };

export interface ToolConfig {
  /** The method's by default. */
  name?: string;
  description: string;
  parameters?: Parameter[];
  schema?: z.ZodType;
  requiresApproval?: boolean;
  timeout?: number;
  retries?: number;
  readOnly?: boolean;
  idempotent?: boolean;
}

const AGENT_FIELDS = [
  "name",
  "description",
  "systemPrompt",
  "model",
  "maxSteps",
  "temperature",
  "metadata",
  "enableMemory",
  "enableRAG",
];
const TOOL_FIELDS = [
  "name",
  "description",
  "parameters",
  "schema",
  "requiresApproval",
  "timeout",
  "retries",
  "readOnly",
  "idempotent",
];

const agents = new WeakMap<object, AgentConfig>();
const methods = new WeakMap<object, ToolConfig>();

export function Agent(config: AgentConfig): (target: object, context?: unknown) => void {
  refuseOthers("@Agent", config, AGENT_FIELDS);
  return (target) => void agents.set(target, config);
}

// biome-ignore lint/suspicious/noExplicitAny: a list of tools holds many input types
export type Tool<Input = any, Output = unknown, Given = unknown> = HostTool<Input, Output, Given>;

export function Tool(config: ToolConfig): (target: object, key: unknown, descriptor?: PropertyDescriptor) => void {
  refuseOthers("@Tool", config, TOOL_FIELDS);
  return (target, _, descriptor) => void methods.set(descriptor?.value ?? target, config);
}

export function configOf(agent: object): AgentConfig {
  const config = agents.get(agent);
  if (config) return config;
  throw new StepwellError("invalid", "AGENT_INVALID", "This class is not an agent. Put @Agent({ name }) before it.");
}

const schemaOf = (parameters: Parameter[] = []): JsonObject => ({
  type: "object",
  properties: Object.fromEntries(parameters.map(({ name, required: _, ...field }) => [name, field])),
  required: parameters.filter(({ required }) => required).map(({ name }) => name),
});

/** The instance's methods that are tools, its parent classes' included. */
export function toolsOf(instance: object): Tool[] {
  const tools = new Map<string, Tool>();
  for (let holder = instance; holder; holder = Object.getPrototypeOf(holder)) {
    for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(holder))) {
      const config = methods.get(value);
      if (!config || tools.has(key)) continue;
      const {
        name = key,
        description,
        parameters,
        schema,
        requiresApproval,
        timeout,
        retries,
        readOnly,
        idempotent,
      } = config;
      tools.set(key, {
        ...{ name, description, requiresApproval, retries, timeoutMs: timeout },
        input: schema ?? schemaOf(parameters),
        effect: readOnly ? "read" : idempotent ? "idempotent" : undefined,
        execute: (input, context) => Reflect.get(instance, key).call(instance, input, context),
      });
    }
  }
  return [...tools.values()];
}

/** With `provider`, the agent's model is one of that provider's. */
export function manifestOf(config: AgentConfig, tools: Tool[], provider?: string): WrittenManifest {
  const { name: id, description, systemPrompt, model: named, maxSteps, temperature, metadata } = config;
  const [, own, model = named ?? "default"] = (!provider && /^([^/]+)\/(.+)$/.exec(named ?? "")) || [];
  const from = provider ?? own;
  return {
    ...{ schemaVersion: "1.0", id, description, metadata, messages: {} },
    model: from ? { provider: from, model, ...(temperature !== undefined && { options: { temperature } }) } : named,
    steps: [
      { id: "answer", type: "prompt", systemPrompt, maxSteps, history: "all", tools: tools.map(({ name }) => name) },
    ],
  };
}
