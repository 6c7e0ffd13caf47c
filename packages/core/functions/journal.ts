import type { Change } from "../record/change.ts";
import type { FunctionState, JournalEntry, StepEntry } from "../record/frames.ts";
import { pathOfKey } from "../schema/function-steps.ts";
import { addEntry } from "../values/pages.ts";
import { type Slot, sizeOf, type Values } from "../values/slots.ts";

/* A function's journal says how each of its steps ended, in order. It only grows, so a change of mind is an entry too. */

/** DynamoDB reads in units of this size, so a larger result gains little from lying in a page. */
const PACKED_BYTES = 4096;

const isPacked = (slot: Slot<unknown> | undefined): slot is Slot => !!slot && sizeOf(slot as Slot) <= PACKED_BYTES;

/** A page holds the results themselves, or a replay would read a commit for each. */
function pack(values: Values, entries: JournalEntry[]): JournalEntry[] {
  const slots = entries.flatMap((entry) => ("step" in entry ? [entry.output, entry.stop].filter(isPacked) : []));
  values.getAll(slots);
  const packed = <T>(slot?: Slot<T>): Slot<T> | undefined => (isPacked(slot) ? { is: values.get(slot as Slot) } : slot);
  return entries.map((entry) =>
    "step" in entry ? { ...entry, output: packed(entry.output), stop: packed(entry.stop) } : entry,
  );
}

export function record({ values }: Change, state: FunctionState, entry: JournalEntry): void {
  const result = "step" in entry && (entry.output ?? entry.stop);
  if (result) state.bytes += sizeOf(result);
  addEntry(values, state.journal, entry, (entries) => pack(values, entries));
}

/** The last word on a step, and where it stands in the journal. */
export type Latest = StepEntry & { index: number };

export const isSettled = ({ shelved, stop }: StepEntry): boolean => !shelved || stop !== undefined;

/** Brings the latest entries, by path, up to date with those that follow the index `from`. */
export function fold(latest: Map<string, Latest>, entries: JournalEntry[], from = 0): Map<string, Latest> {
  for (const [at, entry] of entries.entries()) {
    if ("step" in entry) {
      latest.set(pathOfKey(entry.step), { ...entry, index: from + at });
      continue;
    }
    for (const [path, earlier] of latest) {
      if ("retryFrom" in entry && earlier.index >= entry.retryFrom) delete earlier.stop;
      if ("keepBelow" in entry && (!isSettled(earlier) || earlier.frame >= entry.keepBelow)) latest.delete(path);
    }
  }
  return latest;
}
