import * as z from "zod";
import { count, jsonObject, modelReference, name } from "../schema/fields.ts";
import { LIMITS } from "../values/limits.ts";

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
  "toolsets",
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
  effect: z.enum(["idempotent", "irreversible"]).optional().describe("An irreversible node runs at most once"),
  timeoutMs: count.max(LIMITS.taskTimeoutMs).optional(),
  retry: z
    .strictObject({ maxAttempts: count.max(100), initialDelayMs: z.int().min(0), maxDelayMs: z.int().min(0) })
    .optional(),
});

const toolNode = z.strictObject({ ...every, type: z.literal("tool"), tool: name });
const joinNode = z.strictObject({ ...every, type: z.literal("join") });

type Parent = { subAgents?: AgentSpec[] };

export type AgentToolSpec = { agent: AgentSpec; skipSummarization?: boolean };
export type LlmSpec = z.infer<typeof llm> & Parent & { agentTools?: AgentToolSpec[] };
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

const agentTools: z.ZodType<AgentToolSpec[] | undefined, AgentToolSpec[] | undefined> = z
  .lazy(() => z.array(z.strictObject({ agent: agentSpec, skipSummarization: z.boolean().optional() })))
  .meta({ id: "AgentTools" })
  .optional();

export const agentSpec: z.ZodType<AgentSpec, AgentSpec> = z
  .discriminatedUnion("type", [
    llm.extend({ subAgents, agentTools }),
    group.extend({ subAgents }),
    loop.extend({ subAgents }),
    workflow.extend({ subAgents }),
    functionNode,
    toolNode,
    joinNode,
  ])
  .meta({ id: "Agent" });
