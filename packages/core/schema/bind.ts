import type { Issue } from "../values/errors.ts";
import { byteLength, isObject, type Json } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";
import { isLongInteger } from "../values/whole.ts";
import { type Compaction, compactHistory } from "./compaction.ts";
import type { Manifest, PromptStep, Step, Variable } from "./manifest.ts";
import { type ConversationMessage, type Message, say } from "./messages.ts";
import { suggest } from "./parse.ts";
import type { GivenVariables, Overrides } from "./request.ts";
import { listOf, placeIn } from "./request.ts";

/** What a caller gives a manifest. */
export type Given = { variables?: GivenVariables; messages?: ConversationMessage[]; goal?: string };

export type Bound = { variables: Overrides; messages?: Message[]; compaction?: Compaction };
export type Refusal = { code: string; issues: Issue[] };

export const allSteps = (steps: Step[]): Step[] =>
  steps.flatMap((step) => [step, ...("steps" in step ? allSteps(step.steps) : [])]);

/** A prompt step with no words of its own answers the conversation. */
export const isBare = (step: Step): step is PromptStep =>
  step.type === "prompt" && step.prompt === undefined && !step.messages;

export function typeProblem({ key, type }: Variable, value: Json): string | undefined {
  const actual = Array.isArray(value) ? "array" : isObject(value) ? "object" : value === null ? "null" : typeof value;
  if (type === actual || (type === "json" && (actual === "array" || actual === "object"))) return undefined;
  if (type === "number" && isLongInteger(value)) return undefined;
  const fix = type === "string" ? "Put the value in quotes" : `Give a value of type ${type}`;
  return `The variable "${key}" has type ${type}, but this value has type ${actual}. ${fix}, or change the variable's type`;
}

/** A function's own schema checks the types of its variables. */
function variableIssues(manifest: Manifest, overrides: Overrides, given: GivenVariables = []): Issue[] {
  const { variables: declared = [], function: spec } = manifest;
  const byKey = new Map(declared.map((variable) => [variable.key, variable]));
  const seen = new Set<string>();
  const issues: Issue[] = [];
  for (const [at, { key, value }] of overrides.entries()) {
    const variable = byKey.get(key);
    const mistyped = variable && !spec && typeProblem(variable, value);
    const add = (field: string, message: string): number =>
      issues.push({ path: ["variables", ...placeIn(given, at, field)], message });
    if (seen.has(key.toLowerCase())) add("key", `The variable "${key}" is given twice. Remove one`);
    else if (!variable && !spec?.takesAny)
      add(
        "key",
        `The ${spec ? "agent's input" : "manifest"} declares no variable "${key}". ${suggest(key, [...byKey.keys()])}`,
      );
    else if (mistyped) add("value", mistyped);
    seen.add(key.toLowerCase());
    if (issues.length >= 20) return issues;
  }
  const missing = declared.filter(({ key, requiresOverride }) => requiresOverride && !seen.has(key.toLowerCase()));
  return [
    ...issues,
    ...missing.map(({ key, type }) => ({
      path: ["variables"],
      message: `The variable "${key}" is required. Give it a value of type ${type}`,
    })),
  ];
}

function messagesRefusal(manifest: Manifest, { messages = [], goal }: Given): Refusal | undefined {
  const refuse = (code: string, message: string): Refusal => ({ code, issues: [{ path: ["messages"], message }] });
  const needed = allSteps(manifest.steps).find(isBare);
  if (!messages.length && goal === undefined) {
    if (manifest.messages?.required)
      return refuse("MESSAGES_REQUIRED", "This agent needs a conversation. Send messages or a goal");
    return (
      needed &&
      refuse("MESSAGES_REQUIRED", `The step "${needed.id}" has no prompt. Give it one, or send messages or a goal`)
    );
  }
  if (messages.length && !manifest.messages && !needed) {
    return refuse(
      "MESSAGES_NOT_ACCEPTED",
      "This agent takes no conversation. Add `messages: {}` to its manifest, and `history` to a step",
    );
  }
  const { conversationMessages, conversationBytes } = LIMITS;
  if (messages.length <= conversationMessages && byteLength(messages) <= conversationBytes) return undefined;
  return refuse(
    "MESSAGES_LIMIT_EXCEEDED",
    `The conversation is past the limit of ${conversationMessages} messages or ${conversationBytes} bytes. Send fewer`,
  );
}

/** Checks what a caller gives against what the manifest declares. */
export function bindInputs(manifest: Manifest, given: Given): Bound | Refusal {
  const { goal } = given;
  const declared = manifest.variables ?? [];
  const variables = [...listOf(given.variables)];
  const isGoal = ({ key }: { key: string }): boolean => key === "goal";
  if (goal !== undefined && (declared.some(isGoal) || manifest.function?.takesAny) && !variables.some(isGoal))
    variables.push({ key: "goal", value: goal });
  const issues = variableIssues(manifest, variables, given.variables);
  const refusal = issues.length ? { code: "VARIABLES_INVALID", issues } : messagesRefusal(manifest, given);
  if (refusal) return refusal;
  const messages = (given.messages ?? []).map(({ content, ...rest }) =>
    typeof content === "string" ? { ...rest, ...say(rest.role, content) } : { ...rest, content },
  );
  if (goal !== undefined) messages.push(say("user", goal));
  const compaction = compactHistory(messages, manifest.messages);
  if (compaction && "problem" in compaction)
    return { code: "MESSAGES_LIMIT_EXCEEDED", issues: [{ path: ["messages"], message: compaction.problem }] };
  return { variables, messages: messages.length || manifest.messages ? messages : undefined, compaction };
}

/** A goal is never dropped: where the manifest has no place for it, the first prompt step is shown it as history. */
export function withGoal(manifest: Manifest, { goal }: Given): Manifest {
  const steps = allSteps(manifest.steps);
  const used =
    manifest.messages ||
    manifest.variables?.some(({ key }) => key === "goal") ||
    steps.some((step) => isBare(step) || step.history);
  if (goal === undefined || used) return manifest;
  const copy = structuredClone(manifest);
  const first = allSteps(copy.steps).find(({ type }) => type === "prompt");
  if (first) first.history = "all";
  return copy;
}
