import { asText, byteLength, canonical, isObject, type Json, parseAnswer } from "../../../core/values/json.ts";
import type { ModelReply, ModelRequest } from "../../host/model.ts";
import { HostError, Unreadable } from "../wire/failures.ts";
import { addCall, usageOf, withOpaque } from "../wire/parts.ts";
import { finishOf } from "../wire/reading.ts";
import { replyCounter } from "../wire/reply-size.ts";

/** Chat Completions as hosts really send it. A whole reply is read as a stream of one chunk. */
interface Chunk {
  choices?: { delta?: Piece; message?: Piece; finish_reason?: string | null }[];
  usage?: ChatUsage | null;
  x_groq?: { usage?: ChatUsage; error?: unknown };
  error?: unknown;
}

interface Piece {
  content?: string | ContentItem[] | null;
  refusal?: string | null;
  reasoning?: string | null;
  reasoning_content?: string | null;
  reasoning_details?: Json[] | null;
  thinking_blocks?: Json[] | null;
  extra_content?: Json;
  tool_calls?: CallPiece[] | null;
}

type ContentItem = { type?: string; text?: string; refusal?: string; thinking?: string | { text?: string }[] };

interface CallPiece {
  index?: number;
  id?: string;
  type?: string;
  function?: { name?: string; arguments?: unknown };
}

interface ChatUsage {
  prompt_tokens?: number;
  completion_tokens?: number;
  total_tokens?: number;
  prompt_tokens_details?: { cached_tokens?: number; cache_write_tokens?: number };
  completion_tokens_details?: { reasoning_tokens?: number };
}

type Call = { index?: number; id?: string; name?: string; arguments: string; opaque: object };

type Opaque = { textField?: string; reasoning_details?: Json[]; thinking_blocks?: Json[]; extra_content?: Json };

type Hear = (kind: "text" | "reasoning" | "refusal", text: unknown) => void;

function hearContent({ content }: Piece, hear: Hear): void {
  const items = typeof content === "string" ? [{ text: content }] : (content ?? []);
  if (!Array.isArray(items)) throw new Unreadable("its content is neither text nor a list", content);
  for (const { type = "text", text, refusal, thinking } of items as ContentItem[]) {
    hear(/think|reason|thought/.test(type) ? "reasoning" : "text", text);
    hear("reasoning", Array.isArray(thinking) ? thinking.map((inner) => inner.text ?? "").join("") : thinking);
    hear("refusal", refusal);
  }
}

/** A block of reasoning is streamed as many, and then its signature. Its host takes it back only as one. */
function joinBlocks(blocks: Json[] = [], pieces: Json[], isWhole: boolean): Json[] {
  for (const piece of pieces) {
    const open = blocks.at(-1);
    const continues =
      !isWhole && isObject(open) && isObject(piece) && open.type === piece.type && open.index === piece.index;
    if (!continues || open.signature || open.data) blocks.push(piece);
    else
      for (const [key, value] of Object.entries(piece))
        open[key] = /^(text|summary|thinking)$/.test(key) ? asText(open[key]) + asText(value) : (value ?? open[key]);
  }
  return blocks;
}

export async function readChat(
  answer: unknown,
  provider: string,
  onDelta: ModelRequest["onDelta"],
): Promise<ModelReply> {
  const said = { text: "", reasoning: "", refusal: "" };
  const opaque: Opaque = {};
  const calls: Call[] = [];
  const count = replyCounter();
  let last: unknown;
  let finish: string | undefined;
  let usage: ChatUsage | undefined;
  const hear: Hear = (kind, text) => {
    if (typeof text !== "string" || !text) return;
    said[kind] += text;
    onDelta?.({ kind: kind === "reasoning" ? kind : "text", text });
  };

  for await (const chunk of onDelta ? (answer as AsyncIterable<Chunk>) : [answer as Chunk]) {
    if (!isObject(chunk as unknown)) throw new Unreadable("it is not a Chat Completions answer", JSON.stringify(chunk));
    last = chunk;
    const error = chunk.error ?? chunk.x_groq?.error;
    if (error) throw new HostError(error);
    usage = chunk.usage ?? chunk.x_groq?.usage ?? usage;
    const choice = chunk.choices?.[0];
    const piece = choice?.delta ?? choice?.message ?? {};
    if (onDelta) count(byteLength(piece));
    finish = choice?.finish_reason || finish;
    hear("reasoning", piece.reasoning_content || piece.reasoning);
    hearContent(piece, hear);
    hear("refusal", piece.refusal);
    if (piece.reasoning_content) opaque.textField = "reasoning_content";
    for (const field of ["reasoning_details", "thinking_blocks"] as const)
      if (piece[field]?.length) opaque[field] = joinBlocks(opaque[field], piece[field], !onDelta);
    if (piece.extra_content) opaque.extra_content = piece.extra_content;
    for (const call of piece.tool_calls ?? []) gather(calls, call, !onDelta);
  }
  // A host can close a stream early, and with no error. A JSON body that holds an answer is whole in any case.

  const finishReason = said.refusal ? "refusal" : finishOf(finish, said.text || last);
  if (!onDelta && finishReason === "stop" && !(last as Chunk).choices?.[0]?.message)
    throw new Unreadable("it has no message", last);
  const reply: ModelReply = { content: [], finishReason, ...readUsage(usage) };
  if (said.reasoning || Object.keys(opaque).length)
    reply.content.push(withOpaque({ type: "reasoning", text: said.reasoning }, provider, opaque));
  if (said.text || said.refusal) reply.content.push({ type: "text", text: said.text + said.refusal });
  for (const call of calls) addCall(reply, call, provider, call.opaque);
  return reply;
}

/**
 * Some hosts leave out `index`, give every call the same one, or give every piece a new id. So a call starts with a name
 * under a new id, or with a name or an id once the open call's arguments are whole.
 */
function gather(calls: Call[], piece: CallPiece, isWhole: boolean): void {
  const { index, id, type: _, function: called, ...opaque } = piece;
  const open = isWhole ? undefined : calls.findLast((call) => index === undefined || call.index === index);
  const isNamed = Boolean(called?.name && open?.name);
  const startsAnother =
    open && (id && open.id ? id !== open.id && (isNamed || isClosed(open)) : isNamed && isClosed(open));
  const call: Call = open && !startsAnother ? open : { index, arguments: "", opaque: {} };
  if (call !== open) calls.push(call);
  const more = called?.arguments ?? "";
  call.id ||= id;
  // A name comes in pieces, or again with each piece of the arguments.
  if (called?.name && called.name !== call.name) call.name = (call.arguments ? "" : (call.name ?? "")) + called.name;
  const text = typeof more === "string" ? more : JSON.stringify(more);
  // Some hosts begin with "{}", and some end with the whole arguments once more.
  const startsAgain = text.startsWith("{") && call.arguments.endsWith("}") && isClosed(call);
  if (!startsAgain) call.arguments += text;
  else if (call.arguments === "{}") call.arguments = text;
  else if (text !== "{}" && canonical(parseAnswer(text)) !== canonical(parseAnswer(call.arguments)))
    call.arguments += text;
  for (const [key, value] of Object.entries(opaque)) if (value !== null) call.opaque = { ...call.opaque, [key]: value };
}

const isClosed = (call: Call): boolean => parseAnswer(call.arguments) !== undefined;

const readUsage = (usage: ChatUsage | undefined): Pick<ModelReply, "usage"> =>
  usageOf({
    input: usage?.prompt_tokens,
    output: usage?.completion_tokens,
    total: usage?.total_tokens,
    reasoning: usage?.completion_tokens_details?.reasoning_tokens,
    cached: usage?.prompt_tokens_details?.cached_tokens,
    cacheWrite: usage?.prompt_tokens_details?.cache_write_tokens,
  });
