import { parseDocument } from "../../core/schema/parse.ts";
import { type AgentSpec, agentName, type CodePart } from "../../core/sessions/agent-schema.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { UserFunction } from "../../engine/host/host.ts";
import type { Tool } from "../../engine/host/tool.ts";
import type { BaseToolset } from "./tools/toolsets.ts";

export interface NodeConfig {
  name: string;
  description?: string;
}

/** One node, split into the data that is sent with a turn and the code that the engine's module must hold. */
export interface Outline {
  spec: AgentSpec;
  code?: Partial<Record<CodePart, UserFunction | undefined>>;
  tools?: Tool[];
  toolsets?: BaseToolset[];
  agentTools?: { agent: BaseNode; skipSummarization?: boolean }[];
  children?: BaseNode[];
}

/** An agent, a workflow or one of its nodes. It is a description: only the engine runs it. */
export abstract class BaseNode {
  readonly name: string;
  readonly description: string;

  constructor({ name, description = "" }: NodeConfig) {
    this.name = parseDocument(agentName, name, "AGENT_NAME_INVALID");
    this.description = description;
  }

  abstract outline(): Outline;
}

export interface Code {
  tools: Tool[];
  functions: Record<string, UserFunction>;
}

/** Adds `item` to the things that the engine finds by name, unless it is there already. */
export function addNamed<T extends { name: string }>(list: T[], item: T, kind: string): void {
  const known = list.find(({ name }) => name === item.name);
  if (!known) list.push(item);
  else if (known !== item) {
    throw new StepwellError("invalid", "NAME_TAKEN", `Two different ${kind}s are named "${item.name}". Rename one.`);
  }
}

export function toolsetsIn(node: BaseNode): BaseToolset[] {
  const { toolsets = [], agentTools = [], children = [] } = node.outline();
  return [...toolsets, ...[...children, ...agentTools.map(({ agent }) => agent)].flatMap(toolsetsIn)];
}

/** Gives the tree as data, and gathers its code into `code`. */
export function describeTree(node: BaseNode, code: Code): AgentSpec {
  if ("runAsyncImpl" in node || typeof node.outline !== "function") {
    const message = `"${node.name}" runs its own code, which cannot be checkpointed. Write it as a Workflow of function nodes.`;
    throw new StepwellError("invalid", "AGENT_UNSUPPORTED", message);
  }
  const { spec, code: parts = {}, tools = [], agentTools, children } = node.outline();
  for (const tool of tools) addNamed(code.tools, tool, "tool");
  const functions = (Object.keys(parts) as CodePart[]).filter((part) => parts[part]);
  for (const part of functions) code.functions[`${node.name}.${part}`] = parts[part] as UserFunction;
  return {
    ...spec,
    ...(node.description && { description: node.description }),
    ...(functions.length && { functions }),
    ...(agentTools?.length && {
      agentTools: agentTools.map(({ agent, skipSummarization }) => ({
        agent: describeTree(agent, code),
        skipSummarization,
      })),
    }),
    ...(children?.length && { subAgents: children.map((child) => describeTree(child, code)) }),
  };
}
