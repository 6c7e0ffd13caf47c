import type { Run } from "../../packages/core/record/run.ts";
import { START } from "../../packages/core/values/cursor.ts";
import type { Json } from "../../packages/core/values/json.ts";
import { eventsAfter, type PlacedEvent } from "../../packages/engine/store/events.ts";
import { LogReader } from "../../packages/engine/store/log.ts";
import type { World } from "./world.ts";

/** A run as it ended. `deltas` holds the text of each of its delta events. */
export type History = { run: Run; events: PlacedEvent[]; output?: Json; deltas: Map<PlacedEvent, Json> };

/** Reads every run back from the store, as a process that has seen none of them would. */
export async function readHistories(world: World): Promise<History[]> {
  const engine = world.inspector();
  const histories: History[] = [];
  for (const run of world.store.runs.values()) {
    const events: PlacedEvent[] = [];
    for await (const event of eventsAfter(engine, run, START)) events.push(event);
    const loaded = await new LogReader(engine, run).read((values) => ({
      output: run.stop?.output && values.get(run.stop.output),
      deltas: new Map(events.flatMap((event) => (event.slots?.delta ? [[event, values.get(event.slots.delta)]] : []))),
    }));
    histories.push({ run, events, ...loaded });
  }
  return histories;
}

/** The task of this run whose call in doubt the event settles, if it is such an event. */
export function resolvedTask({ runId }: Run, { type, data }: PlacedEvent): number | undefined {
  const [, task, owner] = /^call_(\d+)_\d+@(.*)$/.exec(String(data?.callId)) ?? [];
  return type === "call.resolved" && owner === runId ? Number(task) : undefined;
}

/** The event says that a model, a tool, a webhook, a function or code has done its work, which is what a step's price is for. */
export function isSettlement({ type, data }: PlacedEvent): boolean {
  // The call of an agent is free. Its own run pays for its steps.
  if (type === "model.tool.completed") return data?.taskId !== undefined && !data.toolName?.startsWith("agent_");
  // The code of a `step.run` has run, as a tool has that throws.
  if (type === "function.completed" && data?.effect) return data.errorCode !== "ATTEMPTS_EXHAUSTED";
  return /^(model|webhook\.attempt|code\.execution|function)\.completed$/.test(type) && !data?.failed;
}
