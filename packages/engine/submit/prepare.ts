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
import { copyOf, own } from "../../core/values/json.ts";
import { DEFAULTS } from "../../core/values/limits.ts";
import { type Use, usesOf } from "../admission/grants.ts";
import { callbackIssues, destinationIssues } from "../callbacks/checks.ts";
import type { Host } from "../host/host.ts";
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

/**
 * Everything that can be refused before a run exists. Gives what the run is to keep, with each agent that it may call
 * pinned as it is now.
 */
export async function prepare(
  host: Host,
  request: RunRequest,
  { tenant, permit, freeOfCost }: Preparing = {},
): Promise<Prepared> {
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
  const bound = bindInputs(manifest, request);
  if ("issues" in bound) throw invalid(bound.code, bound.issues);

  const days = host.config.retention?.days;
  const { model, maxSteps, loop, contract } = request;
  const settings: Settings = {
    ...{ manifest, stream, timeoutMs, policy, callback, metadata },
    agents: agents.size ? Object.fromEntries(agents) : undefined,
    profiles: Object.keys(profiles).length ? profiles : undefined,
    width: execution?.mode === "parallel" ? (execution.maxConcurrency ?? DEFAULTS.maxConcurrency) : undefined,
    traced: host.config.telemetry && true,
    retentionMs: days && Math.ceil(days * 86_400_000),
    messages: bound.messages,
    compaction: bound.compaction,
    forbiddenTools: contract?.forbiddenTools,
    changes: model || maxSteps || loop || contract ? { model, maxSteps, loop, contract } : undefined,
  };
  return {
    settings,
    providers,
    usesDeployed: queue.some(([, , sent]) => !sent),
    sent: queue.flatMap(([{ id }, [, ref = id], sent]) => (sent && ref !== undefined ? String(ref) : [])),
    variables: bound.variables,
    budget: allowanceOf(budget),
  };
}
