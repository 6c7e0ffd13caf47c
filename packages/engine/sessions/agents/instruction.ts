import { StepwellError } from "../../../core/values/errors.ts";
import { asText, type Json } from "../../../core/values/json.ts";
import type { Context } from "./context.ts";

const PLACEHOLDER = /(?<!\{)\{+\s*(artifact\.[^{}?]+|(?:(?:app|user|temp):)?[\p{L}_][\p{L}\p{N}_]*)(\?)?\s*\}+/gu;

/** Fills `{key}`, `{key?}` and `{artifact.name}` in one pass, so braces in a value stay text. */
export async function fillInstruction(template: string, context: Context): Promise<string> {
  const filled = await Promise.all(
    Array.from(template.matchAll(PLACEHOLDER), async ([, key = "", optional]) => {
      const filename = /^artifact\.(.+)/.exec(key)?.[1]?.trim();
      const artifact = filename === undefined ? undefined : await context.loadArtifact(filename);
      const value = filename === undefined ? context.state.get(key) : (artifact?.text ?? artifact);
      if (value !== undefined || optional) return asText(value as Json | undefined);
      const message = `The instruction of "${context.agentName}" uses {${key}}, which is not set. Set it, or write {${key}?}.`;
      throw new StepwellError("invalid", "INSTRUCTION_VALUE_MISSING", message);
    }),
  );
  let at = 0;
  return template.replace(PLACEHOLDER, () => filled[at++] ?? "");
}
