import * as z from "zod";
import type { ModelReference } from "../../../core/schema/fields.ts";
import { json, modelReference } from "../../../core/schema/fields.ts";
import type { TriggerConfig } from "../../../core/schema/trigger.ts";
import { actionOf, routesOf } from "../../../core/schema/trigger.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import { own } from "../../../core/values/json.ts";
import type { Engine } from "../../host/engine.ts";
import { maybe } from "../../host/shapes.ts";
import { prepare } from "../../submit/prepare.ts";
import { tenantExists } from "../../tenants/tenants.ts";
import { problemOf, reasonsOf } from "../../triggers/act.ts";
import {
  type Delivery,
  deliveriesPartition,
  delivery,
  type TriggerView,
  tenantOf,
  triggerView,
} from "../../triggers/deliveries.ts";
import type { Match } from "../../triggers/match.ts";
import { matched, matchTrigger } from "../../triggers/match.ts";
import { receive, triggerNotFound } from "../../triggers/receive.ts";
import { eventOf } from "../../triggers/sources.ts";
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

const tried = matched.extend({ outcome: z.enum(["matched", "filtered", "failed"]), reason: maybe });

export type Tried = z.infer<typeof tried>;

async function withAgentChecked({ host }: Engine, match: Tried, model: ModelReference | undefined): Promise<Tried> {
  const { outcome, agent, variables, goal, session } = match;
  try {
    if (outcome === "matched" && agent && !session)
      await prepare(host, { agent: { ref: agent }, variables, goal, model });
    return match;
  } catch (error) {
    if (!(error instanceof StepwellError)) throw error;
    return { ...match, outcome: "failed", reason: error.message };
  }
}

export const triggerRoutes: Route[] = [
  route({
    method: "POST",
    path: "/v1/hooks/:trigger",
    summary: "Receive a signed webhook: 202 with its run, or 200 when it is filtered out",
    access: "public",
    status: 202,
    result: delivery.extend({ routes: z.array(delivery).optional() }),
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
          actions: routesOf(trigger).map(actionOf),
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
    query: z.strictObject({
      outcome: delivery.shape.outcome.optional(),
      search: z
        .string()
        .max(200)
        .optional()
        .describe("A part of the id, the dedupeKey, the event, the run's id or the reason, in any case"),
      ...paging,
    }),
    result: z.object({ deliveries: z.array(delivery), next: z.string().optional() }),
    async handle(call) {
      const { engine, param, query } = call;
      const tenant = tenantOf(await triggerOf(call));
      const text = query.search?.trim().toLowerCase() ?? "";
      const matches = ({ outcome, deliveryId, dedupeKey, event, runId, reason }: Delivery): boolean =>
        outcome === (query.outcome ?? outcome) &&
        [deliveryId, dedupeKey, event, runId, reason].join("\n").toLowerCase().includes(text);
      const { items, next } = await pageOf<Delivery>(
        engine.table,
        { pk: deliveriesPartition(tenant, param("trigger")), reverse: true },
        query,
        text || query.outcome ? matches : undefined,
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
    result: tried.extend({ routes: z.array(tried).optional() }),
    async handle(call) {
      const { engine, body } = call;
      const trigger = await triggerOf(call);

      const { model, ...payload } = body;
      const headers = Object.fromEntries(
        Object.entries(body.headers ?? {}).map(([name, value]) => [name.toLowerCase(), value]),
      );
      const event = payload.event ?? eventOf(trigger, payload.body, (name) => own(headers, name.toLowerCase()));
      const matches = matchTrigger(engine.host, trigger, { ...payload, headers, event });
      const routes = await Promise.all(
        routesOf(trigger).map(({ agent }, at) => withAgentChecked(engine, { agent, ...(matches[at] as Match) }, model)),
      );
      if (!trigger.routes) return routes[0] as Tried;
      const first =
        routes.find(({ outcome }) => outcome === "failed") ?? routes.find(({ outcome }) => outcome === "matched");
      return { ...(first ?? { outcome: "filtered" as const, reason: reasonsOf(matches) }), routes };
    },
  }),
];
