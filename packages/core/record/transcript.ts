import type { Stage } from "../schema/governance.ts";
import type { Part } from "../schema/messages.ts";
import type { Failure } from "../values/errors.ts";
import type { Json, JsonObject } from "../values/json.ts";
import type { Slot, Values } from "../values/slots.ts";
import type { Bindings } from "./variables.ts";

/** A part whose text or arguments are kept apart, so that events and outputs can share the one stored copy. */
export type KeptPart = [rest: JsonObject] | [rest: JsonObject, payload: Slot];

/**
 * One entry of a prompt step's transcript. The opening holds what the templates refer to and not the rendered
 * prompt, so a long prompt in a loop is not stored again for each iteration.
 */
export type Entry =
  | { kind: "opening"; bindings: Bindings }
  | { kind: "reply"; parts: KeptPart[]; model: string }
  /** `input` is there if an approver has corrected the call. */
  | { kind: "result"; callId: string; name: string; input?: Slot; output?: Slot; error?: Failure; effect?: boolean }
  /** Something that the engine tells the model. */
  | { kind: "note"; text: string }
  | { kind: "summary"; text: Slot; rounds: number }
  /** The outer loop's plan or review. */
  | { kind: "stage"; stage: Stage; text: Slot; score?: number }
  /** The outer loop begins another iteration. */
  | { kind: "revision" };

export function keepPart(values: Values, part: Part): KeptPart {
  if (part.type === "tool-call") {
    const { input, ...call } = part.call;
    return [{ ...part, call }, values.put(input)];
  }
  if (part.type !== "text" && part.type !== "reasoning") return [part];
  const { text, ...rest } = part;
  return text === undefined ? [rest] : [rest, values.put(text)];
}

export function restorePart(values: Values, [rest, payload]: KeptPart): Part {
  if (!payload) return rest as Part;
  const value: Json = values.get(payload);
  return (
    rest.type === "tool-call"
      ? { ...rest, call: { ...(rest.call as JsonObject), input: value } }
      : { ...rest, text: value }
  ) as Part;
}

export function slotsOf(entry: Entry): Slot[] {
  if (entry.kind === "reply") return entry.parts.flatMap(([, payload]) => payload ?? []);
  if (entry.kind === "result") return [entry.input ?? [], entry.output ?? []].flat();
  return entry.kind === "summary" || entry.kind === "stage" ? [entry.text] : [];
}
