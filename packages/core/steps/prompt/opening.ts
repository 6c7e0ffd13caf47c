import { isBare } from "../../schema/bind.ts";
import { type Conversation, windowOf } from "../../schema/conversation.ts";
import type { PromptStep } from "../../schema/manifest.ts";
import { type Message, say, textOf } from "../../schema/messages.ts";
import type { Lookup } from "../../values/paths.ts";
import { metered, render } from "../../values/template.ts";

/** What a prompt step first sends: its system messages, the history that it selects, then its own words. */
export function openingMessages(
  step: PromptStep,
  conversation: Conversation | undefined,
  lookup: Lookup,
  show?: Parameters<typeof render>[2],
): Message[] {
  const written = step.messages ?? [
    ...(step.systemPrompt === undefined ? [] : [say("system", step.systemPrompt)]),
    ...(step.prompt === undefined ? [] : [say("user", step.prompt)]),
  ];
  const bounded = metered(lookup);
  const own = written.map((message) => ({
    ...message,
    content: message.content.map((part) =>
      part.type === "text" ? { ...part, text: render(part.text, bounded, show) } : part,
    ),
  }));
  const { history } = step;
  const inserts = history === undefined ? isBare(step) : history === "all" || history.insert !== false;
  const isSystem = ({ role }: Message): boolean => role === "system";
  return [
    ...own.filter(isSystem),
    ...(inserts && conversation ? windowOf(conversation, history) : []),
    ...own.filter((message) => !isSystem(message)),
  ];
}

export const requestText = (opening: Message[]): string =>
  textOf(opening.findLast(({ role }) => role === "user")?.content ?? []);
