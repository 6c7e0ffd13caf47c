import type { ContextPolicy } from "../../core/schema/context.ts";
import { type Message, say } from "../../core/schema/messages.ts";
import { type Failure, failure } from "../../core/values/errors.ts";
import { olderThan, prune, pruneOpening } from "./prune.ts";
import { type Room, roomFor } from "./room.ts";
import { clipResults, isToolRound, type Round } from "./rounds.ts";
import { mediaBytes, sizeOf } from "./size.ts";
import { readableBytes, summaryRequest } from "./summary.ts";

export interface FitInput {
  /** The rendered system messages, history and prompt. */
  opening: Message[];
  rounds: Round[];
  /** Stands for the first `rounds` rounds. */
  summary?: { text: string; rounds: number };
  policy: ContextPolicy;
  maxInputTokens?: number;
  maxInputBytes?: number;
  /** The summarizing model's own `maxInputTokens`. */
  summarizerTokens?: number;
  hasTools: boolean;
  /** How often the provider has answered "too long". Each time halves the room. */
  squeeze: number;
  /** Summaries made so far. */
  compactions: number;
  /** False once the summarizer has failed. */
  canSummarize: boolean;
}

/** For a summary that is yet to be written, `bytesAfter` leaves its text out. */
export type Reduction = { strategy: "prune" | "summarize"; reason: string; bytesBefore: number; bytesAfter: number };

export type Fit =
  | { kind: "send"; messages: Message[]; reduced?: Reduction }
  | { kind: "summarize"; messages: Message[]; rounds: number; reduced: Reduction }
  | { kind: "fail"; error: Failure };

const SHORTEN = "Shorten the prompt, cap its variables with policies.context.variables, or allow a longer input.";
const fail = (code: string, message: string): Fit => ({ kind: "fail", error: failure(code, message) });

/** Decides what the model is sent. The transcript itself always stays whole. */
export function fit(input: FitInput): Fit {
  const { summary, squeeze, maxInputBytes } = input;
  const room = roomFor(input);
  const note = summary ? [say("user", `[Summary of the work so far]\n${summary.text}`)] : [];
  const rounds = input.rounds.slice(summary?.rounds ?? 0);
  const whole = [...input.opening, ...note, ...rounds.flat()];
  if (Math.min(room.trigger, room.result, room.toolRounds) === Number.POSITIVE_INFINITY)
    return { kind: "send", messages: whole };

  const bytesBefore = sizeOf(whole);
  const result = reduce(input, room, { note, rounds, bytesBefore });
  if (result.kind !== "send") return result;
  const bytes = maxInputBytes === undefined ? 0 : sizeOf(result.messages) + mediaBytes(result.messages);
  if (bytes > (maxInputBytes ?? 0))
    return fail(
      "INPUT_TOO_LARGE",
      `The input is ${bytes} bytes, over limits.maxInputBytes (${maxInputBytes}). ${SHORTEN}`,
    );
  if (squeeze && !result.reduced && !summary)
    return fail(
      "MODEL_CONTEXT_OVERFLOW",
      `The input is too long for the model, and none of it can be pruned. ${SHORTEN}`,
    );
  return result;
}

function reduce(input: FitInput, room: Room, rest: { note: Message[]; rounds: Round[]; bytesBefore: number }): Fit {
  const { strategy = "prune", retain, maxCompactions = 25, summarizer } = input.policy;
  const { note, bytesBefore } = rest;
  const opening = strategy === "fail" ? input.opening : pruneOpening(input.opening, room.opening);
  const rounds = rest.rounds.map((round) => clipResults(round, room.result));
  const base = sizeOf([...opening, ...note]);
  const isMany = rounds.filter(isToolRound).length > room.toolRounds;
  const isLong = base + sizeOf(rounds.flat()) > room.trigger;
  const untriggered = opening === input.opening ? "tool-result-size" : "opening-size";
  const reason = isLong || input.squeeze ? room.reason : isMany ? "tool-rounds" : untriggered;
  const recent = retain?.recentToolRounds ?? 2;

  if ((isMany || isLong) && strategy === "fail") {
    const message = `The input has passed its limit (${reason}), and policies.context.strategy is "fail". Raise limits.maxInputBytes or the trigger, or use "prune".`;
    return fail("CONTEXT_LIMIT_EXCEEDED", message);
  }
  const count =
    (isMany || isLong) && strategy !== "prune" ? toFold(rounds, olderThan(rounds, recent), isMany, room) : 0;
  if (count && input.canSummarize && input.compactions < maxCompactions) {
    const task = opening.slice(-1);
    const maxBytes = Math.floor(Math.min(room.hard, readableBytes(input.summarizerTokens)));
    const messages = summaryRequest([...task, ...note, ...rounds.slice(0, count).flat()], summarizer, maxBytes);
    const bytesAfter = sizeOf([...opening, ...rounds.slice(count).flat()]);
    const reduced: Reduction = { strategy: "summarize", reason, bytesBefore, bytesAfter };
    return { kind: "summarize", messages, rounds: (input.summary?.rounds ?? 0) + count, reduced };
  }
  if (count && strategy === "summarize") {
    const fix = 'or set policies.context.strategy to "summarize-or-prune".';
    return input.canSummarize
      ? fail(
          "COMPACTION_LIMIT_REACHED",
          `The step has made its ${maxCompactions} summaries. Raise maxCompactions, ${fix}`,
        )
      : fail("CONTEXT_SUMMARY_FAILED", `The summarizer failed. Check its model, ${fix}`);
  }

  const messages = [...opening, ...note, ...prune(rounds, base, room, recent)];
  const bytesAfter = sizeOf(messages);
  if (bytesAfter === bytesBefore) return { kind: "send", messages };
  return { kind: "send", messages, reduced: { strategy: "prune", reason, bytesBefore, bytesAfter } };
}

/** How many of the first `older` rounds the next summary takes in. */
function toFold(rounds: Round[], older: number, isMany: boolean, room: Room): number {
  let bytes = sizeOf(rounds.flat());
  let count = 0;
  while (count < older && (isMany || bytes > room.target)) bytes -= sizeOf(rounds[count++] ?? []);
  return count;
}
