import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { callsOf, type Message, say, textOf } from "../../core/schema/messages.ts";
import { type FitInput, fit as fitRequest } from "./fit.ts";
import { clip, sizeOf } from "./size.ts";
import { limitVariable } from "./variables.ts";

const opening = [say("system", "Be brief."), say("user", "Check the orders.")];
const round = (at: number, bytes = 1000): Message[] => [
  { role: "assistant", content: [{ type: "tool-call", call: { id: `c${at}`, name: "lookup", input: { at } } }] },
  {
    role: "tool",
    content: [{ type: "tool-result", result: { callId: `c${at}`, name: "lookup", output: "x".repeat(bytes) } }],
  },
];
const rounds = (count: number) => Array.from({ length: count }, (_, at) => round(at));
const fitted = (input: Partial<FitInput>): any =>
  fitRequest({
    opening,
    rounds: rounds(6),
    policy: {},
    hasTools: true,
    squeeze: 0,
    compactions: 0,
    canSummarize: true,
    ...input,
  });
const resultsOf = (messages: Message[]) =>
  messages.flatMap(({ content }) => content.flatMap((part) => (part.type === "tool-result" ? part.result : [])));
/** For each result that is sent, W if it is whole and c if it is cut. */
const shape = (input: Partial<FitInput>) =>
  resultsOf(fitted(input).messages)
    .map(({ output }) => (String(output).includes("cut from") ? "c" : "W"))
    .join("");

describe("pruning", () => {
  test.each([{}, { maxInputTokens: 100_000 }])("what fits is sent untouched (%j)", (limits) => {
    expect(fitted(limits)).toEqual({ kind: "send", messages: [...opening, ...rounds(6).flat()] });
  });

  test.each([
    ["input-bytes", { policy: { trigger: { inputBytes: 6000 } } }],
    ["input-tokens", { policy: { trigger: { inputTokens: 1500 } } }],
    ["tool-rounds", { policy: { trigger: { toolRounds: 5 } } }],
    ["context-ratio", { maxInputTokens: 1875 }],
    ["context-ratio", { maxInputBytes: 60_000, policy: { trigger: { contextRatio: 0.1 } } }],
  ])("%s cuts all but the last two results", (reason, input) => {
    expect(shape(input)).toBe("ccccWW");
    const { reduced, messages } = fitted(input);
    expect(reduced).toEqual({
      strategy: "prune",
      reason,
      bytesBefore: sizeOf(fitted({}).messages),
      bytesAfter: sizeOf(messages),
    });
  });

  test("retain and reduceTo say how much stays whole", () => {
    const trigger = { inputBytes: 6000 };
    expect(shape({ policy: { trigger, retain: { recentToolRounds: 3 } } })).toBe("cccWWW");
    expect(shape({ policy: { trigger, retain: { recentToolRounds: 0 } } })).toBe("cccccW");
    expect(shape({ policy: { trigger, reduceTo: 0.8 } })).toBe("ccWWWW");
  });

  test("between two reductions a request only grows at its end", () => {
    const [before, after] = [6, 7].map((count) =>
      fitted({ rounds: rounds(count), policy: { trigger: { inputBytes: 6000 } } }),
    );
    expect(after.messages).toEqual([...before.messages, ...round(6)]);
  });

  test("dropped rounds leave a note of their calls", () => {
    const { messages } = fitted({ rounds: rounds(40), maxInputBytes: 5000 });
    expect(textOf(messages[2].content)).toContain(`lookup x${40 - resultsOf(messages).length}`);
  });

  test.each([
    [{ policy: { maxToolResultBytes: 300 } }, 300],
    [{ maxInputBytes: 2000 }, 800],
    [{ maxInputBytes: 2000, policy: { toolResultShare: 0.1 } }, 200],
  ])("one oversized result is cut to its limit (%j)", (input, bytes) => {
    expect(resultsOf(fitted({ rounds: [round(0)], ...input }).messages)[0]!.output).toHaveLength(bytes);
  });

  test("a history over openingShare loses its oldest turns", () => {
    const turn = (at: number) => [say("user", `${at}`.repeat(200)), say("assistant", "ok")];
    const long = [opening[0]!, ...turn(1), ...turn(2), opening[1]!];
    const sent = (input: Partial<FitInput>) =>
      fitted({ opening: long, rounds: [], maxInputBytes: 800, ...input }).messages;
    expect(sent({ hasTools: false })).toEqual(long);
    expect(sent({})).toEqual([opening[0], ...turn(2), opening[1]]);
    expect(sent({ policy: { openingShare: 0.01 } })).toEqual(opening);
  });

  test("whatever is sent is within the limit, ends with the newest round, and pairs each call with a result", () => {
    const sizes = fc.array(fc.nat(6000), { minLength: 1, maxLength: 30 });
    const property = fc.property(
      sizes,
      fc.integer({ min: 800, max: 30_000 }),
      fc.nat(5),
      (sizes, maxInputBytes, retain) => {
        const policy = { retain: { recentToolRounds: retain } };
        const { messages } = fitted({ rounds: sizes.map((bytes, at) => round(at, bytes)), maxInputBytes, policy });
        const ids = messages.flatMap(({ content }: Message) => callsOf(content).map(({ id }) => id));
        expect(resultsOf(messages).map(({ callId }) => callId)).toEqual(ids);
        expect(ids.at(-1)).toBe(`c${sizes.length - 1}`);
        expect(sizeOf(messages)).toBeLessThanOrEqual(maxInputBytes);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 200 });
  });
});

describe("failing", () => {
  test("a prompt or an image over maxInputBytes is refused, never cut", () => {
    const image: Message = { role: "user", content: [{ type: "image", data: "A".repeat(20_000) }] };
    for (const message of [say("user", "x".repeat(20_000)), image])
      expect(fitted({ opening: [message], rounds: [], maxInputBytes: 10_000 }).error.code).toBe("INPUT_TOO_LARGE");
  });

  test("the strategy fail reduces nothing", () => {
    expect(fitted({ policy: { strategy: "fail", trigger: { toolRounds: 5 } } }).error.code).toBe(
      "CONTEXT_LIMIT_EXCEEDED",
    );
    expect(shape({ policy: { strategy: "fail", trigger: { toolRounds: 6 } } })).toBe("WWWWWW");
  });

  test("each overflow halves the request", () => {
    const [whole, ...squeezed] = [0, 1, 2, 3].map((squeeze) => sizeOf(fitted({ squeeze }).messages));
    for (const [at, size] of squeezed.entries()) expect(size).toBeLessThanOrEqual(whole! / 2 ** (at + 1));
  });

  test("a request that cannot shrink is not sent again", () => {
    expect(fitted({ rounds: [], squeeze: 1 }).error.code).toBe("MODEL_CONTEXT_OVERFLOW");
  });
});

describe("summarizing", () => {
  const policy = { strategy: "summarize", trigger: { toolRounds: 3 } } as const;

  test("older rounds go to the summarizer as text, under its prompts", () => {
    const summarizer = { systemPrompt: "You are terse.", prompt: "Sum up." };
    const result = fitted({ policy: { ...policy, summarizer } });
    expect(result).toMatchObject({ kind: "summarize", rounds: 4, reduced: { strategy: "summarize" } });
    expect(result.messages[0]).toEqual(say("system", "You are terse."));
    expect(textOf(result.messages[1].content)).toMatch(/Check the orders(?!.*"at":4).*"at":3.*Sum up\.$/s);
  });

  test("a summary stands for its rounds, and goes into the next summary", () => {
    const summary = { text: "Four were fine.", rounds: 4 };
    const note = say("user", expect.stringContaining(summary.text));
    expect(fitted({ policy, summary }).messages).toEqual([...opening, note, ...round(4), ...round(5)]);
    const next = fitted({ policy, summary, rounds: rounds(8) });
    expect([next.rounds, textOf(next.messages[1].content)]).toEqual([6, expect.stringContaining(summary.text)]);
  });

  test.each([
    ["CONTEXT_SUMMARY_FAILED", { canSummarize: false }],
    ["COMPACTION_LIMIT_REACHED", { compactions: 2 }],
  ])("%s ends summarize, and turns summarize-or-prune to pruning", (code, state) => {
    expect(fitted({ ...state, policy: { ...policy, maxCompactions: 2 } }).error.code).toBe(code);
    expect(shape({ ...state, policy: { ...policy, maxCompactions: 2, strategy: "summarize-or-prune" } })).toMatch(
      /^c+WW$/,
    );
  });
});

test("a cut text is within its limit and splits no character", () => {
  const property = fc.property(fc.string({ unit: "grapheme", size: "medium" }), fc.nat(120), (text, maxBytes) => {
    const cut = clip(text, maxBytes);
    return Buffer.byteLength(cut) <= maxBytes && (text.includes("\ufffd") || !cut.includes("\ufffd"));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a variable is cut, kept or refused by the most specific rule", () => {
  const variables = {
    doc: { maxBytes: 50 },
    "doc.title": { keep: true },
    id: { maxBytes: 50, strategy: "fail" as const },
  };
  const length = (path: string) => limitVariable({ variables }, path, "x".repeat(99)).length;
  expect(["doc", "Doc.body", "doc.title", "docs"].map(length)).toEqual([50, 50, 99, 99]);
  expect(() => length("id")).toThrow("The variable id is 99 bytes");
});
