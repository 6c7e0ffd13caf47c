import type { Schedule } from "../../core/schema/schedule.ts";
import { timesOf } from "../host/cron.ts";
import type { Engine } from "../host/engine.ts";
import type { Key } from "../host/ports.ts";
import { read } from "../store/documents.ts";
import { planned } from "./fire.ts";
import type { ScheduleId, ScheduleState } from "./store.ts";
import { configured, configuredIds, scheduleKey, scheduleWrite, stateFor } from "./store.ts";

/** Gives whether the schedule needs attention, and notes when to read it again. */
async function isDue(engine: Engine, id: ScheduleId, now: number): Promise<boolean> {
  const { table, host, scheduleLooks } = engine;
  const schedule = configured(host, id) as Schedule;
  const { value: stored, version } = await read<ScheduleState>(table, scheduleKey(id));
  const state = stateFor(id, schedule, stored, now);
  if (state !== stored) await table.write([scheduleWrite({ ...state, lookAt: now }, version)]);
  // Another process may resume it, so a paused one is still read before each of its times.
  const { lookAt = Number.POSITIVE_INFINITY } = state.paused ? planned(engine, state, timesOf(schedule)).state : state;
  scheduleLooks.set(id.id, state === stored ? lookAt : now);
  return state !== stored || (!state.paused && lookAt <= now);
}

/** The config's schedules that need attention. The process remembers when each will, so an idle sweep reads none. */
export async function dueInConfig(engine: Engine, now: number): Promise<Key[]> {
  const keys: Key[] = [];
  for (const id of configuredIds(engine.host))
    if ((engine.scheduleLooks.get(id.id) ?? now) <= now && (await isDue(engine, id, now))) keys.push(scheduleKey(id));
  return keys;
}
