import type { Message, Part, ToolResult } from "../../../core/schema/messages.ts";
import { checkShape } from "../../../core/schema/parse.ts";
import { messageOf } from "../../../core/values/errors.ts";
import { asText, isObject, type JsonObject, own } from "../../../core/values/json.ts";
import type { Usage } from "../../../core/values/usage.ts";
import { parseJson } from "../../../core/values/whole.ts";
import type { ModelReply } from "../../host/model.ts";
import { newCallId } from "./attempt.ts";

export type Media = Extract<Part, { type: "image" | "file" }>;

export const mediaUrl = ({ type, url, data, mediaType }: Media): string =>
  url ?? `data:${mediaType ?? (type === "image" ? "image/png" : "application/pdf")};base64,${data}`;

export const fileName = (part: Extract<Part, { type: "file" }>): string =>
  part.name ?? `file.${part.mediaType?.split("/")[1] ?? "pdf"}`;

/** Hosts take few kinds of file, but every one of them takes text. */
export function readable(part: Part): string | undefined {
  if (part.type === "text") return part.text;
  if (part.type === "json") return JSON.stringify(part.value);
  if (part.type !== "file" || !part.data || !/^text\/|^application\/json/.test(part.mediaType ?? "")) return undefined;
  return `File ${fileName(part)}:\n${Buffer.from(part.data, "base64").toString()}`;
}

export const resultText = ({ output, error }: ToolResult): string =>
  error ? JSON.stringify({ error: { code: error.code, message: error.message } }) : asText(output ?? "null");

/** The fields that `provider` itself attached to a part. Another provider's are never read. */
export function opaqueOf(part: Part, provider: string): JsonObject {
  const fields = own(part.providerOptions, provider);
  return isObject(fields) ? fields : {};
}

export function withOpaque(part: Part, provider: string, fields: object): Part {
  const kept = Object.entries(fields).filter(([, value]) => value !== undefined && value !== null);
  return kept.length ? { ...part, providerOptions: { [provider]: Object.fromEntries(kept) } } : part;
}

/** Adds a call to a reply under an id that no other call in it has, and notes arguments that are not an object. */
export function addCall(
  reply: ModelReply,
  call: { id?: string; name?: string; arguments?: unknown },
  provider: string,
  opaque: object,
): void {
  const isTaken = reply.content.some((part) => part.type === "tool-call" && part.call.id === call.id);
  const id = call.id && !isTaken ? call.id : newCallId();
  const parsed = parseArguments(call.arguments);
  if (typeof parsed === "string") reply.malformed = { ...reply.malformed, [id]: parsed };
  const input = typeof parsed === "string" ? {} : parsed;
  reply.content.push(
    withOpaque({ type: "tool-call", call: { id, name: call.name || "unnamed", input } }, provider, opaque),
  );
}

function parseArguments(written: unknown): JsonObject | string {
  try {
    const value: unknown = typeof written === "string" ? parseJson(written.trim() || "{}") : (written ?? {});
    if (!isObject(value)) return "The arguments must be a JSON object";
    return checkShape(value)?.message ?? value;
  } catch (error) {
    // The parser's message can quote the arguments, which may hold a value that a policy masks.
    return `The arguments are not valid JSON${/ at position \d+/.exec(messageOf(error))?.[0] ?? ""}`;
  }
}

type Counts = Record<"input" | "output" | "total" | "reasoning" | "cached" | "cacheWrite", unknown>;

export function usageOf(counts: Counts): { usage?: Usage } {
  const tokens = (key: keyof Counts): number => Math.max(0, Math.round(Number(counts[key])) || 0);
  const inputTokens = tokens("input");
  // xAI leaves reasoning out of the output count, and has it in the total.
  const outputTokens = Math.max(tokens("output"), tokens("total") - inputTokens);
  if (inputTokens + outputTokens === 0) return {};
  const usage: Usage = { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens };
  if (tokens("reasoning")) usage.reasoningTokens = tokens("reasoning");
  if (tokens("cached")) usage.cachedInputTokens = tokens("cached");
  if (tokens("cacheWrite")) usage.cacheWriteTokens = tokens("cacheWrite");
  return { usage };
}

export const camelCase = (key: string): string => key.replace(/[_-](\w)/g, (_, letter: string) => letter.toUpperCase());

/** The message that holds the images of a round's results. */
export const isToolImages = ({ role, content }: Message): boolean =>
  role === "tool" && content.some(({ type }) => type === "image");
