import { type Entry, restorePart, slotsOf } from "../../core/record/transcript.ts";
import { type Bindings, Variables } from "../../core/record/variables.ts";
import type { PromptStep } from "../../core/schema/manifest.ts";
import { callsOf, type Message, say, type ToolCall, type ToolResult, textOf } from "../../core/schema/messages.ts";
import type { Node, Plan } from "../../core/schema/program.ts";
import { openingMessages } from "../../core/steps/prompt/opening.ts";
import type { JsonObject } from "../../core/values/json.ts";
import { asText, canonical } from "../../core/values/json.ts";
import type { Values } from "../../core/values/slots.ts";
import { limitVariable } from "../context/variables.ts";

/** A call that may have changed something. `earlier` says that a past iteration of the outer loop made it. */
export type MadeEffect = { call: ToolCall; result: ToolResult; earlier: boolean };

/** A prompt step's transcript, loaded. A round is an assistant turn with its tool results, or a note. */
export interface Transcript {
  opening: Message[];
  rounds: Message[][];
  summary?: { text: string; rounds: number };
  compactions: number;
  effects: MadeEffect[];
  /** The outer loop's latest plan, answer and reviews. */
  plan?: string;
  answer?: string;
  reviews: string[];
}

export const variablesOf = (values: Values, plan: Plan, node: Node, bindings: Bindings): Variables =>
  new Variables(values, plan, [{ vars: bindings }], node);

export function messageFor(values: Values, entry: Entry): Message | undefined {
  if (entry.kind === "reply")
    return { role: "assistant", content: entry.parts.map((part) => restorePart(values, part)) };
  if (entry.kind === "note") return say("user", entry.text);
  if (entry.kind !== "result") return undefined;
  const { callId, name, output, error } = entry;
  return {
    role: "tool",
    content: [{ type: "tool-result", result: { callId, name, output: output && values.get(output), error } }],
  };
}

const resultOf = ({ content: [part] }: Message): ToolResult | undefined =>
  part?.type === "tool-result" ? part.result : undefined;

const clip = (text: string): string => (text.length > 500 ? `${text.slice(0, 500)}…` : text);

export function describeEffects(effects: MadeEffect[]): string {
  const lines = effects.map(
    ({ call, result }) =>
      `- ${call.name}(${clip(canonical(call.input))}) gave ${clip(result.error?.message ?? asText(result.output))}`,
  );
  return lines.length ? `These actions have already been taken. Do not repeat them:\n${lines.join("\n")}` : "";
}

/** The model sees the call that was made, or it would report what it had asked for as done. */
function correctCall({ rounds }: Transcript, id: string, input: JsonObject): void {
  const [reply] = rounds.at(-1) ?? [];
  if (!reply) return;
  reply.content = reply.content.map((part) =>
    part.type === "tool-call" && part.call.id === id ? { ...part, call: { ...part.call, input } } : part,
  );
}

/** Results are stored as they arrive, and shown in the order of their calls. */
function addResult(transcript: Transcript, message: Message, effect: boolean | undefined): void {
  const [reply, ...results] = transcript.rounds.pop() ?? [];
  const calls = callsOf(reply?.content ?? []);
  const rank = (one: Message): number => calls.findIndex(({ id }) => id === resultOf(one)?.callId);
  transcript.rounds.push([...(reply ? [reply] : []), ...[...results, message].sort((a, b) => rank(a) - rank(b))]);
  const [call, result] = [calls[rank(message)], resultOf(message)];
  if (effect && call && result) transcript.effects.push({ call, result, earlier: false });
}

export function readTranscript(values: Values, plan: Plan, node: Node<PromptStep>, entries: Entry[]): Transcript {
  const transcript: Transcript = { opening: [], rounds: [], compactions: 0, effects: [], reviews: [] };
  // A function's step has a new opening if it is called with other texts after a resume.
  const first = entries.findLast((entry) => entry.kind === "opening")?.bindings ?? {};
  values.getAll(entries.flatMap(slotsOf));
  const variables = variablesOf(values, plan, node, first);
  const policy = node.policies.context ?? {};
  transcript.opening = openingMessages(node.step, variables.conversation(), variables.lookup, (value, path) => {
    const text = limitVariable(policy, path.join("."), asText(value));
    values.count(text.length);
    return text;
  });

  let revised = false;
  for (const entry of entries) {
    const message = messageFor(values, entry);
    if (entry.kind === "result" && entry.input)
      correctCall(transcript, entry.callId, values.get(entry.input) as JsonObject);
    if (message && entry.kind === "result") addResult(transcript, message, entry.effect);
    else if (message) transcript.rounds.push([message]);
    if (message && entry.kind === "reply") transcript.answer = textOf(message.content);
    if (entry.kind === "summary") {
      transcript.summary = { text: asText(values.get(entry.text)), rounds: entry.rounds };
      transcript.compactions += 1;
    } else if (entry.kind === "stage" && entry.stage === "plan") {
      transcript.plan = asText(values.get(entry.text));
    } else if (entry.kind === "stage") {
      transcript.reviews = [
        ...(revised ? [] : transcript.reviews),
        `${entry.stage} (score ${entry.score}): ${asText(values.get(entry.text))}`,
      ];
      revised = false;
    } else if (entry.kind === "revision") {
      revised = true;
      for (const effect of transcript.effects) effect.earlier = true;
      const note = [
        "That answer is not good enough yet. Improve it.",
        ...transcript.reviews,
        describeEffects(transcript.effects),
      ];
      transcript.rounds.push([say("user", note.filter(Boolean).join("\n\n"))]);
    }
  }
  return transcript;
}
