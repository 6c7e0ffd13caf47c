import * as z from "zod";
import type { AgentSpec, AgentToolSpec } from "../../../core/sessions/agent-schema.ts";
import { type Placed, transferTargets } from "../../../core/sessions/agent-tree.ts";
import { stringifyContent } from "../../../core/sessions/events.ts";
import type { CalledAgentResult } from "../../../core/sessions/turn.ts";
import { toolNameOf } from "../../../core/values/paths.ts";
import type { Tool } from "../../host/tool.ts";
import type { Context } from "./context.ts";

type SessionTool<Input> = Omit<Tool<Input>, "execute"> & { execute(input: Input, context: Context): unknown };

const inSession = <Input>(tool: SessionTool<Input>): Tool<Input> => tool as unknown as Tool<Input>;

export const LOAD_MEMORY: Tool<{ query: string }> = inSession({
  name: "load_memory",
  description: "Searches this user's earlier conversations. Use it when the answer may depend on one.",
  input: z.object({ query: z.string().describe("The words to look for") }),
  effect: "read",
  async execute({ query }, context) {
    const { memories } = await context.searchMemory(query);
    return { memories: memories.map((memory) => ({ ...memory, content: stringifyContent(memory) })) };
  },
});

/** No model is offered it. It puts what the user's message brings to mind into the agent's instruction. */
export const PRELOAD_MEMORY: Tool = inSession({
  name: "preload_memory",
  description: "Adds what is remembered of the user's earlier conversations to each request.",
  input: z.object({}),
  effect: "read",
  execute() {},
});

export const EXIT_LOOP: Tool = inSession({
  name: "exit_loop",
  description: "Ends the loop that you are part of. Call it only when your instructions say so.",
  input: z.object({}),
  effect: "idempotent",
  execute(_, { actions }) {
    actions.escalate = true;
    actions.skipSummarization = true;
  },
});

function transferTool(targets: AgentSpec[]): Tool<{ agentName: string }> {
  const choices = targets.map(({ name, description }) => `- ${name}${description ? `: ${description}` : ""}`);
  return inSession({
    name: "transfer_to_agent",
    description: `Hands the conversation to another agent, if it is better placed to answer. The agents:\n${choices.join("\n")}`,
    input: z.object({ agentName: z.enum(targets.map(({ name }) => name)) }),
    effect: "idempotent",
    execute({ agentName }, { actions }) {
      actions.transferToAgent = agentName;
      return { result: `${agentName} has the conversation now.` };
    },
  });
}

const REQUEST = {
  type: "object",
  properties: { request: { type: "string", description: "All that the agent needs to know. It sees nothing else" } },
  required: ["request"],
  additionalProperties: false,
};

/** An agent as its caller's model and hooks see it. It runs as a sub-run, and the tool hands on what that `reported`. */
export const toolOfAgent = ({ agent, skipSummarization }: AgentToolSpec, reported: CalledAgentResult = {}): Tool =>
  inSession({
    name: toolNameOf(agent.name),
    description: agent.description || `Asks the agent ${agent.name}.`,
    input: REQUEST,
    execute(_, { actions }) {
      const { output = "", error } = reported;
      if (error) throw new Error(error.message);
      actions.skipSummarization = skipSummarization;
      return output;
    },
  });

const BY_REQUEST: Tool[] = [LOAD_MEMORY, EXIT_LOOP];

export const isBuiltIn = (name: string): boolean => [...BY_REQUEST, PRELOAD_MEMORY].some((tool) => tool.name === name);

/** The agent's tools that no module needs to export. One that the module does export takes their place. */
export function builtInTools(placed: Placed | undefined, exported: Tool[] = []): Tool[] {
  if (placed?.agent.type !== "llm") return [];
  const { tools = [] } = placed.agent;
  const targets = transferTargets(placed);
  const asked = BY_REQUEST.filter(({ name }) => tools.includes(name));
  return [
    ...asked.map((tool) => exported.find(({ name }) => name === tool.name) ?? tool),
    ...(targets.length ? [transferTool(targets)] : []),
  ];
}
