import type { Content } from "../../core/sessions/event-schema.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { UserFunction } from "../../engine/host/host.ts";
import type { Context } from "../../engine/sessions/agents/context.ts";
import type { Answer } from "../../engine/sessions/agents/plugin.ts";
import { refuseOthers } from "../engines/options.ts";
import { BaseNode, type NodeConfig, type Outline } from "./node.ts";

/** One callback, or several of which the first to answer wins. */
export type Callbacks<Params, Result> = ((params: Params) => Answer<Result>) | ((params: Params) => Answer<Result>)[];

export function asOne<Params, Result>(given: Callbacks<Params, Result> | undefined): UserFunction | undefined {
  if (!Array.isArray(given)) return given;
  return async (params: Params) => {
    for (const callback of given) {
      const answer = await callback(params);
      if (answer !== undefined) return answer;
    }
    return undefined;
  };
}

export interface AgentConfig extends NodeConfig {
  subAgents?: BaseAgent[];
  beforeAgentCallback?: Callbacks<Context, Content>;
  afterAgentCallback?: Callbacks<Context, Content>;
}

const OPTIONS = ["name", "description", "subAgents", "beforeAgentCallback", "afterAgentCallback"];

export abstract class BaseAgent<Config extends AgentConfig = AgentConfig> extends BaseNode {
  readonly subAgents: BaseAgent[];
  parentAgent: BaseAgent | undefined;
  protected readonly config: Config;

  constructor(config: Config, ownOptions: string[] = []) {
    super(config);
    refuseOthers(`The agent "${config.name}"`, config, [...OPTIONS, ...ownOptions]);
    this.config = config;
    this.subAgents = [...(config.subAgents ?? [])];
    for (const sub of this.subAgents) {
      if (sub.parentAgent) {
        const message = `The agent "${sub.name}" already belongs to "${sub.parentAgent.name}". Make a second agent.`;
        throw new StepwellError("invalid", "AGENT_HAS_PARENT", message);
      }
      sub.parentAgent = this;
    }
  }

  get rootAgent(): BaseAgent {
    return this.parentAgent?.rootAgent ?? this;
  }

  findAgent(name: string): BaseAgent | undefined {
    return this.name === name ? this : this.findSubAgent(name);
  }

  findSubAgent(name: string): BaseAgent | undefined {
    return this.subAgents.map((sub) => sub.findAgent(name)).find(Boolean);
  }

  protected outlineOf(spec: Outline["spec"], code: Outline["code"] = {}): Outline {
    const beforeAgentCallback = asOne(this.config.beforeAgentCallback);
    const afterAgentCallback = asOne(this.config.afterAgentCallback);
    return { spec, code: { ...code, beforeAgentCallback, afterAgentCallback }, children: this.subAgents };
  }
}

/** Runs its sub-agents one after another. */
export class SequentialAgent extends BaseAgent {
  outline(): Outline {
    return this.outlineOf({ type: "sequential", name: this.name });
  }
}

/** Runs its sub-agents at once. They share state, and do not see each other's events. */
export class ParallelAgent extends BaseAgent {
  outline(): Outline {
    return this.outlineOf({ type: "parallel", name: this.name });
  }
}

export interface LoopAgentConfig extends AgentConfig {
  maxIterations?: number;
}

/** Repeats its sub-agents until one escalates, or `maxIterations` is reached. */
export class LoopAgent extends BaseAgent<LoopAgentConfig> {
  constructor(config: LoopAgentConfig) {
    super(config, ["maxIterations"]);
  }

  outline(): Outline {
    return this.outlineOf({ type: "loop", name: this.name, maxIterations: this.config.maxIterations });
  }
}
