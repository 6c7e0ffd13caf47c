import type { LoggedEvent } from "../../core/record/events.ts";
import type { Run } from "../../core/record/run.ts";
import type { Cursor } from "../../core/values/cursor.ts";
import { compareCursors } from "../../core/values/cursor.ts";
import type { Engine } from "../host/engine.ts";
import { LogReader } from "./log.ts";
export type PlacedEvent = LoggedEvent & Cursor & { at: number };

/** The events after a cursor, in order. */
export async function* eventsAfter(engine: Engine, run: Run, after: Cursor): AsyncGenerator<PlacedEvent> {
  const log = new LogReader(engine, run);
  for await (const { events, last, at } of log.commits(await log.seek(after))) {
    for (const [index, event] of events.entries()) {
      const cursor = { attempt: last.attempt, sequence: last.sequence - events.length + index + 1 };
      if (compareCursors(cursor, after) > 0) yield { ...event, ...cursor, at };
    }
  }
}

export async function eventAt(engine: Engine, run: Run, cursor: Cursor): Promise<PlacedEvent | undefined> {
  for await (const event of eventsAfter(engine, run, { ...cursor, sequence: Math.max(0, cursor.sequence - 1) })) {
    return compareCursors(event, cursor) === 0 ? event : undefined;
  }
  return undefined;
}
