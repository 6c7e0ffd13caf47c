import fc from "fast-check";
import { expect, test } from "vitest";
import { compareCursors, formatCursor, parseCursor } from "./cursor.ts";

fc.configureGlobal({ seed: 1, numRuns: 100 });

const part = fc.oneof(fc.nat(11), fc.nat(999_999_999));
const cursor = fc.record({ attempt: part, sequence: part }, { noNullPrototype: true });

test("a cursor comes back from its text", () => {
  fc.assert(fc.property(cursor, (one) => void expect(parseCursor(formatCursor(one))).toEqual(one)));
});

test("cursors are ordered by attempt and then by sequence, as numbers", () => {
  const rank = ({ attempt, sequence }: { attempt: number; sequence: number }) =>
    BigInt(attempt) * 10n ** 9n + BigInt(sequence);
  fc.assert(
    fc.property(cursor, cursor, (a, b) => Math.sign(compareCursors(a, b)) === Math.sign(Number(rank(a) - rank(b)))),
  );
});

test.each(["", "1", "1:", ":1", "1:2:3", "-1:2", "1:2.5", "1e3:1", " 1:2", "1:2\n", "1:1234567890", "١:٢"])(
  "%j is no cursor",
  (text) => {
    expect(parseCursor(text)).toBeUndefined();
  },
);
