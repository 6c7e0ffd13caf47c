import type * as z from "zod";
import type { Manifest } from "../../core/schema/manifest.ts";
import { checkShape } from "../../core/schema/parse.ts";
import type { RunRequest } from "../../core/schema/request.ts";
import { isFunction, plainData } from "../../core/schema/written.ts";
import { invalid } from "../../core/values/errors.ts";
import { isObject, type JsonObject } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";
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

/** The schema converts itself, so that a client need not bring zod. */
function jsonSchemaOf(schema: z.ZodType): JsonObject {
  const message = "This schema cannot convert itself. Use zod 4.2 or newer, or give z.toJSONSchema(schema)";
  if (!schema.toJSONSchema) throw invalid("REQUEST_INVALID", [{ path: ["outputSchema"], message }]);
  const { $schema: _, ...plain } = schema.toJSONSchema({ io: "input", unrepresentable: "any" }) as JsonObject;
  return plain;
}

const plainManifest = (written: WrittenManifest): Manifest => plainData(written, { jsonSchemaOf }) as Manifest;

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
  if (isFunction(manifest))
    throw invalid("REQUEST_INVALID", [{ path: ["manifest"], message: "This agent is a function. Give it as `agent`" }]);
  const written = isManifest ? (agent as object as WrittenManifest) : manifest;
  return {
    ...(request as Omit<T, keyof WithAgents>),
    ...(isManifest && { agent: undefined }),
    ...(isFunction(agent) && { agent: { ref: (agent as { id: string }).id } }),
    ...(written && { manifest: plainManifest(written) }),
    ...(isObject(agents) && {
      agents: Object.fromEntries(Object.entries(agents).map(([id, one]) => [id, plainManifest(one)])),
    }),
  };
}
