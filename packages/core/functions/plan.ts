import type { Branch } from "../record/frames.ts";
import type { Run } from "../record/run.ts";
import { calledNode, type Plan } from "../schema/program.ts";
import type { JsonObject } from "../values/json.ts";
import type { Values } from "../values/slots.ts";

/** A function's plan has no steps of its own. This adds those that are under way, and the agents that steps have named. */
export function withSteps(plan: Plan, run: Run, values: Values, branches: Branch[] = run.root.branches): Plan {
  const fields = values.getAll(branches.map(({ call }) => call?.fields ?? { is: {} })) as JsonObject[];
  const called = new Map(branches.map(({ step }, at) => [`${step}`, calledNode(plan.program, `${step}`, fields[at])]));
  const pinned = run.function?.pinned;
  const settings = pinned ? { ...plan.settings, ...values.get(pinned) } : plan.settings;
  return { program: { ...plan.program, called }, settings };
}
