import * as z from "zod";
import { allSteps, isBare } from "../../core/schema/bind.ts";
import type { ConnectionUse, Manifest, PromptStep, Step, ToolStep } from "../../core/schema/manifest.ts";
import type { Plan } from "../../core/schema/program.ts";
import { isZod } from "../../core/schema/written.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { type JsonObject, own } from "../../core/values/json.ts";
import { matchesPattern, toolNameOf } from "../../core/values/paths.ts";
import { isLongInteger } from "../../core/values/whole.ts";
import { jsonSchemaOf } from "../host/agents.ts";
import type { Schema } from "../host/function-agent.ts";
import type { Host } from "../host/host.ts";
import type { Check } from "../host/json-schema.ts";
import { compileSchema } from "../host/json-schema.ts";
import type { ToolOffer } from "../host/model.ts";
import type { Tool } from "../host/tool.ts";
import { mendSchema } from "../models/wire/mend-schema.ts";

/** What a step's model may call, by name: a tool, or another agent. */
export type Callable = { offer: ToolOffer } & ({ tool: Tool } | { agent: string });
export type Catalog = Map<string, Callable>;

const offers = new WeakMap<Tool, ToolOffer>();

export function offerOf(tool: Tool): ToolOffer {
  const known = offers.get(tool);
  if (known) return known;
  const { name, description, input } = tool;
  const { $schema: _, ...inputSchema } = jsonSchemaOf(input);
  const offer = { name, description, inputSchema };
  offers.set(tool, offer);
  return offer;
}

/** Nobody here can correct an MCP server's schema. What cannot be checked by it is left to the server. */
export const serversCheck = (schema: JsonObject): Promise<Check> =>
  compileSchema(schema)
    .catch(() => compileSchema(mendSchema(schema)))
    .catch((): Check => async () => undefined);

const tooLongForNumber: z.core.$ZodErrorMap = (issue) =>
  issue.code === "invalid_type" && /^(number|int)$/.test(issue.expected) && isLongInteger(issue.input)
    ? `${issue.input} is too long for a number. The tool's schema must take it as text, or with z.coerce.bigint()`
    : undefined;

/** The arguments as the tool gets them, with a zod schema's defaults and transforms applied, or what is wrong with them. */
export function parseInput(callable: Callable, input: JsonObject): Promise<Parsed> {
  const isServers = "tool" in callable && "serverName" in callable.tool;
  const schema = "tool" in callable ? callable.tool.input : callable.offer.inputSchema;
  return parseWith(schema, input, isServers ? serversCheck : compileSchema);
}

type Parsed = { value: unknown } | { problem: string };

export async function parseWith(schema: Schema, input: JsonObject, compile = compileSchema): Promise<Parsed> {
  if (isZod(schema)) {
    const result = await schema.safeParseAsync(structuredClone(input), { error: tooLongForNumber });
    return result.success ? { value: result.data } : { problem: z.prettifyError(result.error) };
  }
  const problem = await (await compile(schema))(input);
  return problem === undefined ? { value: structuredClone(input) } : { problem };
}

/** An agent takes a goal, and any of the variables that it declares. */
function agentOffer(ref: string, manifest: Manifest): ToolOffer {
  const { description, name, variables = [], steps, messages, function: spec } = manifest;
  const declared = variables.map(({ key, type, description }) => [
    key,
    { type: type === "json" ? ["object", "array"] : type, description },
  ]);
  const required = variables.filter(({ requiresOverride }) => requiresOverride).map(({ key }) => key);
  const needsGoal = messages?.required || allSteps(steps).some(isBare);
  const inputSchema = {
    type: "object",
    properties: { goal: { type: "string", description: "What the agent should do" }, ...Object.fromEntries(declared) },
    required: [...new Set([...required, ...(needsGoal ? ["goal"] : [])])],
    additionalProperties: false,
  };
  const text = description ?? `Asks the agent ${name ?? ref}.`;
  return {
    name: toolNameOf(ref),
    description: text,
    inputSchema: spec?.input ?? JSON.parse(JSON.stringify(inputSchema)),
  };
}

/** The names and patterns of the tools that a step may call. */
export const toolsOf = (step: Step): string[] =>
  step.type === "tool" ? [step.tool] : step.type === "prompt" ? (step.tools ?? []) : [];

/** A manifest chooses a connection's alias, so the host knows such a tool by another name. */
export const hostNameOf = (tool: Tool): string => ("hostName" in tool ? String(tool.hostName) : tool.name);

export const connectionOf = ({ connections = [] }: Manifest, name: string): ConnectionUse | undefined =>
  connections.find(({ ref, alias = ref }) => name.startsWith(`${alias}__`));

export const isForbidden = ({ settings }: Plan, step: PromptStep | ToolStep, name: string): boolean =>
  [...(settings.forbiddenTools ?? []), ...((step.type === "prompt" && step.contract?.forbiddenTools) || [])].some(
    (pattern) => matchesPattern(pattern, name),
  );

/** The tools that one entry of a step's `tools` stands for. */
export async function toolsNamed(host: Host, manifest: Manifest, pattern: string, tenant: string): Promise<Tool[]> {
  const named = (tools: Tool[] = []): Tool[] => tools.filter(({ name }) => matchesPattern(pattern, name));
  const use = connectionOf(manifest, pattern);
  return named(use ? await (await import("./mcp.ts")).connectionTools(host, use, tenant) : host.module.tools);
}

export const notDeployed = (name: string): StepwellError =>
  new StepwellError(
    "invalid",
    "TOOL_NOT_DEPLOYED",
    `The run needs the tool "${name}", which the host no longer has. Deploy it again, then resume the run.`,
  );

/** The entries of a step's `tools` whose optional connection gave nothing. */
export const unavailableTools = (plan: Plan, step: PromptStep, catalog: Catalog): string[] =>
  (step.tools ?? []).filter(
    (pattern) =>
      connectionOf(plan.program.manifest, pattern) &&
      !isForbidden(plan, step, pattern) &&
      ![...catalog.keys()].some((name) => matchesPattern(pattern, name)),
  );

/** Forbidden tools are left out, and so are those of an optional connection that cannot be reached. */
export async function catalogFor(
  host: Host,
  plan: Plan,
  step: PromptStep | ToolStep,
  tenant: string,
): Promise<Catalog> {
  const { manifest } = plan.program;
  const callables: Callable[] = [];
  for (const pattern of toolsOf(step)) {
    const use = connectionOf(manifest, pattern);
    const config = use && own(host.config.connections, use.ref);
    const optional = step.type === "prompt" && config?.driver === "mcp" && (use?.required ?? config.required) === false;
    const found = toolsNamed(host, manifest, pattern, tenant);
    const tools = await (optional ? found.catch(() => []) : found);
    if (!tools.length && !optional) throw notDeployed(pattern);
    callables.push(...tools.map((tool) => ({ tool, offer: offerOf(tool) })));
  }
  for (const agent of (step.type === "prompt" && step.agents) || []) {
    const pinned = own(plan.settings.agents, agent);
    if (pinned) callables.push({ agent, offer: agentOffer(agent, pinned) });
  }
  return new Map(
    callables
      .filter(({ offer }) => !isForbidden(plan, step, offer.name))
      .map((callable) => [callable.offer.name, callable]),
  );
}
