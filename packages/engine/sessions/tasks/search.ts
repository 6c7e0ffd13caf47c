import { modelOf } from "../../../core/schema/models.ts";
import { nodeAt } from "../../../core/schema/program.ts";
import { loadAccount } from "../../billing/terms.ts";
import { providerIn } from "../../host/config.ts";
import { askGrounded, type Grounded } from "../../models/grounded.ts";
import { profileOf } from "../../models/resolve.ts";
import { readEndpoint } from "../../models/wire/endpoint.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { hostFor } from "../../tenants/provider-keys.ts";
import { misplaced, SEARCH, type Searching } from "../agents/google-search.ts";

/** Asks the calling agent's own model, on the key that the agent's model calls use. */
async function search({ engine, run, plan, task, signal }: Assignment<"tool">, query: string): Promise<Grounded> {
  const { step } = nodeAt(plan.program, task.owner.step);
  const reference = step.type === "prompt" && modelOf(plan.program.manifest, step);
  if (!reference) throw misplaced();
  const terms = plan.settings.terms?.ownKeys ? (await loadAccount(engine.table, run.tenant)).terms : {};
  const host = hostFor(engine, run.tenant, terms);
  const { provider, model, capabilities } = profileOf(host, reference);
  const config = providerIn(host.config, provider);
  if (config?.driver !== "google") throw misplaced();
  const endpoint = readEndpoint(provider, config, host.env);
  return askGrounded({ endpoint, model, capabilities, parameters: {} }, query, signal);
}

export const searchFor = (assignment: Assignment<"tool">): Searching => ({
  [SEARCH]: (query) => search(assignment, query),
});
