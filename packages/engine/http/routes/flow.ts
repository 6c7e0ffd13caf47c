import * as z from "zod";
import { isoOf } from "../../../core/values/time.ts";
import { listQueues, queueView } from "../../admission/queue-list.ts";
import { loadAccount } from "../../billing/terms.ts";
import { time } from "../../host/shapes.ts";
import { authorize } from "../../tenants/auth.ts";
import { deleteProviderKey, putProviderKey } from "../../tenants/provider-keys.ts";
import { paging, wrapPosition } from "../api/paging.ts";
import { type Route, route } from "../api/route.ts";

const providerKeyView = z.object({ provider: z.string(), updatedAt: time });

export type ProviderKeyView = z.infer<typeof providerKeyView>;

/** It goes into a header. */
const apiKey = z
  .string()
  .trim()
  .regex(/^[!-~]{1,4096}$/, "Give the key alone, with no spaces, in at most 4,096 characters");

export const flowRoutes: Route[] = [
  route({
    method: "GET",
    path: "/v1/queues",
    summary: "List the queues in which the tenant's runs wait",
    query: z.strictObject({
      ...paging,
      all: z.enum(["true", "false"]).optional().describe("Every tenant's, for the admin key"),
    }),
    result: z.object({ queues: z.array(queueView), next: z.string().optional() }),
    async handle({ engine, caller, query: { all, ...page } }) {
      if (all === "true") authorize(caller, "admin");
      const { queues, next } = await listQueues(engine.table, {
        ...page,
        tenant: all === "true" ? undefined : caller.tenant,
      });
      return { queues, next: wrapPosition(next) };
    },
  }),
  route({
    method: "GET",
    path: "/v1/provider-keys",
    summary: "List the providers for which the tenant has a key of its own",
    result: z.object({ providerKeys: z.array(providerKeyView) }),
    async handle({ engine, caller }) {
      const { keys = {} } = (await loadAccount(engine.table, caller.tenant)).terms;
      return { providerKeys: Object.entries(keys).map(([provider, { at }]) => ({ provider, updatedAt: isoOf(at) })) };
    },
  }),
  route({
    method: "PUT",
    path: "/v1/provider-keys/:provider",
    summary: "Have the tenant's runs use its own key for a provider. The key cannot be read back",
    body: z.strictObject({ apiKey }),
    status: 204,
    handle: ({ engine, caller, param, body }) => putProviderKey(engine, caller.tenant, param("provider"), body.apiKey),
  }),
  route({
    method: "DELETE",
    path: "/v1/provider-keys/:provider",
    summary: "Go back to the host's key",
    status: 204,
    handle: ({ engine, caller, param }) => deleteProviderKey(engine, caller.tenant, param("provider")),
  }),
];
