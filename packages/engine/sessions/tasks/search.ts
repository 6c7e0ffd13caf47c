import { modelOf } from "../../../core/schema/models.ts";
import { nodeAt } from "../../../core/schema/program.ts";
import { own } from "../../../core/values/json.ts";
import { providerIn } from "../../host/config.ts";
import { askGrounded, type Grounded } from "../../models/grounded.ts";
import { profileOf } from "../../models/resolve.ts";
import { readEndpoint } from "../../models/wire/endpoint.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { termsForCalls } from "../../tasks/model-access.ts";
import { hostFor } from "../../tenants/provider-keys.ts";
import { cannotSearch, SEARCH, type Searching } from "../agents/google-search.ts";

/** Asks the calling agent's own model, on the key that the agent's model calls use. */
async function search(assignment: Assignment<"tool">, query: string): Promise<Grounded> {
  const { engine, run, plan, task, signal } = assignment;
  const { step } = nodeAt(plan.program, task.owner.step);
  const reference = step.type === "prompt" && modelOf(plan.program.manifest, step);
  if (!reference) throw cannotSearch("no model has called it. Give it to an LlmAgent.");
  const host = hostFor(engine, run.tenant, await termsForCalls(assignment));
  const { provider, model, capabilities } = profileOf(host, reference);
  const config = providerIn(host.config, provider);
  // A provider in code stands in the place of the config's, whose host must then hear nothing.
  if (own(host.module.providers, provider))
    throw cannotSearch(
      `the provider "${provider}" is code. In a test, replace the tool: testProject({ tools: { google_search } }).`,
    );
  if (config?.driver !== "google")
    throw cannotSearch(
      `${provider}/${model} does not have the driver google. Give the tool to an agent whose model has, which others can call as an AgentTool.`,
    );
  const endpoint = readEndpoint(provider, config, host.env);
  return askGrounded({ endpoint, model, capabilities, parameters: {} }, query, signal);
}

export const searchFor = (assignment: Assignment<"tool">): Searching => ({
  [SEARCH]: (query) => search(assignment, query),
});
