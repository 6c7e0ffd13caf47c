import type { ModelReference } from "../../../core/schema/fields.ts";
import type { Manifest, PromptStep, Step } from "../../../core/schema/manifest.ts";
import type { FunctionStep, GraphEdge, GraphStep } from "../../../core/schema/turn-steps.ts";
import { type AgentSpec, DEFAULT_ROUTE, type LlmSpec, type WorkflowSpec } from "../../../core/sessions/agent-schema.ts";
import { isAgent, isNode, modelOf, type Placed, transferTargets } from "../../../core/sessions/agent-tree.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { isBuiltIn } from "./built-in-tools.ts";
import type { Hooks } from "./plugin.ts";

/** The routes that agents take. The colon keeps them apart from a workflow's own. */
export const ROUTES = { escalate: "agent:escalate", to: (agent: string): string => `to:${agent}` };

/** Whether one of the turn's plugins implements a hook. Steps are added only for those. */
type Wanted = (hook: keyof Hooks) => boolean;

const below = ({ path }: Placed, agent: AgentSpec): Placed => ({ agent, path: [...path, agent] });
const childrenOf = (placed: Placed): Placed[] => (placed.agent.subAgents ?? []).map((sub) => below(placed, sub));
const isInLoop = ({ path }: Placed): boolean => path.some(({ type }) => type === "loop");

/** A workflow's agent is given its input as a message, unless that input can only be the user's own message. */
export function takesInput(placed: Placed): boolean {
  const parent = placed.path.at(-2);
  if (parent?.type !== "workflow") return false;
  return placed.path.length > 2 || parent.edges.some(({ from, to }) => to === placed.agent.name && from !== "START");
}

function withOptions(
  model: ModelReference | undefined,
  { generateContentConfig }: LlmSpec,
): ModelReference | undefined {
  const { maxOutputTokens: _, ...options } = generateContentConfig ?? {};
  if (!model || !Object.keys(options).length) return model;
  if (typeof model !== "string") return { ...model, options: { ...model.options, ...options } };
  const slash = model.indexOf("/");
  return { provider: model.slice(0, slash), model: model.slice(slash + 1), options };
}

function promptOf(placed: Placed, agent: LlmSpec): PromptStep {
  return {
    type: "prompt",
    id: agent.name,
    name: agent.name,
    model: withOptions(modelOf(placed), agent),
    prompt: takesInput(placed) ? "{{input}}" : undefined,
    history: "all",
    tools: agent.tools?.filter((name) => !isBuiltIn(name)),
    agents: agent.agentTools?.map((tool) => tool.agent.name),
    outputSchema: agent.outputSchema,
    maxOutputTokens: agent.generateContentConfig?.maxOutputTokens,
    // The turn's maxLlmCalls is the bound, over all of its agents.
    maxSteps: LIMITS.tasksPerRun,
  };
}

/** Inside a loop, an escalation leaves each graph in turn, until the outermost loop has ended. */
function graphOf(placed: Placed, steps: Step[], edges: GraphEdge[], more?: Partial<GraphStep>): GraphStep {
  const exits = isInLoop(placed) ? steps.map(({ id }) => ({ from: id, routes: [ROUTES.escalate] })) : [];
  return { type: "graph", id: placed.agent.name, steps, edges: [...edges, ...exits], ...more };
}

function chainOf(placed: Placed, wanted: Wanted): GraphStep {
  const { agent } = placed;
  const steps = childrenOf(placed).map((child) => treeOf(child, wanted));
  const edges: GraphEdge[] = steps.map(({ id }, at) => ({ from: steps[at - 1]?.id, to: id, otherwise: true }));
  if (agent.type !== "loop" || !steps.length) return graphOf(placed, steps, edges);
  edges.push({ from: steps.at(-1)?.id, to: steps[0]?.id, otherwise: true });
  return graphOf(placed, steps, edges, { maxVisits: agent.maxIterations });
}

function workflowOf(placed: Placed, agent: WorkflowSpec, wanted: Wanted): GraphStep {
  const edges = agent.edges.flatMap(({ from, to, routes }): GraphEdge[] => {
    const ends = { from: from === "START" ? undefined : from, to };
    const fallback = routes?.includes(DEFAULT_ROUTE) ? [{ ...ends, otherwise: true }] : [];
    return [{ ...ends, routes }, ...fallback];
  });
  const steps = childrenOf(placed).map((child) => treeOf(child, wanted));
  const joins = agent.subAgents?.filter(({ type }) => type === "join").map(({ name }) => name);
  return graphOf(placed, steps, edges, { joins, maxConcurrency: agent.maxConcurrency });
}

function bodyOf(placed: Placed, wanted: Wanted): Step {
  const { agent } = placed;
  const named = { id: agent.name, name: agent.name };
  switch (agent.type) {
    case "llm":
      return promptOf(placed, agent);
    case "sequential":
    case "loop":
      return chainOf(placed, wanted);
    case "parallel": {
      const steps = childrenOf(placed).map((child) => treeOf(child, wanted));
      return graphOf(
        placed,
        steps,
        steps.map(({ id }) => ({ to: id })),
      );
    }
    case "workflow":
      return workflowOf(placed, agent, wanted);
    case "function":
      return {
        ...named,
        type: "function",
        duty: "run",
        effect: agent.effect,
        timeoutMs: agent.timeoutMs,
        retry: agent.retry ?? { maxAttempts: 1 },
      };
    case "tool":
      return { ...named, type: "tool", tool: agent.tool };
    case "join":
      return { ...named, type: "sequence", steps: [] };
  }
}

/** One agent, between the steps that run its before and after hooks if it has any. */
function hookedOf(placed: Placed, wanted: Wanted): Step {
  const { agent } = placed;
  const body = bodyOf(placed, wanted);
  const hookOf = (duty: "before" | "after"): FunctionStep[] => {
    const hook = `${duty}AgentCallback` as const;
    const forAgent = isAgent(agent) && (wanted(hook) || agent.functions?.includes(hook));
    const forNode = isNode(placed) && wanted(`${duty}NodeCallback`);
    return forAgent || forNode ? [{ type: "function", id: `:${duty}`, name: agent.name, duty }] : [];
  };
  const [before, after] = [hookOf("before"), hookOf("after")];
  if (!before.length && !after.length) return body;
  const rest = [{ ...body, outputVariable: "output" }, ...after].map((step) => ({ ...step, when: "!skipped" }));
  return { type: "sequence", id: agent.name, steps: [...before, ...rest] };
}

/** An LLM agent with all those that a chain of transfers can reach from it. */
const circleOf = (placed: Placed): Placed[] =>
  placed.agent.type === "llm" ? [placed, ...childrenOf(placed).flatMap(circleOf)] : [placed];

function treeOf(placed: Placed, wanted: Wanted): Step {
  const circle = circleOf(placed);
  if (circle.length === 1) return hookedOf(placed, wanted);
  const toward = ({ name }: AgentSpec): GraphEdge => ({ to: name, routes: [ROUTES.to(name)] });
  return graphOf(
    placed,
    circle.map((member) => hookedOf(member, wanted)),
    [
      { to: placed.agent.name, otherwise: true },
      // The turn's opening routes to the agent that has the conversation.
      ...(placed.path.length === 1 ? circle.map(({ agent }) => toward(agent)) : []),
      ...circle.flatMap((member) =>
        transferTargets(member).map((target) => ({ from: member.agent.name, ...toward(target) })),
      ),
    ],
  );
}

/** The tree must have passed `checkAgent`. */
export const compileAgent = (root: AgentSpec, wanted: Wanted): Manifest => ({
  schemaVersion: "1.0",
  id: root.name,
  variables: [
    { key: "skipped", type: "boolean" },
    { key: "input", type: "json" },
  ],
  steps: [treeOf({ agent: root, path: [root] }, wanted)],
});
