import { z } from "zod";
import type { Run } from "../../core/record/run.ts";
import { issue } from "../../core/schema/check.ts";
import type { Schedule } from "../../core/schema/schedule.ts";
import { scheduleSchema } from "../../core/schema/schedule.ts";
import { invalid, StepwellError } from "../../core/values/errors.ts";
import { byteLength } from "../../core/values/json.ts";
import { isoOf } from "../../core/values/time.ts";
import { timesOf, timingIssues } from "../host/cron.ts";
import type { Engine } from "../host/engine.ts";
import { time } from "../host/shapes.ts";
import { findEarlier } from "../runs/create.ts";
import { requireRun } from "../runs/records.ts";
import { CONFLICT, read, untilWritten, writeUntilTaken } from "../store/documents.ts";
import { prepare } from "../submit/prepare.ts";
import { submit } from "../submit/submit.ts";
import { DEFAULT_TENANT } from "../tenants/tenants.ts";
import { arm, planned } from "./fire.ts";
import { overlapOf, submissionOf } from "./start.ts";
import type { ScheduleId, ScheduleState } from "./store.ts";
import {
  configured,
  configuredIds,
  firing,
  scheduleKey,
  schedulesPartition,
  scheduleWrite,
  stateFor,
} from "./store.ts";

export const scheduleView = scheduleSchema.extend({
  id: z.string(),
  source: z.enum(["config", "api"]),
  paused: z.boolean(),
  next: z.array(time).describe("Its next five times"),
  last: firing.optional().describe("What became of its last time"),
});

export type ScheduleView = z.infer<typeof scheduleView>;

const MAX_BYTES = 256 * 1024;

const notFound = ({ id }: ScheduleId): StepwellError =>
  new StepwellError("not_found", "SCHEDULE_NOT_FOUND", `There is no schedule ${id}. GET /v1/schedules lists them.`);

function refuseIfConfigured({ host }: Engine, id: ScheduleId): void {
  if (!configured(host, id)) return;
  const message = `The schedule ${id.id} is in the config. Change it there, or pause it.`;
  throw new StepwellError("conflict", "SCHEDULE_IN_CONFIG", message);
}

function show(
  { host, clock }: Engine,
  id: ScheduleId,
  state?: ScheduleState,
  from = clock.now(),
): ScheduleView | undefined {
  const inConfig = configured(host, id);
  const schedule = inConfig ?? state?.definition;
  if (!schedule) return undefined;
  const [after, next] = [timesOf(schedule), [] as string[]];
  for (let time = after(from); time !== undefined && next.length < 5; time = after(time)) next.push(isoOf(time));
  // What the host has written can hold secrets, which are not another tenant's to see.
  const { variables, goal, callback, ...plain } = schedule;
  return {
    ...{ id: id.id, timeZone: "UTC", overlap: "skip" },
    ...(inConfig && id.tenant !== DEFAULT_TENANT ? plain : schedule),
    ...{ source: inConfig ? "config" : "api", paused: state?.paused ?? false, next, last: state?.last },
  };
}

export async function getSchedule(engine: Engine, id: ScheduleId, from?: number): Promise<ScheduleView> {
  const view = show(engine, id, (await read<ScheduleState>(engine.table, scheduleKey(id))).value, from);
  if (!view) throw notFound(id);
  return view;
}

/** In the order of their ids. Those of the config are there before they have been stored. */
export async function listSchedules(
  engine: Engine,
  tenant: string,
  { after = "", limit, from }: { after?: string; limit: number; from?: number },
): Promise<{ schedules: ScheduleView[]; next?: string }> {
  const items = await engine.table.query({ pk: schedulesPartition(tenant), from: `${after} `, limit: limit + 1 });
  const stored = new Map(items.map(({ sk, data }) => [sk, JSON.parse(data) as ScheduleState]));
  const inConfig = configuredIds(engine.host).flatMap((one) => (one.tenant === tenant && one.id > after ? one.id : []));
  const ids = [...new Set([...stored.keys(), ...inConfig])].sort();
  return {
    schedules: ids.slice(0, limit).flatMap((id) => show(engine, { tenant, id }, stored.get(id), from) ?? []),
    next: ids.length > limit ? ids[limit - 1] : undefined,
  };
}

/** Changes a schedule's item, and plans its next time anew. */
async function update(
  engine: Engine,
  id: ScheduleId,
  { definition, paused }: Pick<ScheduleState, "definition" | "paused">,
): Promise<ScheduleView> {
  const { table, clock, host } = engine;
  const { state, armedFor } = await untilWritten(engine, async () => {
    const { value: stored, version } = await read<ScheduleState>(table, scheduleKey(id));
    const schedule = definition ?? configured(host, id) ?? stored?.definition;
    if (!schedule) throw notFound(id);
    const known = stateFor(id, schedule, stored, clock.now());
    const changed = { ...known, definition: definition ?? known.definition, paused: paused ?? known.paused };
    // The times that pass during a pause are not caught up.
    if (known.paused && !changed.paused) changed.after = Math.max(known.after, clock.now());
    const next = planned(engine, changed, timesOf(schedule));
    return (await table.write([scheduleWrite(next.state, version)])) ? next : CONFLICT;
  });
  await arm(engine, id, armedFor);
  return show(engine, id, state) as ScheduleView;
}

export async function putSchedule(
  engine: Engine,
  id: ScheduleId,
  definition: Schedule,
  paused?: boolean,
): Promise<ScheduleView> {
  refuseIfConfigured(engine, id);
  const issues = [
    ...timingIssues(definition, []),
    ...issue([], byteLength(definition) > MAX_BYTES && "A schedule is at most 256 KB. Give its runs less"),
  ];
  if (issues.length) throw invalid("REQUEST_INVALID", issues);
  await prepare(engine.host, submissionOf(engine.host, id, definition, engine.clock.now()).request);
  return update(engine, id, { definition, paused });
}

export const pauseSchedule = (engine: Engine, id: ScheduleId, paused: boolean): Promise<ScheduleView> =>
  update(engine, id, { paused });

/** Its runs go on. */
export async function deleteSchedule(engine: Engine, id: ScheduleId): Promise<void> {
  refuseIfConfigured(engine, id);
  await getSchedule(engine, id);
  await writeUntilTaken(engine, [{ delete: scheduleKey(id) }]);
}

/** Starts a run beside the schedule's times, paused or not. Its rule for overlaps holds. */
export async function runSchedule(
  engine: Engine,
  id: ScheduleId,
  idempotencyKey?: string,
  origin?: string,
): Promise<Run> {
  const { table, host, clock } = engine;
  const schedule = configured(host, id) ?? (await read<ScheduleState>(table, scheduleKey(id))).value?.definition;
  if (!schedule) throw notFound(id);
  const keys = idempotencyKey ? [`schedule\0${id.id}\0${idempotencyKey}`] : [];
  const overlap = await overlapOf(engine, id, schedule);
  if (overlap && !(await findEarlier(engine, id.tenant, keys)))
    throw new StepwellError("conflict", "SCHEDULE_BUSY", `${overlap} Wait for that, or cancel it.`);
  const submission = { ...submissionOf(host, id, schedule, clock.now()), keys, origin, unattended: false };
  const submitted = await submit(engine, submission);
  return "run" in submitted ? submitted.run : requireRun(table, { tenant: id.tenant, runId: submitted.earlier.runId });
}
