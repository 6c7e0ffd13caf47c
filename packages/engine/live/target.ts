import type { AgentSpec } from "../../core/sessions/agent-schema.ts";
import { modelOf, placeAll } from "../../core/sessions/agent-tree.ts";
import { canonical } from "../../core/values/json.ts";
import type { Host } from "../host/host.ts";
import { targetOf, unsupported } from "../models/realtime/target.ts";
import type { Target } from "../models/wire/endpoint.ts";

/** The one model that answers for a whole tree of agents. */
export function targetFor(host: Host, root: AgentSpec): Target {
  const reference = modelOf({ agent: root, path: [root] });
  for (const placed of placeAll(root)) {
    const { agent } = placed;
    const whose = `of "${agent.name}"`;
    if (agent.type !== "llm") throw unsupported(`the ${agent.type} agent "${agent.name}"`, "Use LlmAgents only");
    if (agent.agentTools?.length) throw unsupported(`the AgentTool ${whose}`, "List that agent in subAgents");
    if (agent.outputSchema) throw unsupported(`the outputSchema ${whose}`, "Remove it");
    const option = Object.keys(agent.generateContentConfig ?? {}).find((key) => key !== "maxOutputTokens");
    if (option) throw unsupported(`generateContentConfig.${option} ${whose}`, "Remove it");
    if (canonical(modelOf(placed) ?? null) !== canonical(reference ?? null))
      throw unsupported(`the separate model ${whose}`, "Let it inherit the root agent's");
  }
  return targetOf(host, reference ?? "");
}
