import * as z from "zod";
import { json, modelReference } from "../../../core/schema/fields.ts";
import { overrides } from "../../../core/schema/request.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import { own } from "../../../core/values/json.ts";
import type { TriggerConfig } from "../../host/config.ts";
import { prepare } from "../../submit/prepare.ts";
import { tenantExists } from "../../tenants/tenants.ts";
import {
  type Delivery,
  deliveriesPartition,
  delivery,
  type TriggerView,
  tenantOf,
  triggerView,
} from "../../triggers/deliveries.ts";
import { matchTrigger } from "../../triggers/match.ts";
import { receive, triggerNotFound } from "../../triggers/receive.ts";
import { problemOf } from "../../triggers/start.ts";
import { pageOf, paging } from "../api/paging.ts";
import { type Call, NO_BODY, type Route, route } from "../api/route.ts";

/** Nobody can act as a tenant that does not exist, so the admin sees its triggers. */
const maySee = async ({ engine, caller }: Call, trigger: TriggerConfig): Promise<boolean> =>
  tenantOf(trigger) === caller.tenant ||
  (caller.scope === "admin" && !(await tenantExists(engine.table, tenantOf(trigger))));

/** Another tenant's trigger is as missing as one that does not exist. */
async function triggerOf(call: Call): Promise<TriggerConfig> {
  const name = call.param("trigger");
  const trigger = own(call.engine.host.config.triggers, name);
  if (trigger && (await maySee(call, trigger))) return trigger;
  throw triggerNotFound(name);
}

export const triggerRoutes: Route[] = [
  route({
    method: "POST",
    path: "/v1/hooks/:trigger",
    summary: "Receive a signed webhook: 202 with its run, or 200 when it is filtered out",
    access: "public",
    status: 202,
    result: delivery,
    async handle({ engine, context, origin, param }) {
      const body = new Uint8Array(await context.req.arrayBuffer());
      const answer = await receive(engine, param("trigger"), { body, headers: context.req.header(), origin });
      // Slack shows a command's answer to the person who typed it, and takes any other status for a failure.
      const isCommand =
        own(engine.host.config.triggers, param("trigger"))?.source === "slack" &&
        /^application\/x-www-form-urlencoded/i.test(context.req.header("content-type") ?? "");
      if (isCommand && !("challenge" in answer)) return context.body(null, 200, NO_BODY);
      return "challenge" in answer || answer.outcome === "filtered" ? context.json(answer) : answer;
    },
  }),
  route({
    method: "GET",
    path: "/v1/triggers",
    summary: "List the tenant's triggers",
    result: z.object({ triggers: z.array(triggerView) }),
    async handle(call) {
      const { engine, origin } = call;
      const triggers: TriggerView[] = [];
      for (const [name, trigger] of Object.entries(engine.host.config.triggers ?? {})) {
        if (!(await maySee(call, trigger))) continue;
        const { source, agent } = trigger;
        triggers.push({
          name,
          source,
          agent,
          url: `${origin}/v1/hooks/${name}`,
          problem: await problemOf(engine, trigger),
        });
      }
      return { triggers };
    },
  }),
  route({
    method: "GET",
    path: "/v1/triggers/:trigger/deliveries",
    summary: "List what became of a trigger's deliveries in the last 30 days, newest first",
    query: z.strictObject(paging),
    result: z.object({ deliveries: z.array(delivery), next: z.string().optional() }),
    async handle(call) {
      const { engine, param, query } = call;
      const tenant = tenantOf(await triggerOf(call));
      const { items, next } = await pageOf<Delivery>(
        engine.table,
        { pk: deliveriesPartition(tenant, param("trigger")), reverse: true },
        query,
      );
      return { deliveries: items, next };
    },
  }),
  route({
    method: "POST",
    path: "/v1/triggers/:trigger/try",
    summary: "Say what a payload would do, without a signature and without starting anything",
    body: z.strictObject({
      body: json,
      headers: z.record(z.string(), z.string()).optional(),
      event: z.string().optional(),
      model: modelReference.optional().describe("Checks the agent as if this replaced its models"),
    }),
    result: z.object({
      outcome: z.enum(["matched", "filtered", "failed"]),
      agent: z.string(),
      reason: z.string().optional(),
      variables: overrides.optional(),
      dedupeKey: z.string().optional(),
    }),
    async handle(call) {
      const { engine, body } = call;
      const trigger = await triggerOf(call);
      const { agent } = trigger;
      const { model, ...payload } = body;
      const headers = Object.fromEntries(
        Object.entries(body.headers ?? {}).map(([name, value]) => [name.toLowerCase(), value]),
      );
      const match = matchTrigger(engine.host, trigger, { ...payload, headers });
      try {
        if (match.outcome === "matched")
          await prepare(engine.host, { agent: { ref: agent }, variables: match.variables, model });
        return { agent, ...match };
      } catch (error) {
        if (!(error instanceof StepwellError)) throw error;
        return { agent, ...match, outcome: "failed" as const, reason: error.message };
      }
    },
  }),
];
