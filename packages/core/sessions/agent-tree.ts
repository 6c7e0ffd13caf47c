import { canonical } from "../values/json.ts";
import type { AgentSpec, AgentToolSpec, LlmSpec } from "./agent-schema.ts";
/** An agent in its tree. `path` runs from the root down to the agent itself. */
export type Placed = { agent: AgentSpec; path: AgentSpec[] };

export function placeAll(agent: AgentSpec, above: AgentSpec[] = []): Placed[] {
  const path = [...above, agent];
  return [{ agent, path }, ...(agent.subAgents ?? []).flatMap((sub) => placeAll(sub, path))];
}

/** Whom the agent may hand the conversation to: its sub-agents and, under another LLM agent, its parent and peers. */
export function transferTargets({ agent, path }: Placed): AgentSpec[] {
  if (agent.type !== "llm") return [];
  const parent = path.at(-2);
  const targets = [...(agent.subAgents ?? [])];
  if (parent?.type !== "llm") return targets;
  if (!agent.disallowTransferToParent) targets.push(parent);
  if (!agent.disallowTransferToPeers) targets.push(...(parent.subAgents ?? []).filter((peer) => peer !== agent));
  return targets;
}

/** An agent keeps the conversation between turns only if it can hand it all the way back to the root. */
export const keepsConversation = ({ path }: Placed): boolean =>
  path.every((agent, depth) => agent.type === "llm" && (depth === 0 || !agent.disallowTransferToParent));

export const modelOf = ({ path }: Placed): LlmSpec["model"] =>
  path.findLast((agent): agent is LlmSpec => agent.type === "llm" && agent.model !== undefined)?.model;

/** Agents that run side by side are on different branches, and do not see each other's events. */
export function branchOf({ path }: Placed): string | undefined {
  const forks = path.flatMap((agent, depth) => {
    const parent = path[depth - 1];
    return parent?.type === "parallel" ? [parent.name, agent.name] : [];
  });
  return forks.join(".") || undefined;
}

export const isNode = ({ path }: Placed): boolean => path.at(-2)?.type === "workflow";

export const isAgent = ({ type }: AgentSpec): boolean => ["llm", "sequential", "parallel", "loop"].includes(type);

/** The agents that a tree's members may call as tools, without those that these call in turn. */
export const agentToolsIn = (root: AgentSpec): AgentToolSpec[] =>
  placeAll(root).flatMap(({ agent }) => (agent.type === "llm" && agent.agentTools) || []);

/** A tree, and those that it calls as tools at any depth, each once. */
export function treesOf(root: AgentSpec): AgentSpec[] {
  const trees = new Map([[canonical(root), root]]);
  for (const tree of trees.values()) for (const { agent } of agentToolsIn(tree)) trees.set(canonical(agent), agent);
  return [...trees.values()];
}
