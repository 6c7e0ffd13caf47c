import type { Json } from "../values/json.ts";
import type { History } from "./manifest.ts";
import { type Message, type Part, textOf } from "./messages.ts";

const isMedia = (part: Part): boolean => part.type === "image" || part.type === "file";

/** A run's messages. After a compaction, `standIn` takes the place of those in `dropped`. */
export type Conversation = { messages: Message[]; dropped: Message[]; standIn?: Message; summary?: string };

/** The part of the conversation that a step's `history` selects. `last` does not count the stand-in. */
export function windowOf({ messages, standIn }: Conversation, history: History | undefined): Message[] {
  const isShown = standIn && !(typeof history === "object" && history.summary === false);
  return [...(isShown ? [standIn] : []), ...recent(messages, history)];
}

function recent(messages: Message[], history: History | undefined): Message[] {
  if (typeof history !== "object") return messages;
  const window = messages.slice(Math.max(0, messages.length - (history.last ?? messages.length)));
  if (!history.media || history.media === "include") return window;
  const keep = history.media === "latest" ? window.findLastIndex(({ content }) => content.some(isMedia)) : -1;
  const withoutMedia = (part: Part): Part => (isMedia(part) ? { type: "text", text: `[${part.type} omitted]` } : part);
  return window.map((message, at) =>
    at === keep ? message : { ...message, content: message.content.map(withoutMedia) },
  );
}

/** The read-only variable `messages`. */
export function conversationView(conversation: Conversation, history: History | undefined): Json {
  const { messages, dropped, summary = null } = conversation;
  let turn = dropped.filter(({ role }) => role === "user").length;
  const all = messages.map(({ role, content }) => {
    if (role === "user") turn += 1;
    return { role, content: content as Json, text: textOf(content), turn };
  });
  const window = all.slice(all.length - recent(messages, history).length);
  const earlier = windowOf({ ...conversation, messages: [] }, history).map(({ content }) => textOf(content));
  return {
    all,
    count: all.length,
    turn,
    last: all.at(-1) ?? null,
    lastUser: all.findLast(({ role }) => role === "user") ?? null,
    summary,
    summarized: dropped.length,
    text: [...earlier, ...window.map(({ role, turn, text }) => `${role} (turn ${turn}): ${text}`)].join("\n\n"),
  };
}
