import { expect, test } from "vitest";
import { byteLength } from "../values/json.ts";
import { compactHistory, standIn } from "./compaction.ts";
import { historyPolicy } from "./context.ts";
import { say } from "./messages.ts";

const messages = Array.from({ length: 9 }, (_, at) => say(at % 2 ? "assistant" : "user", `m${at} ${"x".repeat(300)}`));

test("a conversation within its limits stays whole", () => {
  expect(compactHistory(messages, undefined)).toBeUndefined();
  expect(compactHistory(messages, { maxMessages: 9 })).toBeUndefined();
});

test("the oldest messages go, leaving room for what stands in for them", () => {
  expect(compactHistory(messages, { maxMessages: 6 })).toMatchObject({ dropped: 4, reason: "max-messages" });
  expect(compactHistory(messages, { maxMessages: 8, context: { reduceTo: 0.5 } })).toMatchObject({ dropped: 6 });
  const bytesAfter = byteLength([standIn(undefined, undefined), ...messages.slice(7)]);
  expect(compactHistory(messages, { maxBytes: 1024 })).toMatchObject({ dropped: 7, bytesAfter });
});

test("the strategy fail, or a last turn that is too long, is refused", () => {
  const refused = { problem: expect.stringContaining("is over messages.max") };
  expect(compactHistory(messages, { maxMessages: 6, context: { strategy: "fail" } })).toMatchObject(refused);
  expect(compactHistory([...messages, say("user", "x".repeat(2000))], { maxBytes: 1024 })).toMatchObject(refused);
});

test("markers word the stand-in", () => {
  const settings = { markers: { summary: "So far:", note: "(cut)" } };
  expect([standIn(settings, "Fine."), standIn(settings, undefined)]).toEqual([
    say("user", "So far:\nFine."),
    say("user", "(cut)"),
  ]);
});

test("a setting that means nothing for a conversation is refused by name", () => {
  expect(historyPolicy.safeParse({ toolResultShare: 0.5 }).error?.message).toContain(
    "does not support toolResultShare",
  );
});
