import { allSteps } from "./bind.ts";
import type { ModelReference } from "./fields.ts";
import type { Manifest, PromptStep } from "./manifest.ts";

export const modelOf = (manifest: Manifest, step: PromptStep, fallback?: boolean): ModelReference | undefined =>
  fallback ? (step.fallbackModel ?? manifest.fallbackModel) : (step.model ?? manifest.model);

/** The conversation's summary, as the step that it would be. Its model falls back to the first that the manifest names. */
export function summarizerOf({ messages, model, steps }: Manifest): PromptStep {
  const named = allSteps(steps).flatMap((step) => (step.type === "prompt" && step.model) || []);
  return { id: "messages", type: "prompt", model: messages?.context?.summarizer?.model ?? model ?? named[0] };
}

export function labelOf(
  reference: ModelReference | undefined,
  profiles: Record<string, { provider: string; model: string }> = {},
): { provider?: string; model?: string } {
  if (typeof reference === "string") {
    const slash = reference.indexOf("/");
    return { provider: reference.slice(0, slash), model: reference.slice(slash + 1) };
  }
  const named = reference && "ref" in reference ? profiles[reference.ref] : reference;
  return { provider: named?.provider, model: named?.model };
}
