import type { Message, Part } from "../../../core/schema/messages.ts";
import { textOf } from "../../../core/schema/messages.ts";
import { digest } from "../../host/ids.ts";
import type { Delta, ModelReply, ModelRequest } from "../../host/model.ts";
import type { Media } from "./parts.ts";
import { addCall, mediaUrl, withOpaque } from "./parts.ts";
import { finishOf } from "./reading.ts";

/* What Anthropic's and Bedrock's APIs share: one system prompt, and turns of blocks that alternate. */

export type Turn<Block> = { role: "user" | "assistant"; content: Block[] };

export const systemOf = (messages: Message[]): string =>
  messages
    .flatMap(({ role, content }) => (role === "system" ? textOf(content) : []))
    .join("\n\n")
    .trim();

/** They refuse blank text, an empty turn, and a first turn that is not the user's. */
export function turnsOf<Block>(messages: Message[], blocksOf: (part: Part) => Block[]): Turn<Block>[] {
  const turns: Turn<Block>[] = [];
  for (const message of messages) {
    for (const part of message.role === "system" ? [] : message.content) {
      const role = message.role === "assistant" && part.type !== "tool-result" ? "assistant" : "user";
      const blocks = part.type === "text" && !part.text.trim() ? [] : blocksOf(part);
      if (blocks.length && turns.at(-1)?.role !== role) turns.push({ role, content: [] });
      turns.at(-1)?.content.push(...blocks);
    }
  }
  if (turns[0]?.role !== "user") turns.unshift({ role: "user", content: blocksOf({ type: "text", text: "Begin." }) });
  return turns;
}

/** Another host's ids can hold characters that these refuse. */
export const plainId = (id: string): string => (/^[\w-]{1,64}$/.test(id) ? id : `call_${digest(id)}`);

/** Writing to the cache costs more than plain input, so the messages go there only if a later call will send them again. */
export const willGoOn = ({ tools, messages }: ModelRequest): boolean =>
  Boolean(tools?.length) || messages.some(({ role }) => role === "assistant");

/** The bytes of an image or a file, unless it is on the web. */
export function inlineData(part: Media): { mediaType: string; data: string } | undefined {
  const url = mediaUrl(part);
  const [head, mediaType = ""] = /^data:([^;,]*)[^,]*;base64,/.exec(url) ?? [];
  return head ? { mediaType, data: url.slice(head.length) } : undefined;
}

/** One block of a reply, whole or put together from a stream. */
export type ReplyBlock = {
  text?: string;
  thinking?: string;
  signature?: string;
  /** Thinking that the host has encrypted. */
  redacted?: string;
  call?: { id?: string; name?: string; arguments?: unknown };
};

export function replyOfBlocks(blocks: ReplyBlock[], stopReason: unknown, provider: string): ModelReply {
  const reply: ModelReply = { content: [], finishReason: "stop" };
  for (const { text, thinking, signature, redacted, call } of blocks.filter(Boolean)) {
    if (thinking || signature || redacted)
      reply.content.push(withOpaque({ type: "reasoning", text: thinking ?? "" }, provider, { signature, redacted }));
    if (text) reply.content.push({ type: "text", text });
    if (call) addCall(reply, call, provider, {});
  }
  return { ...reply, finishReason: finishOf(stopReason, textOf(reply.content)) };
}

/** Adds a streamed piece to its block. */
export function extend(
  block: ReplyBlock,
  piece: ReplyBlock & { json?: string },
  onDelta: (delta: Delta) => void,
): void {
  for (const key of ["text", "thinking", "signature", "redacted"] as const)
    if (piece[key]) block[key] = (block[key] ?? "") + piece[key];
  if (piece.json && block.call)
    block.call.arguments = (typeof block.call.arguments === "string" ? block.call.arguments : "") + piece.json;
  if (piece.thinking) onDelta({ kind: "reasoning", text: piece.thinking });
  if (piece.text) onDelta({ kind: "text", text: piece.text });
}
