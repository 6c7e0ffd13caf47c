import type { ContextPolicy } from "../../core/schema/context.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { clip } from "./size.ts";

/**
 * The text that `{{ path }}` puts in a prompt. A rule covers its path and all below it, ignoring case as templates do,
 * and the most specific rule wins. Throws when that rule's strategy is "fail".
 */
export function limitVariable(policy: ContextPolicy | undefined, path: string, text: string): string {
  if (!policy?.variables) return text;
  const [[, rule] = []] = Object.entries(policy.variables)
    .filter(([covered]) => `${path}.`.toLowerCase().startsWith(`${covered}.`.toLowerCase()))
    .sort(([a], [b]) => b.length - a.length);
  if (rule?.maxBytes === undefined || rule.keep) return text;
  const bytes = Buffer.byteLength(text);
  if (bytes <= rule.maxBytes || rule.strategy !== "fail") return clip(text, rule.maxBytes);
  const message = `The variable ${path} is ${bytes} bytes, over its maxBytes of ${rule.maxBytes} in policies.context.variables. Shorten it or raise that.`;
  throw new StepwellError("too_large", "CONTEXT_LIMIT_EXCEEDED", message);
}
