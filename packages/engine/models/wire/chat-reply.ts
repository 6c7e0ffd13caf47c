import { byteLength, type Json, parseAnswer } from "../../../core/values/json.ts";
import type { ModelReply, ModelRequest } from "../../host/model.ts";
import { reportedError } from "./failures.ts";
import { addCall, usageOf, withOpaque } from "./parts.ts";
import { replyCounter } from "./reply-size.ts";

/** Chat Completions as hosts really send it. A whole reply is read as a stream of one chunk. */
interface Chunk {
  choices?: { delta?: Piece; message?: Piece; finish_reason?: string | null }[];
  usage?: ChatUsage | null;
  x_groq?: { usage?: ChatUsage; error?: unknown };
  error?: unknown;
}

interface Piece {
  content?: string | { text?: string }[] | null;
  refusal?: string | null;
  reasoning?: string | null;
  reasoning_content?: string | null;
  reasoning_details?: Json[] | null;
  extra_content?: Json;
  tool_calls?: CallPiece[] | null;
}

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

const FINISH = new Map<unknown, ModelReply["finishReason"]>([
  ["length", "length"],
  ["max_tokens", "length"],
  ["content_filter", "content-filter"],
  ["refusal", "refusal"],
]);

export async function readChat(
  answer: unknown,
  provider: string,
  onDelta: ModelRequest["onDelta"],
): Promise<ModelReply> {
  const said = { text: "", reasoning: "", refusal: "" };
  const opaque: { textField?: string; reasoning_details?: Json[]; extra_content?: Json } = {};
  const calls: Call[] = [];
  const count = replyCounter();
  let chunks = 0;
  let finish: string | undefined;
  let usage: ChatUsage | undefined;
  const hear = (kind: keyof typeof said, text: unknown): void => {
    if (typeof text !== "string" || !text) return;
    said[kind] += text;
    onDelta?.({ kind: kind === "reasoning" ? kind : "text", text });
  };

  for await (const chunk of onDelta ? (answer as AsyncIterable<Chunk>) : [answer as Chunk]) {
    chunks += 1;
    const error = chunk.error ?? chunk.x_groq?.error;
    if (error) throw reportedError(error);
    usage = chunk.usage ?? chunk.x_groq?.usage ?? usage;
    const choice = chunk.choices?.[0];
    const piece = choice?.delta ?? choice?.message ?? {};
    if (onDelta) count(byteLength(piece));
    // A JSON body that parses is whole, with or without a finish reason.
    finish = choice?.finish_reason || (!onDelta && choice?.message ? "stop" : finish);
    hear("reasoning", piece.reasoning_content || piece.reasoning);
    hear("text", Array.isArray(piece.content) ? piece.content.map(({ text }) => text ?? "").join("") : piece.content);
    hear("refusal", piece.refusal);
    if (piece.reasoning_content) opaque.textField = "reasoning_content";
    if (piece.reasoning_details?.length)
      opaque.reasoning_details = [...(opaque.reasoning_details ?? []), ...piece.reasoning_details];
    if (piece.extra_content) opaque.extra_content = piece.extra_content;
    for (const call of piece.tool_calls ?? []) gather(calls, call, !onDelta);
  }
  // A host can close a stream early, and with no error.
  if (onDelta && !chunks) throw new Error("it sent no event; if it cannot stream, set capabilities.streaming to false");
  if (!finish || finish === "error") throw new Error("it ended with no finish reason");

  const finishReason = said.refusal ? "refusal" : (FINISH.get(finish) ?? "stop");
  const reply: ModelReply = { content: [], finishReason, ...readUsage(usage) };
  if (said.reasoning || Object.keys(opaque).length)
    reply.content.push(withOpaque({ type: "reasoning", text: said.reasoning }, provider, opaque));
  if (said.text || said.refusal) reply.content.push({ type: "text", text: said.text + said.refusal });
  for (const call of calls) addCall(reply, call, provider, call.opaque);
  return reply;
}

/** Some hosts leave out `index`, or give every call the same one. Then a new id, or a name with no id, starts a call. */
function gather(calls: Call[], piece: CallPiece, isWhole: boolean): void {
  const { index, id, type: _, function: called, ...opaque } = piece;
  const open = isWhole ? undefined : calls.findLast((call) => index === undefined || call.index === index);
  const startsAnother = id && open?.id ? id !== open.id : Boolean(called?.name && open?.name && isClosed(open));
  const call: Call = open && !startsAnother ? open : { index, arguments: "", opaque: {} };
  if (call !== open) calls.push(call);
  const more = called?.arguments ?? "";
  call.id ||= id;
  call.name ||= called?.name;
  call.arguments += typeof more === "string" ? more : JSON.stringify(more);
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
