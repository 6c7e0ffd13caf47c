import { notSaved } from "../../core/forks/fit.ts";
import type { Allowance, Run } from "../../core/record/run.ts";
import { DIMENSIONS } from "../../core/record/tasks.ts";
import { slotsNamed } from "../../core/record/variables.ts";
import { typeProblem } from "../../core/schema/bind.ts";
import type { Manifest } from "../../core/schema/manifest.ts";
import { textOf } from "../../core/schema/messages.ts";
import type { Settings } from "../../core/schema/program.ts";
import { type ForkRequest, listOf, type Overrides, type RunRequest } from "../../core/schema/request.ts";
import { invalid } from "../../core/values/errors.ts";
import { type JsonObject, own } from "../../core/values/json.ts";
import type { Host } from "../host/host.ts";
import { findAgent } from "../submit/prepare.ts";
import { DEFAULT_TENANT } from "../tenants/tenants.ts";
import type { Original } from "./inherit.ts";

/* The submission that a fork stands for: the original's, with the new agent and whatever the fork replaces. */

/** The agents that the host has now take the place of the run's own, unless the run's are a tenant's own text. */
function agentsFor(
  host: Host,
  { run, plan }: Original,
  asked: ForkRequest,
): Pick<RunRequest, "manifest" | "agent" | "agents"> {
  const { manifest, agents = {}, confidential, sent: theirs = [] } = plan.settings;
  const isDeployed = (ref: string): boolean =>
    (run.tenant === DEFAULT_TENANT || (!!confidential && !theirs.includes(ref))) &&
    findAgent(host, {}, ref) !== undefined;
  const sent = { ...Object.fromEntries(Object.entries(agents).filter(([ref]) => !isDeployed(ref))), ...asked.agents };
  const named = asked.manifest || asked.agent;
  const given = run.agent !== undefined && isDeployed(run.agent) ? { agent: { ref: run.agent } } : { manifest };
  return {
    ...(named ? { manifest: asked.manifest, agent: asked.agent } : given),
    agents: Object.keys(sent).length ? sent : undefined,
  };
}

/** What the original was given, as far as the new agent declares it. */
async function variablesFor(
  original: Original,
  manifest: Manifest | undefined,
  asked: ForkRequest,
): Promise<Overrides> {
  const { run, plan, log, history, kept } = original;
  const replaced = listOf(asked.variables);
  const declared = (manifest?.variables ?? []).filter(({ key }) => !replaced.some((one) => one.key === key));
  const { input } = run.function ?? {};
  if (input) {
    const all = await log.read((values) => values.get<JsonObject>({ fields: values.get(input) }));
    const isTaken = (key: string): boolean =>
      manifest?.function?.takesAny ? !replaced.some((one) => one.key === key) : declared.some((one) => one.key === key);
    return [...replaced, ...listOf(all).filter(({ key }) => isTaken(key))];
  }
  const names = (plan.program.manifest.variables ?? []).map(({ key }) => key.toLowerCase());
  const given = await log.read((values) =>
    values.get<JsonObject>({ fields: history.given ?? slotsNamed(values, run.root.scope, names) }),
  );
  // Only a run of format 1 can have overwritten a variable without saving it.
  const writers = history.given ? [] : plan.program.roots.filter(({ step }) => own(kept, step.id)?.done);
  const cut = plan.program.roots.find(({ step }) => step.id === asked.from)?.index ?? 0;
  const inherited = declared.flatMap((variable) => {
    const { key } = variable;
    const value = own(given, key.toLowerCase());
    const writer = writers.find(({ writes }) => writes.has(key.toLowerCase()));
    if (value !== undefined && writer && asked.from !== undefined && writer.index >= cut)
      throw invalid("VARIABLES_INVALID", [{ path: ["variables"], message: `${notSaved(key)} Give it a value` }]);
    return value === undefined || (writer && typeProblem(variable, value)) ? [] : [{ key, value }];
  });
  return [...replaced, ...inherited];
}

/** A manifest that takes no conversation can only have been given a goal. */
function conversationOf({ manifest, messages = [] }: Settings): Pick<RunRequest, "goal" | "messages"> {
  const [first] = messages;
  const isGoal =
    !manifest.messages &&
    messages.length === 1 &&
    first?.role === "user" &&
    first.content.every(({ type }) => type === "text");
  return isGoal
    ? { goal: textOf(first.content) }
    : { messages: messages.length ? (messages as RunRequest["messages"]) : undefined };
}

/** A take-over has what the original has left. */
export function budgetFor({ budget, usage }: Run, asked: ForkRequest): Allowance | undefined {
  const spent = (dimension: keyof Allowance): number => (asked.from === undefined && usage[dimension]) || 0;
  const limits = DIMENSIONS.flatMap((name) =>
    budget?.[name] === undefined ? [] : [[name, Math.max(0, budget[name] - spent(name))]],
  );
  return budget && Object.fromEntries(limits);
}

export async function submissionFor(host: Host, original: Original, asked: ForkRequest): Promise<RunRequest> {
  const { settings } = original.plan;
  const { changes, width, stream, timeoutMs, policy, callback, metadata, forbiddenTools } = settings;
  const agents = agentsFor(host, original, asked);
  const manifest = agents.manifest ?? findAgent(host, agents, agents.agent?.ref ?? "");
  const { costMicroUsd } = original.run.budget ?? {};
  return {
    ...{ ...changes, ...agents, ...conversationOf(settings), stream, timeoutMs, policy, callback, metadata },
    contract: changes?.contract ?? (forbiddenTools && { forbiddenTools }),
    variables: await variablesFor(original, manifest, asked),
    execution: width ? { mode: "parallel", maxConcurrency: width } : undefined,
    budget: costMicroUsd === undefined ? undefined : { maxCostUsd: costMicroUsd / 1e6 },
  };
}
