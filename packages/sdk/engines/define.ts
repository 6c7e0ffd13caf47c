import type { Manifest } from "../../core/schema/manifest.ts";
import { invalid } from "../../core/values/errors.ts";

/** A list of manifests that each have an `id`, or manifests by id. */
export type Agents = Manifest[] | Record<string, Manifest>;

/** Only adds types. The manifest is checked when it is run. */
export const defineAgent = (manifest: Manifest): Manifest => manifest;

export function agentsById(agents: Agents = []): Record<string, Manifest> {
  if (!Array.isArray(agents)) {
    return Object.fromEntries(Object.entries(agents).map(([id, agent]) => [id, { id, ...agent }]));
  }
  const byId = new Map<string, Manifest>();
  for (const [at, agent] of agents.entries()) {
    if (agent.id === undefined || byId.has(agent.id)) {
      throw invalid("MANIFEST_INVALID", [{ path: ["agents", at, "id"], message: "Give each agent an id of its own" }]);
    }
    byId.set(agent.id, agent);
  }
  return Object.fromEntries(byId);
}
