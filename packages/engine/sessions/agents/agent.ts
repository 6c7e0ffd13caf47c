import * as z from "zod";
import { count, jsonObject, modelReference, name } from "../../../core/schema/fields.ts";
import { LIMITS } from "../../../core/values/limits.ts";

export const agentName = z
  .string()
  .max(100)
  .regex(/^[\p{L}_$][\p{L}\p{N}_$-]*$/u, "Start a name with a letter, and use only letters, digits, _ and -")
  .refine((given) => given !== "user" && given !== "START", 'The names "user" and "START" are taken. Choose another');

/** The parts of an agent that are code. The module exports each in `functions`, as "AGENT.part". */
export const CODE = [
  "run",
  "instruction",
  "globalInstruction",
  "beforeAgentCallback",
  "afterAgentCallback",
  "beforeModelCallback",
  "afterModelCallback",
  "beforeToolCallback",
  "afterToolCallback",
] as const;

export const DEFAULT_ROUTE = "__DEFAULT__";

const every = {
  name: agentName,
  description: z.string().optional(),
  functions: z.array(z.enum(CODE)).optional().describe('Each is exported by the module in `functions`, as "NAME.part"'),
};

export const generateContentConfig = z.strictObject({
  maxOutputTokens: count.optional(),
  temperature: z.number().optional(),
  topP: z.number().optional(),
  seed: z.int().optional(),
  stopSequences: z.array(z.string()).optional(),
  presencePenalty: z.number().optional(),
  frequencyPenalty: z.number().optional(),
});

const llm = z.strictObject({
  ...every,
  type: z.literal("llm"),
  model: modelReference.optional(),
  instruction: z.string().optional(),
  globalInstruction: z.string().optional(),
  tools: z.array(name).optional(),
  generateContentConfig: generateContentConfig.optional(),
  includeContents: z.enum(["default", "none"]).optional(),
  outputSchema: jsonObject.optional(),
  outputKey: name.optional(),
  disallowTransferToParent: z.boolean().optional(),
  disallowTransferToPeers: z.boolean().optional(),
});

const group = z.strictObject({ ...every, type: z.enum(["sequential", "parallel"]) });
const loop = z.strictObject({ ...every, type: z.literal("loop"), maxIterations: count.optional() });

const workflow = z.strictObject({
  ...every,
  type: z.literal("workflow"),
  edges: z.array(z.strictObject({ from: name, to: name, routes: z.array(z.string()).optional() })).min(1),
  maxConcurrency: count.max(LIMITS.branches).optional(),
});

const functionNode = z.strictObject({
  ...every,
  type: z.literal("function"),
  timeoutMs: count.max(LIMITS.taskTimeoutMs).optional(),
  retry: z
    .strictObject({ maxAttempts: count.max(100), initialDelayMs: z.int().min(0), maxDelayMs: z.int().min(0) })
    .optional(),
});

const toolNode = z.strictObject({ ...every, type: z.literal("tool"), tool: name });
const joinNode = z.strictObject({ ...every, type: z.literal("join") });

type Parent = { subAgents?: AgentSpec[] };

export type LlmSpec = z.infer<typeof llm> & Parent;
export type WorkflowSpec = z.infer<typeof workflow> & Parent;
/** An agent as data, which is how it reaches a server. A workflow's nodes are its `subAgents`. */
export type AgentSpec =
  | LlmSpec
  | WorkflowSpec
  | (z.infer<typeof group | typeof loop | typeof functionNode | typeof toolNode | typeof joinNode> & Parent);
export type CodePart = (typeof CODE)[number];
export type GenerateContentConfig = z.infer<typeof generateContentConfig>;

const subAgents: z.ZodType<AgentSpec[] | undefined, AgentSpec[] | undefined> = z
  .lazy(() => z.array(agentSpec))
  .meta({ id: "SubAgents" })
  .optional();

export const agentSpec: z.ZodType<AgentSpec, AgentSpec> = z
  .discriminatedUnion("type", [
    llm.extend({ subAgents }),
    group.extend({ subAgents }),
    loop.extend({ subAgents }),
    workflow.extend({ subAgents }),
    functionNode,
    toolNode,
    joinNode,
  ])
  .meta({ id: "Agent" });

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
