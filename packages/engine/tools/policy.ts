import type { PolicyRule } from "../../core/schema/governance.ts";
import { type Cost, parseExpression, spend } from "../../core/values/expression.ts";
import type { Json } from "../../core/values/json.ts";
import { lookupIn, matchesPattern } from "../../core/values/paths.ts";

export interface Ruling {
  deny?: PolicyRule;
  approval?: PolicyRule;
  maskFields: string[];
  /** The rules that had a say. */
  applied: PolicyRule[];
}

/** A call as rules see it. `names` are the model's name for the tool, and the host's. */
export type Subject = { names: string[]; input: Json; tenant: string };

function matcher({ names, input, tenant }: Subject, cost: Cost): (rule: PolicyRule) => boolean {
  const lookup = lookupIn({ input, tool: names.at(-1), tenant });
  let text: string | undefined;
  return ({ tool, when = "", whenInputIncludes }) => {
    if (!names.some((name) => matchesPattern(tool, name))) return false;
    if (whenInputIncludes !== undefined) {
      text ??= JSON.stringify(input).toLowerCase();
      spend(cost, text.length / 64);
      if (!text.includes(whenInputIncludes.toLowerCase())) return false;
    }
    // Reading a condition costs far more than one of its operations.
    spend(cost, 20 * when.length);
    return Boolean(parseExpression(when).evaluate(lookup, cost));
  };
}

/**
 * Deny beats all, and every mask applies. An allow rule lifts a require_approval rule of lower priority in its own
 * set, so a request's rules can tighten the host's and never loosen them.
 */
export function rule(ruleSets: PolicyRule[][], subject: Subject, cost: Cost = { operations: 0 }): Ruling {
  const applies = matcher(subject, cost);
  const applied = ruleSets.flatMap((rules) => {
    const matching = rules.filter(applies);
    const allowed = matching.reduce(
      (highest, { effect, priority = 0 }) => (effect === "allow" ? Math.max(highest, priority) : highest),
      Number.NEGATIVE_INFINITY,
    );
    const lifted = ({ effect, priority = 0 }: PolicyRule): boolean =>
      effect === "require_approval" && allowed > priority;
    return matching.filter((one) => !lifted(one));
  });
  const denials = applied.filter(({ effect }) => effect === "deny");
  return {
    deny: denials.find(({ onDeny }) => onDeny !== "continue") ?? denials[0],
    approval: applied.find(({ effect }) => effect === "require_approval"),
    maskFields: applied.flatMap(({ maskFields = [] }) => maskFields),
    applied,
  };
}

/** A condition that reads a masked field was judged on the real value, and would now see only the mask. */
export function readsMasked({ when = "" }: PolicyRule, maskFields: string[]): boolean {
  const hidden = maskFields.map((field) => field.toLowerCase().split(".")[0]);
  return parseExpression(when).reads.some(
    ([root, field]) =>
      root?.toLowerCase() === "input" && hidden.some((name) => field === undefined || name === field.toLowerCase()),
  );
}
