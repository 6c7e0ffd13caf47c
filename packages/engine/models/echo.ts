import { say, textOf } from "../../core/schema/messages.ts";
import type { ModelProvider } from "../host/model.ts";

const WORD = /\S+\s*|\s+/g;

export const wordsOf = (text: string): string[] => text.match(WORD) ?? [];

/** A list of the words of a large prompt would take many times the prompt's memory. */
function countWords(text: string): number {
  let count = 0;
  for (const words = new RegExp(WORD); words.test(text); ) count++;
  return count;
}

/** A longer text is streamed in one piece. */
const MAX_STREAMED_WORDS = 100_000;

/** The offline provider. It answers with the last user message, and counts a word as a token. */
export const echo: ModelProvider = async ({ messages, onDelta }) => {
  const text = textOf(messages.findLast(({ role }) => role === "user")?.content ?? []);
  const outputTokens = countWords(text);
  if (onDelta)
    for (const word of outputTokens > MAX_STREAMED_WORDS ? [text] : wordsOf(text))
      onDelta({ kind: "text", text: word });
  const inputTokens = messages.reduce((sum, { content }) => sum + countWords(textOf(content)), 0);
  const usage = { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens };
  return { ok: true, reply: { content: say("assistant", text).content, finishReason: "stop", usage } };
};
