import { checkShape } from "../../core/schema/parse.ts";
import { invalid } from "../../core/values/errors.ts";
import { LIMITS } from "../../core/values/limits.ts";

/** A request as JSON. A RegExp becomes `{ pattern, flags }`, a BigInt text, and what JSON would silently drop is refused. */
export function portable<T>(request: T): T {
  const problem = checkShape(request, { maxNodes: LIMITS.requestBytes, wrapping: 3, takesBigInt: true });
  if (problem) throw invalid("REQUEST_INVALID", [problem]);
  const plain = (_: string, value: unknown): unknown => {
    if (typeof value === "bigint") return String(value);
    return value instanceof RegExp ? { pattern: value.source, flags: value.flags } : value;
  };
  return JSON.parse(JSON.stringify(request, plain));
}
