import { checkShape } from "../../core/schema/parse.ts";
import type { RunRequest } from "../../core/schema/request.ts";
import { invalid } from "../../core/values/errors.ts";
import { isObject } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";
import { isFunctionAgent, plainManifest } from "../../engine/host/agents.ts";
import type { Agent, WrittenManifest } from "../../engine/host/function-agent.ts";

/** A request as JSON. A RegExp becomes `{ pattern, flags }`, a BigInt text, and what JSON would silently drop is refused. */
export function portable<T>(request: T): T {
  const problem = checkShape(request, { maxNodes: LIMITS.requestBytes, wrapping: 3, takesBigInt: true });
  if (problem) throw invalid("REQUEST_INVALID", [problem]);
  const plain = (_: string, value: unknown): unknown => {
    if (typeof value === "bigint") return String(value);
    return value instanceof RegExp ? { pattern: value.source, flags: value.flags } : value;
  };
  return JSON.parse(JSON.stringify(request, plain));
}

type WithAgents = {
  agent?: Agent | { ref: string };
  manifest?: WrittenManifest;
  agents?: Record<string, WrittenManifest>;
};

/** A request that names a function where it had the object, and whose manifests hold only data. */
export function plainRequest<T extends WithAgents>(
  request: T,
): Omit<T, keyof WithAgents> & Pick<RunRequest, keyof WithAgents> {
  const { agent, manifest, agents } = request ?? {};
  const isManifest = isObject(agent) && "steps" in agent && !manifest;
  if (isFunctionAgent(manifest))
    throw invalid("REQUEST_INVALID", [{ path: ["manifest"], message: "This agent is a function. Give it as `agent`" }]);
  const written = isManifest ? (agent as object as WrittenManifest) : manifest;
  return {
    ...(request as Omit<T, keyof WithAgents>),
    ...(isManifest && { agent: undefined }),
    ...(isFunctionAgent(agent) && { agent: { ref: agent.id } }),
    ...(written && { manifest: plainManifest(written) }),
    ...(isObject(agents) && {
      agents: Object.fromEntries(Object.entries(agents).map(([id, one]) => [id, plainManifest(one)])),
    }),
  };
}
