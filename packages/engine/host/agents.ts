import * as z from "zod";
import { variableKey } from "../../core/schema/fields.ts";
import { type Manifest, manifest as manifestSchema, type Variable } from "../../core/schema/manifest.ts";
import { parseDocument } from "../../core/schema/parse.ts";
import { isFunction, isZod, plainData } from "../../core/schema/written.ts";
import { type Issue, invalid, StepwellError } from "../../core/values/errors.ts";
import { isObject, type JsonObject } from "../../core/values/json.ts";
import type { Agent, Agents, FunctionAgent, Schema, WrittenManifest } from "./function-agent.ts";
import type { UserModule } from "./host.ts";
import type { Tool } from "./tool.ts";

/* Turns agents that are written in code into the manifests that a host has. */

export const isFunctionAgent = (agent: unknown): agent is FunctionAgent => isFunction(agent);

/** What must be given for the schema to take it. */
export function jsonSchemaOf(schema: Schema): JsonObject {
  if (!isZod(schema)) return schema;
  const { $schema: _, ...plain } = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" }) as JsonObject;
  return plain;
}

/** JSON Schema ignores the keywords that it does not know, so bare fields would admit any arguments. */
export const isObjectSchema = (schema: object): boolean =>
  Object.keys(schema).length === 0 ||
  (!Object.values(schema).some((value) => value?._zod ?? value?._def) &&
    ["type", "properties", "$ref", "$schema", "anyOf", "oneOf", "allOf"].some((keyword) => keyword in schema));

export const plainStep = (step: unknown, found?: Tool[]): unknown => plainData(step, { jsonSchemaOf, found });

/** `found` gains the tools that it holds as objects. */
export const plainManifest = (written: WrittenManifest, found?: Tool[]): Manifest =>
  plainStep(written, found) as Manifest;

const TYPES: Record<string, Variable["type"]> = {
  string: "string",
  number: "number",
  integer: "number",
  boolean: "boolean",
  object: "object",
  array: "array",
};

/** One that may be null too counts as its other type. */
function typeOf(schema: unknown): Variable["type"] {
  const { type, anyOf } = isObject(schema) ? schema : ({} as JsonObject);
  const types = Array.isArray(anyOf) ? anyOf.map((one) => isObject(one) && one.type) : [type].flat();
  const [only, other] = new Set(types.filter((one) => one !== "null"));
  return (other === undefined && TYPES[String(only)]) || "json";
}

/** The input's fields, for triggers, flow control, forms and flags. */
function variablesOf({ properties, required }: JsonObject): Variable[] {
  return Object.entries(isObject(properties) ? properties : {}).map(([key, field]) => {
    const { description, default: value } = isObject(field) ? field : ({} as JsonObject);
    const requiresOverride = (Array.isArray(required) && required.includes(key)) || undefined;
    return { key, type: typeOf(field), requiresOverride, value, description: description as string | undefined };
  });
}

function inputIssue(input: unknown): string | undefined {
  if (!isObject(input) || ("_def" in input && !isZod(input))) return "Give a zod 4 schema or a JSON Schema";
  const { type = "object", properties } = jsonSchemaOf(input);
  if (!isZod(input) && !isObjectSchema(input)) return "This lists bare fields. Wrap them: z.object({ ... })";
  if (type !== "object") return "A run's variables are an object. Write z.object({ ... })";
  const bad = Object.keys(isObject(properties) ? properties : {}).find((key) => !variableKey.safeParse(key).success);
  return bad === undefined ? undefined : `"${bad}" cannot name a variable. Use no dot in it`;
}

function manifestOfFunction(name: string, { input, run: _, ...settings }: FunctionAgent): Manifest {
  const refuse = (field: string, message: string): StepwellError =>
    invalid("MANIFEST_INVALID", [{ path: [field], message }]);
  const problem = input === undefined ? undefined : inputIssue(input);
  if (problem) throw refuse("input", problem);
  for (const field of ["steps", "variables", "messages"])
    if (field in settings) throw refuse(field, "An agent with `run` has `input` and calls its steps. Remove this");
  const schema = input && jsonSchemaOf(input);
  const manifest = parseDocument(manifestSchema, { schemaVersion: "1.0", ...settings, steps: [] }, "MANIFEST_INVALID");
  if (manifest.policies?.onError)
    throw refuse("policies", "A function has try and catch in place of onError. Remove it");
  const takesAny = !schema?.properties || !!schema.additionalProperties || undefined;

  return JSON.parse(
    JSON.stringify({
      ...manifest,
      variables: schema && variablesOf(schema),
      function: { name, input: schema, takesAny },
    }),
  );
}

export function agentsById(agents: Agents = []): Record<string, Agent> {
  if (!Array.isArray(agents)) {
    const named = (id: string, agent: Agent): Agent => (agent?.id === undefined ? { ...agent, id } : agent);
    return Object.fromEntries(Object.entries(agents).map(([id, agent]) => [id, named(id, agent)]));
  }
  const byId = new Map<string, Agent>();
  for (const [at, agent] of agents.entries()) {
    if (agent?.id === undefined || byId.has(agent.id))
      throw invalid("MANIFEST_INVALID", [{ path: ["agents", at, "id"], message: "Give each agent an id of its own" }]);
    byId.set(agent.id, agent);
  }
  return Object.fromEntries(byId);
}

export function manifestsOf(agents?: Agents): Record<string, Manifest> {
  const manifestOf = (id: string, agent: Agent): Manifest => {
    try {
      if (isFunctionAgent(agent)) return manifestOfFunction(id, agent);
      if (isObject(agent) && !("steps" in agent) && !("schemaVersion" in agent))
        throw invalid("MANIFEST_INVALID", [{ path: [], message: "Give the agent a function `run`, or steps" }]);
      return parseDocument(manifestSchema, plainManifest(agent), "MANIFEST_INVALID");
    } catch (error) {
      const issues = error instanceof StepwellError && (error.details?.issues as Issue[] | undefined);
      if (!issues) throw error;
      throw invalid(
        "MANIFEST_INVALID",
        issues.map((one) => ({ ...one, path: ["agents", id, ...one.path] })),
      );
    }
  };
  return Object.fromEntries(Object.entries(agentsById(agents)).map(([id, agent]) => [id, manifestOf(id, agent)]));
}

/** The module with the tools that its manifests hold as objects. */
export function withAgentsTools(module: UserModule): UserModule {
  const found: Tool[] = [];
  for (const agent of Object.values(module.agents ?? [])) plainStep(agent, found);
  if (!found.length) return module;
  const tools = [...(module.tools ?? []), ...new Set(found.filter((tool) => !module.tools?.includes(tool)))];
  return Object.defineProperties(
    {},
    { ...Object.getOwnPropertyDescriptors(module), tools: { value: tools, enumerable: true } },
  );
}

export function functionAgentNamed({ agents }: UserModule, name: string): FunctionAgent | undefined {
  const found = Array.isArray(agents) ? agents.find(({ id }) => id === name) : agents?.[name];
  return isFunctionAgent(found) ? found : undefined;
}
