import type { Pinned } from "../../core/record/frames.ts";
import type { Allowance } from "../../core/record/run.ts";
import { allowanceOf } from "../../core/record/tasks.ts";
import { allSteps, bindInputs, withGoal } from "../../core/schema/bind.ts";
import { checkManifest, contractIssues, forEachStep, issue, mappingIssues } from "../../core/schema/check.ts";
import { checkProblem, nameIssues } from "../../core/schema/check-names.ts";
import type { Manifest } from "../../core/schema/manifest.ts";
import { suggest } from "../../core/schema/parse.ts";
import type { Settings } from "../../core/schema/program.ts";
import type { Overrides, RunRequest } from "../../core/schema/request.ts";
import { type Issue, invalid } from "../../core/values/errors.ts";
import { copyOf, type JsonObject, own } from "../../core/values/json.ts";
import { DEFAULTS } from "../../core/values/limits.ts";
import { type Use, usesOf } from "../admission/grants.ts";
import { callbackIssues, destinationIssues } from "../callbacks/checks.ts";
import { functionAgentNamed } from "../host/agents.ts";
import type { Host } from "../host/host.ts";
import { parseWith } from "../tools/catalog.ts";
import { policyIssues } from "./check-host.ts";
import { needsOf } from "./needs.ts";

export interface Prepared {
  settings: Settings;
  usesDeployed: boolean;
  /** The ids of the manifests that came with the request. */
  sent: string[];
  variables: Overrides;
  budget?: Allowance;
  /** Those whose models it may call. */
  providers: string[];
}

/** An agent by its id, or by a path whose file is named after its id. */
export function findAgent(host: Host, request: RunRequest, ref: string): Manifest | undefined {
  const stem = ref.replace(/^.*[/\\]/, "").replace(/(\.agent)?\.(ya?ml|json)$/, "");
  return own(request.agents, ref) ?? own(host.agents, ref) ?? own(host.agents, stem);
}

const unknownAgent = (host: Host, ref: string, path: Issue["path"]): Issue => ({
  path,
  message: `There is no agent "${ref}". ${suggest(ref, Object.keys(host.agents))}`,
});

/** A copy with the request's model in every step, and with each of `tools` that names an agent moved to `agents`. */
function adapt(host: Host, request: RunRequest, original: Manifest): Manifest {
  const manifest = copyOf(original);
  if (manifest.function && request.model) Object.assign(manifest, { model: request.model, fallbackModel: undefined });
  const isAgent = (name: string): boolean =>
    !host.module.tools?.some((tool) => tool.name === name) && !!findAgent(host, request, name);
  forEachStep(manifest, [], (step, _, owner) => {
    if (step.type !== "prompt") return;
    if (step.tools?.some(isAgent)) {
      step.agents = [...(step.agents ?? []), ...step.tools.filter(isAgent)];
      step.tools = step.tools.filter((name) => !isAgent(name));
    }
    if (request.maxSteps) step.maxSteps = request.maxSteps;
    if (!request.model) return;
    delete owner.messages?.context?.summarizer?.model;
    for (const holder of [owner, step]) {
      holder.model = request.model;
      delete holder.fallbackModel;
      delete holder.policies?.context?.summarizer?.model;
    }
  });
  return manifest;
}

/** A request's loop and contract go to the step that gives the answer, which is the last prompt step. */
function govern(manifest: Manifest, { loop, contract }: RunRequest): Issue[] {
  if (!loop && !contract) return [];
  const step = allSteps(manifest.steps).findLast((one) => one.type === "prompt");
  if (!step)
    return [
      {
        path: [loop ? "loop" : "contract"],
        message: "The manifest has no prompt step for this to apply to. Remove it",
      },
    ];
  if (loop) step.loop = { ...step.loop, ...loop };
  if (contract) step.contract = { ...step.contract, ...contract, forbiddenTools: step.contract?.forbiddenTools };
  return [];
}

export interface Preparing {
  /** With it, MCP servers are asked whether they have the tools that are named. */
  tenant?: string;
  /** The tenant's model cost is limited or charged for, so each model needs a price, unless it is of these providers. */
  freeOfCost?: string[];
  /** Is given what each manifest that came with the request uses of the host's, and throws to refuse it. */
  permit?(uses: Use[]): Promise<void>;
}

export const notInSession = (agent: string): string =>
  `"${agent}" is a function, which cannot hold a session's turn. Run it with no session, or call it from the session's agent`;

/** A function's schema is code, so only the host that has it can say whether variables fit. */
export async function inputOf(host: Host, name: string, variables: JsonObject): Promise<unknown> {
  const schema = functionAgentNamed(host.module, name)?.input;
  const parsed = schema ? await parseWith(schema, variables) : { value: structuredClone(variables) };
  if ("value" in parsed) return parsed.value;
  const message = `They do not fit the input of "${name}":\n${parsed.problem}`;
  throw invalid("VARIABLES_INVALID", [{ path: ["variables"], message }]);
}

type Checked = Pinned & Pick<Prepared, "usesDeployed" | "sent" | "providers">;

/** Checks a manifest and each agent that it can call, at any depth, and pins those as they are now. */
async function checkTree(
  host: Host,
  request: RunRequest,
  [manifest, given]: [adapted: Manifest, given: Manifest],
  { tenant, permit, freeOfCost }: Preparing,
): Promise<Checked> {
  const { budget } = request;
  const agents = new Map<string, Manifest>();
  const profiles: NonNullable<Settings["profiles"]> = {};
  const [issues, providers]: [Issue[], string[]] = [[], []];
  const isSent = (found: Manifest): boolean =>
    found === request.manifest || Object.values(request.agents ?? {}).includes(found);
  const queue: [Manifest, Issue["path"], sent: boolean][] = [[manifest, ["manifest"], isSent(given)]];
  for (const [next, base, sent] of queue) {
    if (sent) await permit?.(usesOf(next, base));
    const needs = await needsOf(host, next, base, { tenant, freeOfCost, priced: budget?.maxCostUsd !== undefined });
    providers.push(...needs.providers);
    const malformed = checkManifest(next, base).slice(0, 100);
    issues.push(
      ...(malformed.length ? malformed : nameIssues(next, base).slice(0, 100)),
      ...needs.issues.slice(0, 100),
    );
    Object.assign(profiles, needs.profiles);
    for (const { ref, path, step } of needs.agents) {
      const found = findAgent(host, request, ref);
      if (!found) issues.push(unknownAgent(host, ref, path));
      if (found && step) issues.push(...mappingIssues(step, found, path.slice(0, -1)));
      if (!found || agents.has(ref)) continue;
      const pinned = { id: ref, ...adapt(host, request, found) };
      agents.set(ref, pinned);
      queue.push([pinned, ["agents", ref], isSent(found)]);
    }
  }
  if (issues.length) throw invalid("MANIFEST_INVALID", issues);
  return {
    agents: agents.size ? Object.fromEntries(agents) : undefined,
    profiles: Object.keys(profiles).length ? profiles : undefined,
    providers,
    usesDeployed: queue.some(([, , sent]) => !sent),
    sent: queue.flatMap(([{ id }, [, ref = id], sent]) => (sent && ref !== undefined ? String(ref) : [])),
  };
}

/** The same for the manifest of one step that a function has called. Gives it as the request changes it. */
export async function checkCalled(
  host: Host,
  request: RunRequest,
  given: Manifest,
  preparing: Preparing,
): Promise<Pinned & { manifest: Manifest }> {
  const manifest = adapt(host, request, given);
  const { agents, profiles } = await checkTree(host, request, [manifest, given], preparing);
  return { manifest, agents, profiles };
}

/** Everything that can be refused before a run exists. Gives what the run is to keep. */
export async function prepare(host: Host, request: RunRequest, preparing: Preparing = {}): Promise<Prepared> {
  const { agent, execution, budget, stream, timeoutMs, policy, callback, metadata } = request;
  if (!request.manifest === !agent)
    throw invalid("REQUEST_INVALID", [{ path: [], message: "Give exactly one of manifest and agent" }]);
  const given = request.manifest ?? findAgent(host, request, agent?.ref ?? "");
  if (!given) throw invalid("AGENT_NOT_FOUND", [unknownAgent(host, agent?.ref ?? "", ["agent", "ref"])]);
  const manifest = withGoal(adapt(host, request, given), request);
  manifest.id ??= agent?.ref;
  const requestIssues = [
    ...contractIssues(request.contract, ["contract"]),
    ...policyIssues(policy),
    ...callbackIssues(callback, ["callback"]),
    ...destinationIssues(host.config, callback, ["callback"]),
    ...issue(["contract", "check"], checkProblem(request.contract?.check)),
    ...govern(manifest, request),
  ];
  if (requestIssues.length) throw invalid("REQUEST_INVALID", requestIssues);

  const { agents, profiles, ...about } = await checkTree(host, request, [manifest, given], preparing);
  const bound = bindInputs(manifest, request);
  if ("issues" in bound) throw invalid(bound.code, bound.issues);
  if (manifest.function)
    await inputOf(
      host,
      manifest.function.name,
      Object.fromEntries(bound.variables.map(({ key, value }) => [key, value])),
    );

  const days = host.config.retention?.days;
  const { model, maxSteps, loop, contract } = request;
  const settings: Settings = {
    ...{ manifest, stream, timeoutMs, policy, callback, metadata, agents, profiles },
    width: execution?.mode === "parallel" ? (execution.maxConcurrency ?? DEFAULTS.maxConcurrency) : undefined,
    traced: host.config.telemetry && true,
    retentionMs: days && Math.ceil(days * 86_400_000),
    messages: bound.messages,
    compaction: bound.compaction,
    forbiddenTools: contract?.forbiddenTools,
    changes: model || maxSteps || loop || contract ? { model, maxSteps, loop, contract } : undefined,
  };
  return {
    ...about,
    settings,
    variables: bound.variables,
    budget: allowanceOf(budget),
  };
}
