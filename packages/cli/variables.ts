import type { Variable } from "../core/schema/manifest.ts";
import type { Overrides } from "../core/schema/request.ts";
import { StepwellError } from "../core/values/errors.ts";
import type { Json } from "../core/values/json.ts";
import { parseJson } from "../core/values/whole.ts";

const EXAMPLES: Record<Exclude<Variable["type"], "string">, string> = {
  number: "12.5",
  boolean: "true",
  object: `'{"a": 1}'`,
  array: `'["a", "b"]'`,
  json: `'{"a": 1}'`,
};

export function splitPair(flag: string, pair: string): [name: string, value: string] {
  const at = pair.indexOf("=");
  if (at > 0) return [pair.slice(0, at), pair.slice(at + 1)];
  throw new StepwellError("invalid", "FLAG_INVALID", `${flag} ${pair}: Write it as ${flag} name=value.`);
}

/** A command line has only text, so the declaration says what it stands for. The engine refuses undeclared keys. */
export function parseVar(flag: string, declared: Variable[]): Overrides[number] {
  const refuse = (message: string): StepwellError => new StepwellError("invalid", "VARIABLES_INVALID", message);
  const [key, text] = splitPair("--var", flag);
  const type = declared.find((variable) => variable.key === key)?.type ?? "string";
  if (type === "string") return { key, value: text };
  try {
    return { key, value: parseJson(text) as Json };
  } catch {
    throw refuse(`--var ${flag}: The variable has the type ${type}. Write it like --var ${key}=${EXAMPLES[type]}`);
  }
}

/** Later lists replace the values of earlier ones. A key that is repeated within one list is left for the engine to refuse. */
export const layer = (...lists: Overrides[]): Overrides =>
  lists.reduce(
    (below, above) => [...below.filter(({ key }) => !above.some((other) => other.key === key)), ...above],
    [],
  );
