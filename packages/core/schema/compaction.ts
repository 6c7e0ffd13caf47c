import { byteLength } from "../values/json.ts";
import type { Manifest } from "./manifest.ts";
import { type Message, say } from "./messages.ts";

type Settings = Manifest["messages"];

/** The first `dropped` messages of a conversation give way to one stand-in. `bytesAfter` leaves a summary's text out. */
export type Compaction = { dropped: number; reason: string; bytesBefore: number; bytesAfter: number };

/** The variable that holds the summary, or null once there will be none. The dot keeps it out of a manifest's reach. */
export const SUMMARY = "messages.summary";

export const wantsSummary = (settings: Settings): boolean =>
  settings?.context?.strategy === "summarize" || settings?.context?.strategy === "summarize-or-prune";

/** What takes the place of the dropped messages: their summary, or else a note that they existed. */
export function standIn(settings: Settings, summary: string | undefined): Message {
  const { summary: heading = "[Summary of the earlier conversation]", note = "[Earlier messages were left out]" } =
    settings?.markers ?? {};
  return say("user", summary === undefined ? note : `${heading}\n${summary}`);
}

/** Brings a conversation within `maxMessages` and `maxBytes`. The last user message and what follows it always stay. */
export function compactHistory(messages: Message[], settings: Settings): Compaction | { problem: string } | undefined {
  if (settings?.maxMessages === undefined && settings?.maxBytes === undefined) return undefined;
  const { maxMessages = Number.POSITIVE_INFINITY, maxBytes = Number.POSITIVE_INFINITY, context } = settings;
  const bytesBefore = byteLength(messages);
  const isMany = messages.length > maxMessages;
  if (!isMany && bytesBefore <= maxBytes) return undefined;

  const limit = isMany ? `messages.maxMessages (${maxMessages})` : `messages.maxBytes (${maxBytes})`;
  const refuse = (fix: string): { problem: string } => ({ problem: `The conversation is over ${limit}. ${fix}` });
  if (context?.strategy === "fail") return refuse('Send fewer messages, or set messages.context.strategy to "prune"');

  const lastUser = messages.findLastIndex(({ role }) => role === "user");
  let bytesAfter = bytesBefore + byteLength(standIn(settings, undefined)) + 1;
  let dropped = 0;
  const isOver = (share: number): boolean =>
    messages.length - dropped + 1 > maxMessages * share || bytesAfter > maxBytes * share;
  while (dropped < lastUser && isOver(context?.reduceTo ?? 1)) bytesAfter -= byteLength(messages[dropped++]) + 1;
  if (!dropped || isOver(1)) return refuse("Its last turn alone is too long: shorten it, or raise the limit");
  return { dropped, reason: isMany ? "max-messages" : "max-bytes", bytesBefore, bytesAfter };
}
