import type { Run } from "../../core/record/run.ts";
import { openTasks } from "../../core/record/tasks.ts";
import { isReadyForHolder } from "../../core/reducer/live.ts";
import { nodeAt } from "../../core/schema/program.ts";
import type { EventDraft } from "../../core/sessions/event-schema.ts";
import { claimFor, perform } from "../driver/perform.ts";
import type { Engine } from "../host/engine.ts";
import { randomId } from "../host/ids.ts";
import { send } from "../runs/apply.ts";
import { startDrivers } from "../runs/drivers.ts";
import { LogReader } from "../store/log.ts";
import type { Voice } from "./voice.ts";

const HOLDER = "live:";

/** Whoever holds the conversation now. `signing` says whose partial events follow. */
export interface Holder {
  id: string;
  voice: Voice;
  signing(signature: Pick<EventDraft, "author" | "invocationId">): void;
  showText(text: string): void;
}

/**
 * Does the run's model task over the holder's connection, as a driver would over its own.
 * Everything else in the run is left to drivers. Gives whether anything was done.
 */
export async function answer(engine: Engine, run: Run, holder: Holder): Promise<boolean> {
  const driver = HOLDER + holder.id;
  // A session has one holder, so any other has been replaced, and may be dead. Its token will settle nothing.
  const gone = run.tasks.flatMap(({ lease }) =>
    lease?.driver.startsWith(HOLDER) && lease.driver !== driver ? [lease.token] : [],
  );
  if (gone.length) return (await send(engine, run, { type: "tick", gone })) !== undefined;
  if (!openTasks(run).some((task) => isReadyForHolder(task, engine.clock.now()))) return false;
  const plan = await new LogReader(engine, run).plan();
  if (!plan.settings.live) return false;

  const by = { token: randomId(), driver, host: engine.drivers.host, roomMs: Number.MAX_SAFE_INTEGER, holder: true };
  const claimed = await claimFor(engine, run, { by });
  const task = claimed?.task;
  if (claimed && !task) await startDrivers(engine, claimed.run, claimed.woken);
  if (!claimed || !task?.owner) return false;
  holder.signing({ author: nodeAt(plan.program, task.owner.step).step.name, invocationId: run.runId });
  const settled = await perform(engine, claimed.run, task, {
    held: { respond: (request) => holder.voice.respond(request), onDelta: ({ text }) => holder.showText(text) },
  });
  if (settled) await startDrivers(engine, settled.run, settled.woken);
  return true;
}
