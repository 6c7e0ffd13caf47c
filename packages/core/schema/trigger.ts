import { z } from "zod";
import { identifier, name, SECRET, secret, signalName } from "./fields.ts";
import { runRequest } from "./request.ts";

const expression = z.string();
const expressions = z.record(z.string(), expression);
const run = runRequest.shape;

/** What a delivery can do: start a run or a turn, send a signal, or decide an approval. */
const route = z.strictObject({
  when: expression.optional(),
  agent: name.optional(),
  variables: expressions.optional().describe("An expression for each variable"),
  metadata: expressions.optional(),
  goal: expression.optional().describe("The run's user message"),
  session: z.strictObject({ appName: expression, userId: expression, sessionId: expression }).optional(),
  signal: z.strictObject({ name: signalName, key: expression.optional(), data: expression.optional() }).optional(),
  decide: z
    .strictObject({
      runId: expression,
      approvalId: expression,
      approved: expression,
      decidedBy: expression.optional(),
      response: expression.optional(),
    })
    .optional(),
  tenantFrom: expression.optional(),
  dedupeKey: expression.optional(),
  budget: run.budget,
  timeoutMs: run.timeoutMs,
  callback: run.callback,
});

const header = z.string().regex(/^[\w-]+$/, "This is not a header name");

export const triggerSchema = route.extend({
  source: name.describe("github, stripe, slack, standard, hmac, token, or one of the module's sources"),
  secret: z
    .union([secret, z.array(secret).min(1).max(2)], { error: SECRET })
    .optional()
    .describe("Two while rotating"),
  header: header.optional().describe("For hmac and token: the header with the signature or the token"),
  algorithm: z.enum(["sha1", "sha256", "sha384", "sha512"]).optional(),
  encoding: z.enum(["hex", "base64"]).optional(),
  prefix: z.string().optional().describe("What stands before the signature or the token, such as sha256="),
  idHeader: header.optional().describe("The header by which a redelivery is known"),
  tenant: identifier.optional(),
  routes: z.array(route).min(1).max(32).optional(),
});

export const BUILT_IN_SOURCES = ["github", "stripe", "slack", "standard", "hmac", "token"] as const;
export const ROUTE_FIELDS = Object.keys(route.shape) as (keyof TriggerRoute)[];

export type TriggerConfig = z.infer<typeof triggerSchema>;
export type TriggerRoute = z.infer<typeof route>;

/** A trigger with one action is its own route. Those of a list share the trigger's `tenantFrom`. */
export const routesOf = (trigger: TriggerConfig): TriggerRoute[] =>
  trigger.routes?.map((one) => ({ tenantFrom: trigger.tenantFrom, ...one })) ?? [trigger];

/** What a route does, in a few words. */
export const actionOf = ({ agent, signal }: TriggerRoute): string =>
  agent ?? (signal ? `signal ${signal.name}` : "decide");
