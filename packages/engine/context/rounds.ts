import { callsOf, type Message, type Part, say } from "../../core/schema/messages.ts";
import { asText } from "../../core/values/json.ts";
import { clip } from "./size.ts";

/** An assistant turn with its tool results, or a note. It is kept or dropped whole, so a call never loses its result. */
export type Round = Message[];

export const isToolRound = (round: Round): boolean => round.some(({ content }) => callsOf(content).length > 0);

/** The round itself when no result in it is longer than `maxBytes`. */
export function clipResults(round: Round, maxBytes: number): Round {
  if (maxBytes === Number.POSITIVE_INFINITY) return round;
  let isChanged = false;
  const clipPart = (part: Part): Part => {
    if (part.type !== "tool-result") return part;
    const { error, output } = part.result;
    const whole = error ? error.message : asText(output);
    const short = clip(whole, maxBytes);
    if (short === whole) return part;
    isChanged = true;
    const change = error ? { error: { code: error.code, message: short } } : { output: short };
    return { ...part, result: { ...part.result, ...change } };
  };
  const clipped = round.map((message) => ({ ...message, content: message.content.map(clipPart) }));
  return isChanged ? clipped : round;
}

/** Names the calls that were made, so that the model does not take their effects for undone. */
export function droppedNote(rounds: Round[]): Message[] {
  const counts = new Map<string, number>();
  for (const { content } of rounds.flat())
    for (const { name } of callsOf(content)) counts.set(name, (counts.get(name) ?? 0) + 1);
  const calls = [...counts].map(([name, count]) => `${name} x${count}`).join(", ");
  return calls ? [say("user", `[Earlier tool calls, removed to save room: ${clip(calls, 400)}]`)] : [];
}
