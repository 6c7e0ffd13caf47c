import type { PromptState } from "../../record/frames.ts";
import type { At } from "../../record/step.ts";
import type { Entry } from "../../record/transcript.ts";
import type { PromptStep } from "../../schema/manifest.ts";

export type PromptAt = At<PromptStep>;

export function write({ change }: At, state: PromptState, entry: Entry): void {
  state.transcript = change.values.append(state.transcript, entry);
}

export function spend({ record }: PromptState, costMicroUsd = 0): void {
  if (record) record.costMicroUsd += costMicroUsd;
}
