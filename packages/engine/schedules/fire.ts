import { TIMER_LEAD_MS } from "../../core/reducer/timers.ts";
import type { Schedule } from "../../core/schema/schedule.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { isoOf, msOf } from "../../core/values/time.ts";
import { admit } from "../admission/rate-limit.ts";
import type { NextTime } from "../host/cron.ts";
import { lastTime, timesOf } from "../host/cron.ts";
import type { Engine } from "../host/engine.ts";
import { randomId } from "../host/ids.ts";
import type { Item } from "../host/ports.ts";
import { startErrand } from "../runs/drivers.ts";
import { submit } from "../submit/submit.ts";
import { requireTenant } from "../tenants/tenants.ts";
import { overlapOf, submissionOf } from "./start.ts";
import type { Firing, ScheduleId, ScheduleState } from "./store.ts";
import { configured, scheduleKey, scheduleWrite, stateFor } from "./store.ts";

const DEFAULT_CATCH_UP_MS = 3_600_000;

/** A time is not missed for being found a sweep or two late, whatever `catchUp` says. */
const LATE_MS = 120_000;

/** How long after its time the sweeper takes a schedule's driver for lost. */
const GRACE_MS = 5000;

/** The sweeper goes on with the rest. */
const MAX_FIRED = 200;

/** The time that is to fire now. Runs that may not overlap would skip each other, so of several only the last fires. */
function timeToFire(
  { catchUp, overlap = "skip" }: Schedule,
  next: NextTime,
  after: number,
  now: number,
): number | undefined {
  const catchUpMs = msOf(catchUp) ?? DEFAULT_CATCH_UP_MS;
  const first = overlap === "skip" ? undefined : next(Math.max(after, now - catchUpMs - 1));
  if (first !== undefined && first <= now) return first;
  return lastTime(next, Math.max(after, now - Math.max(catchUpMs, LATE_MS) - 1), now);
}

/** A time that is near gets a driver, `armedFor`. One further off is left to the sweeper until then. */
export function planned(
  { clock, drivers }: Engine,
  state: ScheduleState,
  next: NextTime,
): { state: ScheduleState; armedFor?: number } {
  const now = clock.now();
  const time = next(state.paused ? now : state.after);
  if (time === undefined) return { state: { ...state, lookAt: undefined } };
  const leadMs = Math.min(TIMER_LEAD_MS, drivers.maxWaitMs);
  const isNear = !state.paused && time - now <= leadMs;
  return isNear
    ? { state: { ...state, lookAt: time + GRACE_MS }, armedFor: time }
    : { state: { ...state, lookAt: time - leadMs } };
}

export async function arm(engine: Engine, id: ScheduleId, notBefore: number | undefined): Promise<void> {
  if (notBefore !== undefined) await startErrand(engine, [scheduleKey(id)], { early: true, notBefore });
}

type Written = { item: Item; armedFor?: number };

/** Deals with one time, or else plans for the next. Undefined when nothing is new, or another writer was first. */
async function moveOn(engine: Engine, item: Item): Promise<Written | undefined> {
  const { table, clock, host, log } = engine;
  const stored = JSON.parse(item.data) as ScheduleState;
  const { tenant, id } = stored;
  const schedule = configured(host, stored) ?? stored.definition;
  const write = async ({ state, armedFor }: ReturnType<typeof planned>): Promise<Written | undefined> => {
    const companion = scheduleWrite(state, item.version);
    const isSame = companion.put.data === item.data && companion.put.dueAt === item.dueAt;
    return !isSame && (await table.write([companion])) ? { item: companion.put, armedFor } : undefined;
  };
  if (!schedule) return write({ state: stored });

  const [now, next] = [clock.now(), timesOf(schedule)];
  const state = stateFor(stored, schedule, stored, now);
  const past = (time: number, last: Omit<Firing, "scheduledFor">): ReturnType<typeof planned> =>
    planned(engine, { ...state, after: time, last: { scheduledFor: isoOf(time), ...last } }, next);

  const latest = state.paused ? undefined : lastTime(next, state.after, now);
  if (latest === undefined) return write(planned(engine, state, next));
  const time = timeToFire(schedule, next, state.after, now);
  if (time === undefined) {
    log("warn", "A schedule has missed a time by more than its catchUp.", { tenant, schedule: id });
    const reason = (state.last?.outcome === "failed" && state.last.reason) || "It was too late for catchUp.";
    return write(past(latest, { outcome: "missed", reason }));
  }
  const reason = await overlapOf(engine, state, schedule);
  if (reason) return write(past(time, { outcome: "skipped", reason }));

  const runId = `run_${randomId()}`;
  const { state: fired, armedFor } = past(time, { outcome: "started", runId });
  const companion = scheduleWrite(fired, item.version);
  try {
    await requireTenant(table, tenant);
    await admit(engine, tenant, "submissions");
    const submission = submissionOf(host, state, schedule, time);
    await submit(engine, { ...submission, request: { ...submission.request, runId }, companions: [companion] });
    return { item: companion.put, armedFor };
  } catch (error) {
    if (!(error instanceof StepwellError) || error.retryable) throw error;
    if (error.code === "STORE_SUPERSEDED") return undefined;
    // The host may be mended while the time can still be caught up.
    log("error", "A schedule cannot start its run.", { tenant, schedule: id, error: error.message });
    const last: Firing = { scheduledFor: isoOf(time), outcome: "failed", reason: error.message.slice(0, 2000) };
    const lookAt = Math.ceil(now + Math.min(Math.max(2000, (now - time) / 10), 60_000));
    return write({ state: { ...state, last, lookAt } });
  }
}

/** Fires what is due, and sees that someone comes for the next time. */
export async function attendSchedule(engine: Engine, item: Item): Promise<void> {
  let written = await moveOn(engine, item);
  for (let fired = 1; written?.armedFor !== undefined && written.armedFor <= engine.clock.now(); fired++) {
    if (fired >= MAX_FIRED || engine.halted.signal.aborted) return;
    written = await moveOn(engine, written.item);
  }
  await arm(engine, JSON.parse(item.data) as ScheduleState, written?.armedFor);
}
