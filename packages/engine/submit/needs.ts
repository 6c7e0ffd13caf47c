import { forEachStep } from "../../core/schema/check.ts";
import { wantsSummary } from "../../core/schema/compaction.ts";
import type { ModelReference } from "../../core/schema/fields.ts";
import type { Manifest, PromptStep, Step, SubRunStep } from "../../core/schema/manifest.ts";
import { summarizerOf } from "../../core/schema/models.ts";
import { suggest } from "../../core/schema/parse.ts";
import type { Settings } from "../../core/schema/program.ts";
import { type Issue, StepwellError } from "../../core/values/errors.ts";
import { own } from "../../core/values/json.ts";
import { matchesPattern } from "../../core/values/paths.ts";
import { enabledLanguage } from "../host/config.ts";
import type { Host } from "../host/host.ts";
import { compileSchema } from "../host/json-schema.ts";
import { resolveModel } from "../models/resolve.ts";
import { connectionOf, toolsNamed } from "../tools/catalog.ts";
import { httpConnection } from "../tools/http-connection.ts";

type Where = Issue["path"];

/** What a manifest asks of its host, and which of that the host lacks. */
export interface Needs {
  issues: Issue[];
  agents: { ref: string; path: Where; step?: SubRunStep }[];
  profiles: NonNullable<Settings["profiles"]>;
  providers: Set<string>;
}

/** `priced`: a limit in dollars applies, so each model must have a price. */
type Options = { tenant?: string; priced: boolean; freeOfCost?: string[] };

function modelProblem(
  host: Host,
  reference: ModelReference,
  step: PromptStep,
  { priced, freeOfCost }: Options,
  needs: Needs,
): string | undefined {
  const { provider, model, price, capabilities } = resolveModel(host, reference);
  if (typeof reference === "object" && "ref" in reference) needs.profiles[reference.ref] = { provider, model };
  const name = `${provider}/${model}`;
  if (!price && (priced || step.contract?.maxCostUsd))
    return `maxCostUsd needs the price of ${name}. Add it to pricing.models in the config`;
  if (!price && freeOfCost && !freeOfCost.includes(provider))
    return `The tenant's model cost is counted, and ${name} has no price. Choose another model, or add it to pricing.models in the config`;
  needs.providers.add(provider);
  const images = step.messages?.some(({ content }) => content.some(({ type }) => type === "image"));
  const wanted = {
    tools: step.tools?.length || step.agents?.length,
    imageInput: images,
  };
  const lacking = (["tools", "imageInput"] as const).find(
    (ability) => wanted[ability] && capabilities[ability] === false,
  );
  return lacking && `The step needs ${lacking}, which the profile of ${name} rules out. Choose another model`;
}

async function toolProblem(
  host: Host,
  manifest: Manifest,
  pattern: string,
  tenant: string | undefined,
): Promise<string | undefined> {
  const use = connectionOf(manifest, pattern);
  if (use) {
    if (tenant === undefined || !own(host.config.connections, use.ref)) return undefined;
    // A server that is down now may be up when the step runs.
    const found = await toolsNamed(host, manifest, pattern, tenant).catch((error) => {
      if (error instanceof StepwellError && error.kind === "invalid") throw error;
    });
    return found?.length === 0
      ? `The connection "${use.ref}" offers no tool "${pattern}". Check the name, the allow-lists and the mode`
      : undefined;
  }
  const names = (host.module.tools ?? []).map(({ name }) => name);
  if (names.some((name) => matchesPattern(pattern, name))) return undefined;
  return `The host's module exports no tool "${pattern}". ${suggest(pattern, names)}`;
}

function connectionIssues(host: Host, { connections = [] }: Manifest, base: Where): Issue[] {
  return connections.flatMap(({ ref, mode }, at) => {
    const configured = own(host.config.connections, ref);
    const path = [...base, "connections", at];
    if (!configured)
      return [
        {
          path: [...path, "ref"],
          message: `The config has no connection "${ref}". ${suggest(ref, Object.keys(host.config.connections ?? {}))}`,
        },
      ];
    if (configured.driver === "http")
      return [{ path, message: `"${ref}" is an HTTP connection. Remove it here, and name it in a webhook step` }];
    return mode === "read_write" && configured.mode === "read"
      ? [{ path: [...path, "mode"], message: 'The host allows only "read" on this connection' }]
      : [];
  });
}

export async function needsOf(host: Host, manifest: Manifest, base: Where, options: Options): Promise<Needs> {
  const { tenant } = options;
  const needs: Needs = {
    issues: connectionIssues(host, manifest, base),
    agents: [],
    profiles: {},
    providers: new Set(),
  };
  const steps: [Step, Where, Manifest][] = [];
  forEachStep(manifest, base, (...found) => steps.push(found));
  const said = new Set<string>();
  const check = async (path: Where, problem: () => unknown): Promise<void> => {
    let message: unknown;
    try {
      message = await problem();
    } catch (error) {
      if (!(error instanceof StepwellError)) throw error;
      message = error.message;
    }
    if (typeof message === "string" && said.size < said.add(message).size) needs.issues.push({ path, message });
  };

  // A function's steps are checked as it calls them.
  for (const field of manifest.function ? (["model", "fallbackModel"] as const) : []) {
    const reference = manifest[field];
    if (reference)
      await check([...base, field], () => modelProblem(host, reference, { id: "", type: "prompt" }, options, needs));
  }
  for (const owner of new Set([manifest, ...steps.map((found) => found[2])])) {
    if (!wantsSummary(owner.messages)) continue;
    const step = summarizerOf(owner);
    await check([...base, "messages", "context"], () =>
      step.model
        ? modelProblem(host, step.model, step, options, needs)
        : "A summary needs a model. Add summarizer.model",
    );
  }
  for (const [step, path, owner] of steps) {
    if (step.type === "code")
      await check([...path, "language"], () => void enabledLanguage(host.config, step.language));
    if (step.type === "sub-run" && step.manifestRef)
      needs.agents.push({ ref: step.manifestRef, path: [...path, "manifestRef"], step });
    if (step.type === "sub-run" && step.manifest)
      needs.issues.push(...connectionIssues(host, step.manifest, [...path, "manifest"]));
    if (step.type === "tool") await check([...path, "tool"], () => toolProblem(host, owner, step.tool, tenant));
    if (step.type === "webhook" && step.connection)
      await check([...path, "connection"], () => void httpConnection(host, step.connection ?? ""));
    if (step.type !== "prompt") continue;
    for (const field of ["model", "fallbackModel"] as const) {
      const reference = step[field] ?? owner[field];
      const where = step[field] || owner !== manifest ? [...path, field] : [...base, field];
      if (reference) await check(where, () => modelProblem(host, reference, step, options, needs));
    }
    const summarizer = step.policies?.context?.summarizer?.model ?? owner.policies?.context?.summarizer?.model;
    if (summarizer)
      await check([...path, "policies"], () =>
        modelProblem(host, summarizer, { id: step.id, type: "prompt" }, options, needs),
      );
    const { outputSchema, tools = [], agents = [], contract } = step;
    if (outputSchema) await check([...path, "outputSchema"], () => compileSchema(outputSchema));
    for (const [at, name] of tools.entries())
      await check([...path, "tools", at], () => toolProblem(host, owner, name, tenant));
    needs.agents.push(...agents.map((ref, at) => ({ ref, path: [...path, "agents", at] })));
    if (contract?.fallbackAgent)
      needs.agents.push({ ref: contract.fallbackAgent, path: [...path, "contract", "fallbackAgent"] });
  }
  return needs;
}
