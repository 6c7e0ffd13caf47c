import { issue } from "../../core/schema/check.ts";
import { suggest } from "../../core/schema/parse.ts";
import type { TriggerConfig, TriggerRoute } from "../../core/schema/trigger.ts";
import { BUILT_IN_SOURCES, ROUTE_FIELDS } from "../../core/schema/trigger.ts";
import type { Issue } from "../../core/values/errors.ts";
import { problemReading } from "../../core/values/expression.ts";
import { own } from "../../core/values/json.ts";
import { callbackIssues } from "../callbacks/checks.ts";
import type { Host } from "../host/host.ts";
import { notInSession } from "./prepare.ts";

type Where = Issue["path"];

const IN_TRIGGER = ["body", "headers", "event"];

/** The fields that only some sources have. */
const SOURCE_FIELDS = {
  header: ["hmac", "token"],
  prefix: ["hmac", "token"],
  idHeader: ["hmac", "token"],
  algorithm: ["hmac"],
  encoding: ["hmac"],
} as const satisfies Partial<Record<keyof TriggerConfig, string[]>>;

function sourceIssues({ module }: Host, trigger: TriggerConfig, base: Where): Issue[] {
  const { source, secret, header } = trigger;
  const isBuiltIn = (BUILT_IN_SOURCES as readonly string[]).includes(source);
  const known = [...BUILT_IN_SOURCES, ...Object.keys(module.sources ?? {})];
  const isKnown = isBuiltIn || typeof own(module.sources, source) === "function";
  return [
    ...issue(
      [...base, "source"],
      !isKnown && `"${source}" is neither built in nor among the module's sources. ${suggest(source, known)}`,
    ),
    ...issue(base, isBuiltIn && !secret && "Give the trigger a secret: { env: NAME }"),
    ...issue(
      base,
      (source === "hmac" || source === "token") &&
        !header &&
        `Name the header that holds the ${source === "hmac" ? "signature" : "token"}`,
    ),
    ...Object.entries<readonly string[]>(SOURCE_FIELDS).flatMap(([field, sources]) =>
      issue(
        [...base, field],
        field in trigger &&
          !sources.includes(source) &&
          `This is only for the source ${sources.join(" or ")}, and not "${source}". Correct the source, or remove this`,
      ),
    ),
  ];
}

function expressionIssues({ when, goal, tenantFrom, dedupeKey, ...route }: TriggerRoute, base: Where): Issue[] {
  const { variables, metadata, session, signal, decide } = route;
  const each = (fields: Record<string, string | undefined> = {}, ...at: Where): Issue[] =>
    Object.entries(fields).flatMap(([key, source]) => issue([...base, ...at, key], problemReading(source, IN_TRIGGER)));
  return [
    ...each({ when, goal, tenantFrom, dedupeKey }),
    ...each({ key: signal?.key, data: signal?.data }, "signal"),
    ...Object.entries({ variables, metadata, session, decide }).flatMap(([name, fields]) => each(fields, name)),
  ];
}

function agentIssues(
  { agents }: Host,
  { agent = "", variables = {}, session, goal }: TriggerRoute,
  base: Where,
): Issue[] {
  const manifest = own(agents, agent);
  if (!manifest)
    return issue([...base, "agent"], `There is no agent "${agent}". ${suggest(agent, Object.keys(agents))}`);
  const declared = (manifest.variables ?? []).map(({ key }) => key);
  // A session's state may hold what the trigger does not give.
  const required = session ? [] : (manifest.variables ?? []).filter(({ requiresOverride }) => requiresOverride);
  return [
    ...issue([...base, "session"], session && !goal && "A turn needs a message. Give its text as goal"),
    ...issue([...base, "session"], session && manifest.function && notInSession(agent)),
    ...required.flatMap(({ key }) =>
      issue(
        [...base, "variables"],
        !Object.hasOwn(variables, key) &&
          !(key === "goal" && goal) &&
          `The agent "${agent}" requires "${key}". Map it here`,
      ),
    ),
    ...Object.keys(variables).flatMap((key) =>
      issue(
        [...base, "variables", key],
        !declared.includes(key) &&
          !manifest.function?.takesAny &&
          `The agent "${agent}" declares no variable "${key}". ${suggest(key, declared)}`,
      ),
    ),
  ];
}

const FOR_AGENTS = ["variables", "metadata", "goal", "session", "budget", "timeoutMs", "callback"] as const;

function routeIssues(host: Host, route: TriggerRoute, base: Where): Issue[] {
  const { agent, signal, decide, callback } = route;
  if ([agent, signal, decide].filter(Boolean).length !== 1)
    return issue(base, "Give exactly one of agent, signal and decide");
  return [
    ...expressionIssues(route, base),
    ...callbackIssues(callback, [...base, "callback"]),
    ...(agent
      ? agentIssues(host, route, base)
      : FOR_AGENTS.flatMap((field) =>
          issue([...base, field], field in route && "This is only for an agent. Remove it"),
        )),
  ];
}

export function triggerIssues(host: Host, name: string, trigger: TriggerConfig): Issue[] {
  const base = ["triggers", name];
  const { routes, when, tenantFrom } = trigger;
  if (!routes) return [...sourceIssues(host, trigger, base), ...routeIssues(host, trigger, base)];
  const misplaced = ROUTE_FIELDS.filter((field) => field in trigger && field !== "when" && field !== "tenantFrom");
  return [
    ...sourceIssues(host, trigger, base),
    ...expressionIssues({ when, tenantFrom }, base),
    ...misplaced.flatMap((field) => issue([...base, field], "The trigger has routes. Move this into one of them")),
    ...routes.flatMap((route, at) => routeIssues(host, route, [...base, "routes", at])),
  ];
}
