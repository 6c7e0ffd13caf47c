import * as z from "zod";
import { allSteps, isBare } from "../../../core/schema/bind.ts";
import { nameIssues } from "../../../core/schema/check-names.ts";
import { identifier, json, name } from "../../../core/schema/fields.ts";
import { describeIssues } from "../../../core/values/errors.ts";
import { addCredit } from "../../admission/credit.ts";
import { balanceOf } from "../../billing/balance.ts";
import type { TenantLimits } from "../../billing/terms.ts";
import { changeTerms, loadAccount, tenantLimits } from "../../billing/terms.ts";
import type { Engine } from "../../host/engine.ts";
import { stirQueue } from "../../runs/queues.ts";
import { CONFLICT, untilWritten } from "../../store/documents.ts";
import { type ApiKey, type KeyView, keyView, listKeys, mintKey, revokeKey } from "../../tenants/keys.ts";
import { createTenant, grantsOf, loadTenant, requireTenant, type Tenant, updateTenant } from "../../tenants/tenants.ts";
import { releaseFor } from "../../triggers/held.ts";
import { paging, wrapPosition } from "../api/paging.ts";
import { type Route, route } from "../api/route.ts";

const showKey = (key: ApiKey): KeyView => ({ ...key, createdAt: new Date(key.createdAt).toISOString() });

const stripeCustomerId = name.optional().describe("Whose Stripe meter the tenant's steps are sent to");

const tools = z
  .array(name)
  .max(500)
  .optional()
  .describe("Patterns: the host's tools, connections and functions that a manifest or agent sent in a request may use");

const limits = tenantLimits.optional();

const tenantView = z.object({ id: z.string(), stripeCustomerId, tools, limits });

/** A limit that is left out stays as it is. */
async function setLimits(engine: Engine, id: string, given: z.infer<typeof limits>): Promise<TenantLimits | undefined> {
  if (!given) return (await loadAccount(engine.table, id)).terms.limits;
  const terms = await changeTerms(engine, id, (before) => {
    const kept = Object.entries({ ...before.limits, ...given }).filter(([, value]) => value !== null);
    return { limits: kept.length ? Object.fromEntries(kept) : undefined };
  });
  await stirQueue(engine, `tenant/${id}`);
  return terms.limits;
}

const showTenant = (
  tenant: Pick<Tenant, "id" | "stripeCustomerId" | "tools">,
  limits?: TenantLimits,
): z.infer<typeof tenantView> => ({
  limits,
  id: tenant.id,
  stripeCustomerId: tenant.stripeCustomerId,
  tools: grantsOf(tenant),
});

const agentView = z.object({
  problem: z.string().optional().describe("Why it cannot be run"),
  id: z.string(),
  name: z.string().optional(),
  description: z.string().optional(),
  takesGoal: z.boolean(),
  variables: z.array(
    z.object({
      key: z.string(),
      type: z.string(),
      value: json.optional(),
      requiresOverride: z.boolean().optional(),
      description: z.string().optional(),
    }),
  ),
});

export const tenantRoutes: Route[] = [
  route({
    method: "GET",
    path: "/v1/me",
    summary: "Say whose key this is",
    result: z.object({ tenant: z.string(), keyId: z.string(), scope: z.enum(["admin", "full", "read"]) }),
    handle: async ({ caller: { tenant, keyId, scope } }) => ({ tenant, keyId, scope }),
  }),
  route({
    method: "GET",
    path: "/v1/agents",
    summary: "List the agents that a run can name",
    result: z.object({ agents: z.array(agentView) }),
    handle: async ({ engine }) => ({
      agents: Object.entries(engine.host.agents).map(([id, manifest]) => {
        const { name, description, variables = [], messages, steps } = manifest;
        const problem = describeIssues(nameIssues(manifest)) || undefined;
        return {
          id,
          name,
          description,
          variables,
          problem,
          takesGoal: messages !== undefined || allSteps(steps).some(isBare),
        };
      }),
    }),
  }),
  route({
    method: "POST",
    path: "/v1/tenants",
    summary: "Create a tenant. Its key is shown only here",
    access: "admin",
    body: z.strictObject({
      id: identifier,
      creditMicroUsd: z.int().min(0).optional().describe("Without it the tenant is billed afterwards"),
      stripeCustomerId,
      tools,
    }),
    status: 201,
    result: z.object({ id: z.string(), apiKey: z.string() }),
    async handle({ engine, body }) {
      const apiKey = await createTenant(engine, body);
      await releaseFor(engine, body.id);
      return { id: body.id, apiKey };
    },
  }),
  route({
    method: "GET",
    path: "/v1/tenants",
    summary: "List tenants",
    access: "admin",
    query: z.strictObject(paging),
    result: z.object({ tenants: z.array(z.object({ id: z.string() })), next: z.string().optional() }),
    async handle({ engine, query: { after, limit } }) {
      const listed = await engine.table.list({ pk: "tenants", from: after, limit: limit + 2 });
      const ids = listed.map(({ position }) => position).filter((id) => id !== after);
      return {
        tenants: ids.slice(0, limit).map((id) => ({ id })),
        next: ids.length > limit ? wrapPosition(ids[limit - 1]) : undefined,
      };
    },
  }),
  route({
    method: "GET",
    path: "/v1/tenants/:id",
    summary: "Get a tenant's grants, limits and Stripe customer",
    access: "admin",
    result: tenantView,
    async handle({ engine: { table }, param }) {
      await requireTenant(table, param("id"));
      const { terms } = await loadAccount(table, param("id"));
      return showTenant((await loadTenant(table, param("id"))).value ?? { id: param("id") }, terms.limits);
    },
  }),
  route({
    method: "PATCH",
    path: "/v1/tenants/:id",
    summary: "Change a tenant's grants, limits or Stripe customer",
    access: "admin",
    body: z.strictObject({ stripeCustomerId, tools, limits }),
    result: tenantView,
    async handle({ engine, param, body: { limits, ...fields } }) {
      await requireTenant(engine.table, param("id"));
      return showTenant(await updateTenant(engine, param("id"), fields), await setLimits(engine, param("id"), limits));
    },
  }),
  route({
    method: "POST",
    path: "/v1/tenants/:id/credits",
    summary: "Add credit, and resume the runs that were waiting for it",
    access: "admin",
    headers: { "Idempotency-Key": "A repeat adds nothing" },
    body: z.strictObject({ microUsd: z.int().positive() }),
    result: z.object({ id: z.string(), balanceMicroUsd: z.int() }),
    async handle({ engine, param, body, context }) {
      const id = param("id");
      await requireTenant(engine.table, id);
      return {
        id,
        balanceMicroUsd: balanceOf(
          await addCredit(engine, id, body.microUsd, context.req.header("idempotency-key") || undefined),
        ),
      };
    },
  }),
  route({
    method: "POST",
    path: "/v1/keys",
    summary: "Make an API key for the tenant. It is shown only here",
    body: z.strictObject({ scope: z.enum(["full", "read"]).default("full"), name: name.optional() }),
    status: 201,
    result: keyView.extend({ apiKey: z.string() }),
    handle: ({ engine, caller, body }) =>
      untilWritten(engine, async () => {
        const { apiKey, key, writes } = mintKey({ ...body, tenant: caller.tenant }, engine.clock.now());
        return (await engine.table.write(writes)) ? { ...showKey(key), apiKey } : CONFLICT;
      }),
  }),
  route({
    method: "GET",
    path: "/v1/keys",
    summary: "List the tenant's keys",
    result: z.object({ keys: z.array(keyView) }),
    handle: async ({ engine, caller }) => ({ keys: (await listKeys(engine.table, caller.tenant)).map(showKey) }),
  }),
  route({
    method: "DELETE",
    path: "/v1/keys/:id",
    summary: "Revoke a key",
    status: 204,
    handle: ({ engine, caller, param }) => revokeKey(engine.table, caller.tenant, param("id")),
  }),
];
