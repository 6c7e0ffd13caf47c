import { blockName, type Ended } from "../../core/forks/gather.ts";
import { endsStep } from "../../core/record/events.ts";
import { CHECKPOINTS, type Checkpoint } from "../../core/record/kept.ts";
import type { Run } from "../../core/record/run.ts";
import type { Channel } from "../../core/record/signals.ts";
import type { Bindings } from "../../core/record/variables.ts";
import { nodeAt, type Program, topOf } from "../../core/schema/program.ts";
import { type Cursor, compareCursors, START } from "../../core/values/cursor.ts";
import type { Engine } from "../host/engine.ts";
import { LogReader } from "../store/log.ts";

/** What a run's own log says that its record does not. */
export interface History {
  ended: Ended;
  /** The variables that it was given, if they were saved. */
  given?: Bindings;
  /** By the id of a step that is in no loop, where the commit ends in which the step did. */
  ends: Map<string, Cursor>;
  /** By the same ids, the channels from which the step took signals. */
  heard: Map<string, Channel[]>;
  /** The frames that began and never ended. */
  cutOff: Set<number>;
  /** Where the first commit ends, which has the run's settings. */
  begun: Cursor;
}

/** One pass over the log. It keeps nothing of the iterations that have ended, and loads no value. */
export async function readSteps(engine: Engine, run: Run, program: Program): Promise<History> {
  const history: Omit<History, "cutOff"> = { ended: new Map(), ends: new Map(), heard: new Map(), begun: run.cursor };
  const blocks = new Map<number, string>();
  for await (const { events, entries, after, last } of new LogReader(engine, run).commits(START)) {
    const checkpoints = entries.flatMap(([list, entry]) => (list === CHECKPOINTS ? (entry as Checkpoint) : []));
    const wrote = new Map(checkpoints.map((one) => [one.frame, one.wrote]));
    if (!compareCursors(after, START)) Object.assign(history, { begun: last, given: wrote.get(0) });
    for (const { type, owner, data = {}, slots } of events) {
      const node = owner && nodeAt(program, owner.step);
      if (!node) continue;
      const [{ frame }, top] = [owner, topOf(node).path];
      if (/^step\.(started|skipped|kept)$/.test(type)) blocks.set(frame, blockName(data.parentFrameId, data.iteration));
      if (/^loop\.iteration\.(completed|failed)$/.test(type)) history.ended.delete(blockName(frame, data.iteration));
      if (type === "signal.received") history.heard.set(top, hear(history.heard.get(top), data));
      const isSkipped = type === "step.skipped";
      if (!isSkipped && !endsStep({ type, data })) continue;
      const name = blocks.get(frame) ?? "";
      const end = isSkipped ? { skipped: true } : { done: { output: slots?.output }, wrote: wrote.get(frame) };
      const steps = history.ended.get(name) ?? Object.create(null);
      history.ended.set(
        name,
        Object.assign(steps, { [node.parent ? node.step.id : top]: { type: node.step.type, frame, ...end } }),
      );
      history.ends.set(top, last);
      blocks.delete(frame);
    }
  }
  return { ...history, cutOff: new Set(blocks.keys()) };
}

function hear(channels: Channel[] = [], { name = "", key = "" }: Partial<Channel>): Channel[] {
  channels.push({ name, key });
  return channels;
}
