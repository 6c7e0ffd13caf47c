import type { Message, Part } from "../../core/schema/messages.ts";
import { byteLength } from "../../core/values/json.ts";

/** An estimate. When it is too low the provider says so, and the request is fitted again into half the room. */
export const BYTES_PER_TOKEN = 4;
/** What an image or a binary file costs a model has little to do with its length in base64. */
const MEDIA_BYTES = 1000 * BYTES_PER_TOKEN;
const MESSAGE_BYTES = 16;

function partSize(part: Part): number {
  switch (part.type) {
    case "text":
    case "reasoning":
      return Buffer.byteLength(part.text ?? "");
    case "json":
      return byteLength(part.value);
    case "tool-call":
      return byteLength(part.call);
    case "tool-result":
      return byteLength(part.result);
    default:
      return MEDIA_BYTES;
  }
}

export const sum = (numbers: number[]): number => numbers.reduce((total, number) => total + number, 0);

/** The bytes that a model would read. */
export const sizeOf = (messages: Message[]): number =>
  sum(messages.map(({ content }) => MESSAGE_BYTES + sum(content.map(partSize))));

/** What `sizeOf` leaves out of, or adds to, the true length of images and files. */
export const mediaBytes = (messages: Message[]): number =>
  sum(
    messages
      .flatMap(({ content }) => content)
      .map((part) =>
        part.type === "image" || part.type === "file" ? (part.data ?? part.url ?? "").length - MEDIA_BYTES : 0,
      ),
  );

/** At most `maxBytes` of a text: its start and its end, around a marker. No character is split. */
export function clip(text: string, maxBytes: number): string {
  if (Buffer.byteLength(text) <= maxBytes) return text;
  const bytes = Buffer.from(text);
  const marker = `\n[... cut from ${bytes.length} bytes ...]\n`;
  const room = maxBytes - marker.length;
  if (room < 0) return "[cut]".slice(0, maxBytes);
  const isInside = (at: number): boolean => ((bytes[at] ?? 0) & 0xc0) === 0x80;
  let head = Math.ceil(room * 0.75);
  let tail = bytes.length - (room - head);
  while (isInside(head)) head--;
  while (isInside(tail)) tail++;
  return `${bytes.toString("utf8", 0, head)}${marker}${bytes.toString("utf8", tail)}`;
}
