import type { Variable } from "../../core/schema/manifest.ts";
import type { RunRequest } from "../../core/schema/request.ts";
import { type Json, parseAnswer } from "../../core/values/json.ts";

export type Agent = { id: string; name?: string; description?: string; takesGoal: boolean; variables: Variable[] };

/** A variable named `goal` is filled from the goal, so that the form asks once. */
export const isGoal = ({ key, type }: Variable): boolean => key === "goal" && type === "string";

export const fieldOf = ({ key }: Variable): string => `variable.${key}`;

function parse({ key, type }: Variable, text: string): Json {
  const value = type === "string" ? text : parseAnswer(text);
  if (value === undefined) throw new Error(`The variable "${key}" has type ${type}. Write its value as JSON.`);
  return value;
}

/** A field left empty keeps the manifest's value. */
export function startRequest({ id, variables }: Agent, fields: Record<string, string | undefined>): RunRequest {
  return {
    agent: { ref: id },
    stream: true,
    goal: fields.goal || undefined,
    model: fields.model?.trim() || undefined,
    budget: fields.tokens ? { maxTotalTokens: Number(fields.tokens) } : undefined,
    variables: variables.flatMap((variable) => {
      const text = fields[fieldOf(variable)];
      return text ? [{ key: variable.key, value: parse(variable, text) }] : [];
    }),
  };
}
