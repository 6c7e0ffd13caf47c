import type { LoggedEvent } from "../../../core/record/events.ts";
import type { Run } from "../../../core/record/run.ts";
import type { Program } from "../../../core/schema/program.ts";
import { type Cursor, compareCursors, formatCursor } from "../../../core/values/cursor.ts";
import type { JsonObject } from "../../../core/values/json.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { type Slot, sizeOf } from "../../../core/values/slots.ts";
import type { Engine } from "../../host/engine.ts";
import { LogReader } from "../../store/log.ts";
import type { RunEvent } from "./shapes.ts";

export type PlacedEvent = LoggedEvent & Cursor & { at: number };

/** How large values are shown. Those above `maxBytes` give way to a URL under `origin`. */
export type Showing = { origin: string; maxBytes?: number };

export const runUrl = (origin: string, { runId }: Run): string => `${origin}/v1/runs/${encodeURIComponent(runId)}`;

/** A text's quotes do not count. */
export const isShown = (slot: Slot, maxBytes: number = LIMITS.shownValueBytes): boolean => sizeOf(slot) - 2 <= maxBytes;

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

export async function showEvent(
  engine: Engine,
  run: Run,
  program: Program,
  event: PlacedEvent,
  { origin, maxBytes }: Showing,
): Promise<RunEvent> {
  const { type, attempt, sequence, owner } = event;
  const node = owner && program.nodes[owner.step];
  const data: JsonObject = {
    ...(type.startsWith("step.") && { stepIndex: node?.index, stepType: node?.step.type }),
    ...event.data,
  };
  for (const [name, slot] of Object.entries(event.slots ?? {})) {
    if (isShown(slot, maxBytes)) data[name] = await new LogReader(engine, run).read((values) => values.get(slot));
    else data[`${name}Url`] = `${runUrl(origin, run)}/events/${formatCursor(event)}/${name}`;
  }
  return {
    id: `evt_${run.uid}_${attempt}_${sequence}`,
    runId: run.runId,
    type,
    sequence,
    attempt,
    timestamp: new Date(event.at).toISOString(),
    stepId: node?.step.id,
    stepPath: node?.path,
    frameId: owner?.frame,
    data,
  };
}

export async function eventAt(engine: Engine, run: Run, cursor: Cursor): Promise<PlacedEvent | undefined> {
  for await (const event of eventsAfter(engine, run, { ...cursor, sequence: Math.max(0, cursor.sequence - 1) })) {
    return compareCursors(event, cursor) === 0 ? event : undefined;
  }
  return undefined;
}
