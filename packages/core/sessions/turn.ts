import type { StepKey } from "../schema/function-steps.ts";
import type { Plan } from "../schema/program.ts";
import { nodeAt } from "../schema/program.ts";
import type { Failure } from "../values/errors.ts";
import type { Json } from "../values/json.ts";
import type { AgentSpec, AgentToolSpec } from "./agent-schema.ts";
import type { Placed } from "./agent-tree.ts";
import { agentToolsIn, branchOf, placeAll } from "./agent-tree.ts";
import type { Content, Fields } from "./event-schema.ts";
export type SessionKey = { appName: string; userId: string; sessionId: string };

/** What a turn's run keeps in its settings. It has no `agent` when its root is a manifest. */
export type Turn = {
  key: SessionKey;
  /** Tells the session from a later one with the same id. */
  home: string;
  agent?: AgentSpec;
  plugins?: string[];
  message: Content;
  stateDelta?: Fields;
  runConfig: Fields & { maxLlmCalls?: number; saveInputBlobsAsArtifacts?: boolean };
  customMetadata?: Fields;
  /** The message is a transcript of speech. */
  spoken?: boolean;
};

export const turnOf = ({ settings }: Plan): Turn => settings.session as unknown as Turn;

/** The root, if no agent has that name. Undefined when the turn's root is a manifest. */
export function agentNamed(plan: Plan, name?: string): Placed | undefined {
  const { agent } = turnOf(plan);
  const all = agent ? placeAll(agent) : [];
  return all.find((placed) => placed.agent.name === name) ?? all[0];
}

export const agentAt = (plan: Plan, step: StepKey): Placed | undefined =>
  agentNamed(plan, nodeAt(plan.program, step).step.name);

export const signatureOf = ({ program }: Plan, placed: Placed | undefined): { author: string; branch?: string } => ({
  author: placed?.agent.name ?? program.manifest.id ?? "agent",
  branch: placed && branchOf(placed),
});

/** The agent that a turn's tree offers as a tool under this name. */
export function agentToolOf(plan: Plan, name: string): AgentToolSpec | undefined {
  const root = plan.settings.session && turnOf(plan).agent;
  return root && agentToolsIn(root).find(({ agent }) => agent.name === name);
}

/** What has come of calling such an agent. */
export type CalledAgentResult = { output?: Json; error?: Failure };
