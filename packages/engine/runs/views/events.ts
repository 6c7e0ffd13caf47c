import type { Run } from "../../../core/record/run.ts";
import { nodeAt, type Program } from "../../../core/schema/program.ts";
import { formatCursor } from "../../../core/values/cursor.ts";
import type { JsonObject } from "../../../core/values/json.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { type Slot, sizeOf } from "../../../core/values/slots.ts";
import type { Engine } from "../../host/engine.ts";
import type { PlacedEvent } from "../../store/events.ts";
import { LogReader } from "../../store/log.ts";
import type { RunEvent } from "./shapes.ts";

/** How large values are shown. Those above `maxBytes` give way to a URL under `origin`. Only the operator sees a stack. */
export type Showing = { origin: string; maxBytes?: number; isOperator?: boolean };

export const slotsShown = ({ slots = {} }: Partial<PlacedEvent> = {}, isOperator = false): Record<string, Slot> =>
  isOperator || !slots.stack ? slots : Object.fromEntries(Object.entries(slots).filter(([name]) => name !== "stack"));

export const runUrl = (origin: string, { runId }: Run): string => `${origin}/v1/runs/${encodeURIComponent(runId)}`;

/** A text's quotes do not count. */
export const isShown = (slot: Slot, maxBytes: number = LIMITS.shownValueBytes): boolean => sizeOf(slot) - 2 <= maxBytes;

export async function showEvent(
  engine: Engine,
  run: Run,
  program: Program,
  event: PlacedEvent,
  { origin, maxBytes, isOperator }: Showing,
): Promise<RunEvent> {
  const { type, attempt, sequence, owner } = event;
  const node = owner && nodeAt(program, owner.step);
  const data: JsonObject = {
    ...(type.startsWith("step.") && { stepIndex: run.function ? undefined : node?.index, stepType: node?.step.type }),
    ...event.data,
  };
  for (const [name, slot] of Object.entries(slotsShown(event, isOperator))) {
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
