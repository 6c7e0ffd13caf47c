import { StepwellError } from "../../core/values/errors.ts";
import type { Tool } from "../../engine/host/tool.ts";
import type { Context } from "../../engine/sessions/agents/context.ts";
import { refuseOthers } from "../engines/options.ts";
import { BaseNode, type NodeConfig, type Outline } from "./node.ts";

/** Returns or yields the node's output, a Content, or events made by `createEvent`. */
// biome-ignore lint/suspicious/noExplicitAny: the input is whatever the node before it gave
export type NodeHandler<Input = any> = (context: Context, input: Input) => unknown;

export interface FunctionNodeConfig {
  description?: string;
  /** "idempotent" by default: after a crash it runs again. An "irreversible" node runs at most once. */
  effect?: "idempotent" | "irreversible";
  /** Seconds. */
  timeout?: number;
  /** Delays are in seconds, and double. */
  retryConfig?: { maxAttempts?: number; initialDelay?: number; maxDelay?: number };
}

const ms = (seconds: number): number => Math.round(seconds * 1000);

export class FunctionNode<Input = unknown> extends BaseNode {
  readonly #handler: NodeHandler<Input>;
  readonly #config: FunctionNodeConfig;

  constructor(name: string, handler: NodeHandler<Input>, config: FunctionNodeConfig = {}) {
    super({ name, description: config.description });
    refuseOthers(`The node "${name}"`, config, ["description", "effect", "timeout", "retryConfig"]);
    refuseOthers("retryConfig", config.retryConfig, ["maxAttempts", "initialDelay", "maxDelay"]);
    this.#handler = handler;
    this.#config = config;
  }

  outline(): Outline {
    const { effect, timeout, retryConfig } = this.#config;
    const { maxAttempts = 5, initialDelay = 1, maxDelay = 60 } = retryConfig ?? {};
    const retry = retryConfig && { maxAttempts, initialDelayMs: ms(initialDelay), maxDelayMs: ms(maxDelay) };
    const timeoutMs = timeout === undefined ? undefined : ms(timeout);
    return { spec: { type: "function", name: this.name, effect, timeoutMs, retry }, code: { run: this.#handler } };
  }
}

/** Calls a tool with the node's input as its arguments, under the same validation, policy and approval as a model's call. */
export class ToolNode extends BaseNode {
  readonly tool: Tool;

  constructor(tool: Tool, config: Partial<NodeConfig> = {}) {
    super({ ...config, name: config.name ?? tool.name });
    refuseOthers(`The node "${this.name}"`, config, ["name", "description"]);
    this.tool = tool;
  }

  outline(): Outline {
    return { spec: { type: "tool", name: this.name, tool: this.tool.name }, tools: [this.tool] };
  }
}

/** Waits for every node before it, and gives their outputs by name. */
export class JoinNode extends BaseNode {
  constructor(config: NodeConfig) {
    super(config);
    refuseOthers(`The node "${this.name}"`, config, ["name", "description"]);
  }

  outline(): Outline {
    return { spec: { type: "join", name: this.name } };
  }
}

export type NodeLike = BaseNode | Tool | NodeHandler;

export function node(given: NodeLike, { name, ...config }: FunctionNodeConfig & { name?: string } = {}): BaseNode {
  if (given instanceof BaseNode) {
    refuseOthers(`node(${given.name})`, { name, ...config }, []);
    return given;
  }
  if (typeof given !== "function") return new ToolNode(given, { name, ...config });
  if (name ?? given.name) return new FunctionNode(name ?? given.name, given, config);
  throw new StepwellError(
    "invalid",
    "WORKFLOW_INVALID",
    "A function in a workflow has no name. Wrap it in node(fn, { name }).",
  );
}
