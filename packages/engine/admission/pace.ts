import { FIRST_PACE } from "../../core/flow/calls.ts";
import type { Bucket } from "../../core/flow/window.ts";
import { refund, spend } from "../../core/flow/window.ts";
import type { Outcome } from "../../core/record/inputs.ts";
import type { Place, Run, Task } from "../../core/record/run.ts";
import { kindOfQueue } from "../../core/schema/flow.ts";
import type { Engine } from "../host/engine.ts";
import type { Item, Key, Write } from "../host/ports.ts";
import { stirQueue } from "../runs/queues.ts";
import { type Pace, queueKey } from "../store/queue.ts";
import { itemAt, windowWrite } from "../store/queue-writes.ts";

/* What a model call has shown is told to the queues that it passed. No promise rests on this, so it is not in a commit. */

/** One slow call must not hold up all the others. */
const LEAST_PACE = 2;
const MOST_PACE = 64;
const LONGEST_PAUSE_MS = 30_000;
const KEPT_MS = 3_600_000;

/** More calls are let in with each success, and half as many after an error, which also makes all of them pause. */
export function paceAfter(pace: Pace | undefined, outcome: Outcome, began: number, now: number): Pace | undefined {
  const { places, pauses, pausedAt, pausedUntil } = pace ?? {
    places: FIRST_PACE,
    pauses: 0,
    pausedAt: 0,
    pausedUntil: 0,
  };
  if (outcome.type === "reply")
    return places < MOST_PACE ? { places: places + 1, pauses: 0, pausedAt, pausedUntil } : undefined;
  // Calls that were under way together have met the same trouble.
  if (outcome.type !== "failed" || !outcome.trouble || began < pausedAt) return undefined;
  const pauseMs = Math.min(Math.max(250 * 2 ** pauses, outcome.retryAfterMs ?? 0), LONGEST_PAUSE_MS);
  return { places: Math.max(LEAST_PACE, places >> 1), pauses: pauses + 1, pausedAt: now, pausedUntil: now + pauseMs };
}

const TRIES = 4;

async function update({ table }: Engine, key: Key, change: (item?: Item) => Write | undefined): Promise<void> {
  for (let tries = 0; tries < TRIES; tries++) {
    const write = change(await table.get(key));
    if (!write || (await table.write([write]))) return;
  }
}

function notePace(engine: Engine, queue: string, began: number, outcome: Outcome): Promise<void> {
  const key = queueKey(queue, "pace");
  return update(engine, key, (item) => {
    const now = engine.clock.now();
    const pace = paceAfter(item && JSON.parse(item.data), outcome, began, now);
    const dueAt = Math.ceil(now / KEPT_MS + 1) * KEPT_MS;
    return pace && { put: itemAt(key, pace, { dueAt }), ifVersion: item?.version ?? 0 };
  });
}

/** Puts what the call has used in the place of its estimate. */
async function noteTokens(engine: Engine, { queue, counted }: Place, used: number): Promise<void> {
  if (!counted || used === counted.tokens) return;
  const { window, at, tokens } = counted;
  await update(engine, queueKey(queue, `rate/${window}`), (item) => {
    const before: Bucket[] = item ? JSON.parse(item.data) : [];
    const after =
      used > tokens ? spend(before, 60_000, engine.clock.now(), 0, used - tokens) : refund(before, at, tokens - used);
    return after.length ? windowWrite(queue, window, item, after, 60_000) : undefined;
  });
  if (used < tokens) await stirQueue(engine, queue);
}

export async function noteCall(engine: Engine, run: Run, task: Task, began: number, outcome: Outcome): Promise<void> {
  const note = async (place: Place): Promise<void> => {
    if (kindOfQueue(place.queue) === "recovery") await notePace(engine, place.queue, began, outcome);
    else if (outcome.type === "reply") await noteTokens(engine, place, outcome.reply.usage.totalTokens);
  };
  await Promise.allSettled((run.places ?? []).filter((place) => place.task === task.id).map(note));
}
