import { bindInputs } from "../../core/schema/bind.ts";
import { checkManifest, issue } from "../../core/schema/check.ts";
import { nameIssues } from "../../core/schema/check-names.ts";
import type { PolicyRule } from "../../core/schema/governance.ts";
import { suggest } from "../../core/schema/parse.ts";
import type { Schedule } from "../../core/schema/schedule.ts";
import { scheduledVariables } from "../../core/schema/schedule.ts";
import { routesOf } from "../../core/schema/trigger.ts";
import type { Issue } from "../../core/values/errors.ts";
import { problemReading } from "../../core/values/expression.ts";
import { own } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";
import { isoOf } from "../../core/values/time.ts";
import { callbackIssues, destinationIssues } from "../callbacks/checks.ts";
import { isObjectSchema } from "../host/agents.ts";
import { DRIVERS, providerIn } from "../host/config.ts";
import { timingIssues } from "../host/cron.ts";
import type { Host } from "../host/host.ts";
import type { Tool } from "../host/tool.ts";
import { triggerIssues } from "./check-triggers.ts";

const IN_POLICY = ["input", "tool", "tenant"];

export const policyIssues = (rules: PolicyRule[] = []): Issue[] =>
  rules.flatMap(({ when }, index) => issue(["policy", index, "when"], problemReading(when, IN_POLICY)));

/** Other runtimes' names for `requiresApproval`. A tool with one would run unasked. */
const APPROVAL_FLAG = /^(requires?|needs?)_?(approval|confirmation)$/i;

function toolProblem(tool: Partial<Tool> | undefined, earlier: Tool[]): string | undefined {
  const { name = "", description, input, execute, effect = "irreversible", timeoutMs = 1, retries = 0 } = tool ?? {};
  if (!/^[\w-]{1,64}$/.test(name)) return `"${name}" is not a tool name. Use up to 64 letters, digits, _ and -`;
  if (earlier.some((other) => other?.name === name)) return `Two tools are named "${name}". Rename one`;
  if (typeof description !== "string" || typeof execute !== "function")
    return `The tool "${name}" needs a description and an execute function`;
  if (typeof input !== "object" || input === null || ("_def" in input && !("_zod" in input)))
    return `The tool "${name}" needs an input: a zod 4 schema or a JSON Schema`;
  if (!("_zod" in input) && !isObjectSchema(input))
    return `The input of "${name}" lists bare fields. Wrap them: z.object({ ... }), or { type: "object", properties: { ... } }`;
  const misspelt = Object.entries(tool ?? {}).find(([key, value]) => value && APPROVAL_FLAG.test(key));
  if (misspelt && !tool?.requiresApproval)
    return `The tool "${name}" has "${misspelt[0]}", which does nothing. Write requiresApproval`;
  if (!["read", "idempotent", "irreversible"].includes(effect))
    return `The effect of "${name}" must be "read", "idempotent" or "irreversible"`;
  if (!Number.isInteger(retries) || retries < 0 || retries > 20)
    return `The retries of "${name}" must be a whole number from 0 to 20`;
  return timeoutMs > 0 && timeoutMs <= LIMITS.taskTimeoutMs
    ? undefined
    : `The timeoutMs of "${name}" must be between 1 and ${LIMITS.taskTimeoutMs}`;
}

function scheduleIssues({ agents }: Host, schedule: Schedule, base: Issue["path"]): Issue[] {
  const { agent, callback, goal } = schedule;
  const manifest = own(agents, agent);
  const bound = manifest && bindInputs(manifest, { variables: scheduledVariables(manifest, schedule, isoOf(0)), goal });
  return [
    ...timingIssues(schedule, base),
    ...issue([...base, "agent"], !manifest && `There is no agent "${agent}". ${suggest(agent, Object.keys(agents))}`),
    ...callbackIssues(callback, [...base, "callback"]),
    ...(bound && "issues" in bound ? bound.issues.map((one) => ({ ...one, path: [...base, ...one.path] })) : []),
  ];
}

/** What keeps one agent or one trigger from starting runs. The rest of the host works, so a server only reports these. */
export const hostProblems = ({ config, agents }: Host): Issue[] => [
  ...Object.entries(agents).flatMap(([id, manifest]) => nameIssues(manifest, ["agents", id])),
  ...Object.entries(config.triggers ?? {}).flatMap(([name, trigger]) =>
    routesOf(trigger).flatMap(({ callback }, at) =>
      destinationIssues(config, callback, ["triggers", name, ...(trigger.routes ? ["routes", at] : []), "callback"]),
    ),
  ),
  ...Object.entries(config.schedules ?? {}).flatMap(([id, { callback }]) =>
    destinationIssues(config, callback, ["schedules", id, "callback"]),
  ),
];

/** What is wrong with a host whatever it is asked to run. Secrets are looked for only when they are needed. */
export function checkHost(host: Host): Issue[] {
  const { config, agents, module } = host;
  return [
    ...policyIssues(config.policy),
    ...issue(
      ["billing", "stripe"],
      Boolean(config.pricing?.modelMultiplier && config.billing?.stripe && !config.billing.stripe.modelEventName) &&
        "The charge on model cost needs a meter of its own. Add modelEventName",
    ),
    ...Object.keys(config.providers ?? {}).flatMap((name) =>
      issue(
        ["providers", name],
        !providerIn(config, name) &&
          !own(module.providers, name) &&
          name !== "echo" &&
          `Add a driver: one of ${DRIVERS.join(", ")}`,
      ),
    ),
    ...(config.egress?.allow ?? []).flatMap((entry, index) =>
      issue(
        ["egress", "allow", index],
        /\/\/|\*|^[^:]+:\d+$/.test(entry) && "Give an address, a range or a host name, with no scheme, port or *",
      ),
    ),
    ...(module.tools ?? []).flatMap((tool, index, all) => issue(["module"], toolProblem(tool, all.slice(0, index)))),
    ...Object.entries(config.triggers ?? {}).flatMap(([name, trigger]) => triggerIssues(host, name, trigger)),
    ...Object.entries(config.schedules ?? {}).flatMap(([id, one]) => scheduleIssues(host, one, ["schedules", id])),
    // A request may supply the model that an agent lacks.
    ...Object.entries(agents).flatMap(([id, manifest]) =>
      checkManifest({ model: "any/any", ...manifest }, ["agents", id]),
    ),
  ];
}
