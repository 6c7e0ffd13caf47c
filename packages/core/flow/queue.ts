import type { Run } from "../record/run.ts";
import type { Entry } from "../record/waits.ts";
import type { Queue } from "../schema/flow.ts";
import { MAX_PRIORITY } from "../schema/flow.ts";
import type { Windows } from "./window.ts";
import { findRoom } from "./window.ts";

/*
 * The rules of a queue. Waiters go by priority, then by tenants in turn, then by arrival. A run joins, takes a place and
 * leaves in its own commits, so the queue's items always agree with the records.
 */

export type Waiter = Pick<Run, "tenant" | "runId"> & Entry;

/** A queue as the caller has read it. */
export type QueueState = {
  taken: number[];
  /** The first waiters. With `more`, others may follow. */
  waiters: Waiter[];
  more?: boolean;
  /** How many of the tenant's runs wait, and the last number that one was given. */
  length: number;
  last: number;
  /** By rank, the number of the first waiter. */
  fronts: Record<number, number>;
  windows: Windows;
  /** The number of places, where that is not the run's to know. */
  places?: number;
  pausedUntil?: number;
  /** For a debounce: the run that is to go on, and when the first that it replaces came. */
  latest?: { runId: string; since: number };
  /** From 0 to 1, and how many numbers to pass over. Both keep writers that race from choosing alike. */
  luck: number;
  skip: number;
};

export const rankOf = (priority = 0): number => MAX_PRIORITY - priority;

/**
 * Each tenant numbers its own waiters, and the numbers of all are served in order. One that has none waiting begins just
 * behind the front, so it takes its turn among the others and does not wait for their backlog.
 */
export const nextEntry = ({ last, fronts, skip }: QueueState, rank: number): Entry => ({
  rank,
  number: Math.max(last, fronts[rank] ?? 0) + 1 + skip,
});

export function freePlaces({ taken, places: current }: QueueState, places: number): number[] {
  const [limit, used] = [current ?? places, new Set(taken)];
  const free = Array.from({ length: limit }, (_, number) => number).filter((number) => !used.has(number));
  // After a limit is lowered, places beyond it still count.
  return free.slice(0, Math.max(0, limit - taken.length));
}

/** `until` is set when only time stands in the way, and then only for the first waiter. */
export type Verdict = { goes: true; place?: number; window?: number } | { goes: false; until?: number };

/** Whether a run can go on that has `ahead` waiters before it. Those that wait each have a place of their own in view. */
export function judge(
  { places, rate }: Queue,
  state: QueueState,
  { ahead, isWaiting, tokens, now }: { ahead: number; isWaiting: boolean; tokens: number; now: number },
): Verdict {
  const open = places === undefined ? undefined : freePlaces(state, places).slice(ahead);
  if (ahead === Number.POSITIVE_INFINITY || open?.length === 0) return { goes: false };
  const room = rate && findRoom(rate, state.windows, { tokens, ahead, luck: state.luck, now });
  const until = Math.max(room?.at ?? 0, state.pausedUntil ?? 0);
  if (until > now) return { goes: false, until: ahead ? undefined : Math.ceil(until) };
  return { goes: true, place: open?.[isWaiting ? 0 : Math.floor(state.luck * open.length)], window: room?.window };
}
