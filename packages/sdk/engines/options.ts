import { suggest } from "../../core/schema/parse.ts";
import { StepwellError } from "../../core/values/errors.ts";

/** Other runtimes have options that Stepwell lacks. They are refused by name, like any slip, and never ignored. */
export function refuseOthers(owner: string, options: object | undefined, known: readonly string[]): void {
  for (const [name, value] of Object.entries(options ?? {})) {
    if (value === undefined || known.includes(name)) continue;
    const fix = known.length ? suggest(name, [...known]) : "Leave it out.";
    const message = `${owner} does not support the option "${name}". ${fix}`;
    throw new StepwellError("invalid", "OPTION_UNSUPPORTED", message);
  }
}

/** The options of an engine in this process. */
export const ENGINE_OPTIONS = [
  "storeDirectory",
  "configuration",
  "stage",
  "agents",
  "tools",
  "plugins",
  "providers",
  "functions",
  "credentials",
  "sources",
  "environment",
  "store",
  "log",
  "clock",
  "background",
  "egress",
  "adminKey",
  "basePath",
];

export function requireLists<T extends object>(options: T, names: (keyof T & string)[]): void {
  const name = names.find((one) => !Array.isArray(options[one] ?? []));
  if (name) throw new StepwellError("invalid", "CONFIG_INVALID", `The option "${name}" must be an array.`);
}
