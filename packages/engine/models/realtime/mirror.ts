import type { ConversationItem, RealtimeClientEvent } from "openai/resources/realtime/realtime";
import { callsOf, type Message, textOf } from "../../../core/schema/messages.ts";
import { asResponse, responseOf } from "../../../core/sessions/events.ts";
import { canonical } from "../../../core/values/json.ts";
import { randomId } from "../../host/ids.ts";

/** Media in a history is left out: a provider can be given only text in place of what was once said. */
export function itemsOf({ role, content }: Message): ConversationItem[] {
  const text = textOf(content);
  const items: ConversationItem[] = [];
  if (text && role === "user") items.push({ type: "message", role, content: [{ type: "input_text", text }] });
  if (text && role === "assistant") items.push({ type: "message", role, content: [{ type: "output_text", text }] });
  for (const { id, name, input } of callsOf(content))
    items.push({ type: "function_call", call_id: id, name, arguments: canonical(input) });
  for (const part of content) {
    if (part.type !== "tool-result") continue;
    const output = canonical(asResponse(responseOf(part.result)));
    items.push({ type: "function_call_output", call_id: part.result.callId, output });
  }
  return items;
}

/** `stands` is the item of a history that this one is taken for. One that is `ahead` has yet to be in any. */
type Held = { id: string; stands: string; ahead?: boolean };

/**
 * What one connection's conversation holds. The session is the truth, and before each response the provider's copy is
 * made to match it. So a new connection gets the whole history, and an old one keeps the audio that it has heard.
 */
export class Mirror {
  readonly #send: (event: RealtimeClientEvent) => unknown;
  #held: Held[] = [];

  constructor(send: (event: RealtimeClientEvent) => unknown) {
    this.#send = send;
  }

  /** Notes an item that the provider made itself. With no message, it stands for nothing and will be deleted. */
  note(id: string, message?: Message): void {
    const [item] = message ? itemsOf(message) : [];
    this.#held.push({ id, stands: item ? canonical(item) : "", ahead: item && message?.role === "user" });
  }

  match(messages: Message[]): void {
    const spare = [...this.#held];
    const kept: Held[] = [];
    for (const item of messages.flatMap(itemsOf)) {
      const stands = canonical(item);
      const at = spare.findIndex((held) => held.stands === stands);
      const [found] = at < 0 ? [] : spare.splice(at, 1);
      kept.push({ id: found?.id ?? "", stands });
    }
    // A hook may have changed what the user said, and then the provider must not keep the words as they were spoken.
    const isRewritten = !kept.at(-1)?.id && messages.at(-1)?.role === "user";
    const ahead = spare.filter((held) => held.ahead && !isRewritten);
    // Deletions go first, since a call that comes back with masked arguments has the same call id.
    for (const { id } of spare.filter((held) => !ahead.includes(held)))
      this.#send({ type: "conversation.item.delete", item_id: id });
    for (const [at, held] of kept.entries()) {
      if (held.id) continue;
      held.id = `item_${randomId()}`;
      const item = { ...(JSON.parse(held.stands) as ConversationItem), id: held.id };
      this.#send({ type: "conversation.item.create", item, previous_item_id: kept[at - 1]?.id ?? "root" });
    }
    this.#held = [...kept, ...ahead];
  }
}
