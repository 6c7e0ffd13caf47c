import type { PromptState } from "../../record/frames.ts";
import type { Stop } from "../../record/run.ts";
import type { Contract, Match } from "../../schema/governance.ts";
import { failure } from "../../values/errors.ts";
import { parseExpression } from "../../values/expression.ts";
import { asText, type Json } from "../../values/json.ts";
import { lookupIn } from "../../values/paths.ts";
import type { Slot } from "../../values/slots.ts";
import type { PromptAt } from "./state.ts";

type Violation = { kind: "input" | "output" | "latency" | "cost" | "tools" | "custom"; message: string };

const show = (match: Match): string =>
  typeof match === "string" ? JSON.stringify(match) : `/${match.pattern}/${match.flags ?? ""}`;

/** Those of the matches that the text holds, or those that it lacks. */
function those(at: PromptAt, given: Match | Match[] = [], holds: boolean, text: string): Match[] {
  const matches = [given].flat();
  const found = at.change.values.search({ matches, text });
  return matches.filter((_, index) => found[index] === holds);
}

const lacking = (
  at: PromptAt,
  kind: "input" | "output",
  wanted: Contract["inputIncludes"],
  text: string,
): Violation[] =>
  those(at, wanted, false, text).map((match) => ({ kind, message: `The ${kind} lacks ${show(match)}.` }));

function breach({ name }: Contract, violations: Violation[], output?: Slot): Stop | undefined {
  if (!violations.length) return undefined;
  const message = `The contract${name ? ` "${name}"` : ""} was not met. ${violations.map((violation) => violation.message).join(" ")}`;
  return { reason: "contract_failed", error: failure("CONTRACT_FAILED", message, { violations }), output };
}

function spending({ change }: PromptAt, { maxLatencyMs, maxCostUsd }: Contract, { record }: PromptState): Violation[] {
  const tookMs = change.run.activeMs - (record?.since ?? 0);
  const costUsd = (record?.costMicroUsd ?? 0) / 1e6;
  const violations: Violation[] = [];
  if (tookMs > (maxLatencyMs ?? tookMs))
    violations.push({ kind: "latency", message: `It took ${tookMs} ms, more than ${maxLatencyMs}.` });
  if (costUsd > (maxCostUsd ?? costUsd))
    violations.push({ kind: "cost", message: `It cost $${costUsd}, more than $${maxCostUsd}.` });
  return violations;
}

/** Checked before each model call too, since more calls could not mend it. */
export function overspent(at: PromptAt, state: PromptState): Stop | undefined {
  const { contract } = at.node.step;
  return contract && breach(contract, spending(at, contract, state));
}

export const judgeInput = (at: PromptAt, contract: Contract, input: () => string): Stop | undefined =>
  contract.inputIncludes === undefined
    ? undefined
    : breach(contract, lacking(at, "input", contract.inputIncludes, input()));

/** The fallback agent is judged by its answer alone: it runs because the step has already failed the rest. */
export function judge(
  at: PromptAt,
  state: PromptState,
  contract: Contract,
  answer: Slot | undefined,
): Stop | undefined {
  const output: Json = answer ? at.change.values.get(answer) : null;
  const text = asText(output);
  const violations = lacking(at, "output", contract.outputIncludes, text);
  for (const match of those(at, contract.outputExcludes, true, text))
    violations.push({ kind: "output", message: `The output holds ${show(match)}.` });
  if (!parseExpression(contract.check ?? "").evaluate(lookupIn({ output }), at.change.cost)) {
    violations.push({ kind: "custom", message: `The check ${contract.check} is false.` });
  }
  if (state.substitute === undefined) {
    const unused = (contract.requiredTools ?? []).filter((tool) => !state.record?.used.includes(tool));
    violations.push(
      ...unused.map((tool): Violation => ({ kind: "tools", message: `The required tool "${tool}" was not used.` })),
    );
    violations.push(...spending(at, contract, state));
  }
  return breach(contract, violations, answer);
}
