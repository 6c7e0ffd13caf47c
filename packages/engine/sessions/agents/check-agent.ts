import { suggest } from "../../../core/schema/parse.ts";
import type { AgentSpec, CodePart, WorkflowSpec } from "../../../core/sessions/agent-schema.ts";
import { isAgent, isNode, modelOf, type Placed, placeAll, treesOf } from "../../../core/sessions/agent-tree.ts";
import { type Issue, invalid, StepwellError } from "../../../core/values/errors.ts";
import { canonical } from "../../../core/values/json.ts";
import type { Host, UserFunction } from "../../host/host.ts";
import { EXPORT_CODE, functionNamed } from "../../tasks/function.ts";
import type { Plugin } from "./plugin.ts";

export const findFunction = (host: Host, agent: AgentSpec, part: CodePart): UserFunction | undefined =>
  agent.functions?.includes(part) ? functionNamed(host, `${agent.name}.${part}`) : undefined;

export function findPlugins({ module }: Host, names: string[] = []): Plugin[] {
  const known = (module.plugins ?? []) as Plugin[];
  return names.map((name) => {
    const found = known.find((plugin) => plugin.name === name);
    if (found) return found;
    const hint = suggest(
      name,
      known.map((plugin) => plugin.name),
    );
    throw new StepwellError(
      "invalid",
      "PLUGIN_NOT_FOUND",
      `The engine's module has no plugin "${name}". ${hint} ${EXPORT_CODE}`,
    );
  });
}

function reachedFrom(start: string, edges: WorkflowSpec["edges"]): Set<string> {
  const reached = new Set(edges.filter(({ from }) => from === start).map(({ to }) => to));
  for (const name of reached) for (const { from, to } of edges) if (from === name) reached.add(to);
  return reached;
}

function workflowProblem({ edges, subAgents = [] }: WorkflowSpec): string | undefined {
  const names = subAgents.map(({ name }) => name);
  const stray = edges
    .flatMap(({ from, to }) => (from === "START" ? [to] : [from, to]))
    .find((end) => !names.includes(end));
  if (stray) return `has an edge to or from "${stray}", which is not one of its nodes. Correct the edge`;
  if (edges.some(({ from, routes }) => from === "START" && routes))
    return "has a route on an edge from START. Remove the route";
  const reached = reachedFrom("START", edges);
  const lost = names.find((name) => !reached.has(name));
  if (lost) return `has no path from START to "${lost}". Add an edge`;
  const always = edges.filter(({ routes }) => !routes);
  const trapped = names.find((name) => reachedFrom(name, always).has(name));
  return trapped && `would go round through "${trapped}" for ever. Put a route on one edge of the cycle`;
}

/** The same agent may be a tool of several others and a sub-agent too, but a tree holds it only once. */
const isTwice = ({ agent, path: [root = agent] }: Placed): boolean =>
  placeAll(root).filter((other) => other.agent.name === agent.name).length > 1;

function problemOf({ module }: Host, placed: Placed, earlier: Placed[]): string | undefined {
  const { agent } = placed;
  if (
    earlier.some((other) => other.agent.name === agent.name && canonical(other.agent) !== canonical(agent)) ||
    isTwice(placed)
  )
    return "is the name of two agents or nodes. Rename one";
  if (agent.type === "llm" && !modelOf(placed)) return "has no model. Set `model` on it, or on an agent above it";
  const names =
    agent.type === "llm" ? [...(agent.tools ?? []), ...(agent.agentTools ?? []).map((tool) => tool.agent.name)] : [];
  const twice =
    agent.type === "llm" &&
    agent.agentTools?.find((tool) => names.filter((name) => name === tool.agent.name).length > 1);
  if (twice) return `has two tools named "${twice.agent.name}". Rename one`;
  if (agent.type === "workflow") return workflowProblem(agent);
  if (!isAgent(agent) && !isNode(placed)) return "is a node. Put it in a Workflow";
  if (agent.type === "tool" && !module.tools?.some(({ name }) => name === agent.tool))
    return `calls the tool "${agent.tool}", which the engine's module does not export. Export it`;
  if (agent.type === "function" && !agent.functions?.includes("run")) return 'has no code. List "run" in its functions';
  return undefined;
}

const MAX_AGENTS = 200;
const MAX_EDGES = 500;

/** What the schema cannot see. Models and tools are checked in the manifest, as for any run. */
export function checkAgent(host: Host, root: AgentSpec): void {
  const all = treesOf(root).flatMap((tree) => placeAll(tree));
  const edges = all.flatMap(({ agent }) => (agent.type === "workflow" ? agent.edges : []));
  if (all.length > MAX_AGENTS || edges.length > MAX_EDGES) {
    const message = `A tree holds at most ${MAX_AGENTS} agents and nodes, and ${MAX_EDGES} edges. Split it`;
    throw invalid("AGENT_INVALID", [{ path: ["agent"], message }]);
  }
  const issues = all.flatMap((placed, at): Issue[] => {
    const problem = problemOf(host, placed, all.slice(0, at));
    return problem ? [{ path: [], message: `"${placed.agent.name}" ${problem}.` }] : [];
  });
  if (issues.length) throw invalid("AGENT_INVALID", issues);
  for (const { agent } of all) for (const part of agent.functions ?? []) findFunction(host, agent, part);
}
