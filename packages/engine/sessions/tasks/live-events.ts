import { type Part, textOf } from "../../../core/schema/messages.ts";
import type { EventDraft } from "../../../core/sessions/event-schema.ts";
import { isObject } from "../../../core/values/json.ts";

/** A live model says in the metadata of its text whether that was spoken, and whether it was cut off. */
export function liveFieldsOf(content: Part[]): EventDraft {
  const { spoken, interrupted } = content.map(({ metadata }) => metadata?.live).find(isObject) ?? {};
  return {
    ...(spoken === true && { outputTranscription: { text: textOf(content), finished: true } }),
    ...(interrupted === true && { interrupted }),
  };
}
