import { z } from "zod";
import type { Schedule } from "../../core/schema/schedule.ts";
import { own } from "../../core/values/json.ts";
import type { Host } from "../host/host.ts";
import type { Item, Key } from "../host/ports.ts";
import { maybe, time } from "../host/shapes.ts";
import { DEFAULT_TENANT } from "../tenants/tenants.ts";

/*
 * A schedule is one item, which says up to when its times have been dealt with. The item moves on in the transaction that
 * creates the run, so each time fires once.
 */

export const firing = z.object({
  scheduledFor: time,
  outcome: z.enum(["started", "skipped", "missed", "failed"]),
  runId: maybe,
  reason: maybe,
});

export type Firing = z.infer<typeof firing>;

export type ScheduleId = { tenant: string; id: string };

export type ScheduleState = ScheduleId & {
  /** One from the config has none. */
  definition?: Schedule;
  /** The cron line and zone that `after` was counted by. */
  timing: string;
  after: number;
  paused?: boolean;
  /** When the sweeper must look. */
  lookAt?: number;
  last?: Firing;
};

export const schedulesPartition = (tenant: string): string => `schedules#${tenant}`;
export const scheduleKey = ({ tenant, id }: ScheduleId): Key => ({ pk: schedulesPartition(tenant), sk: id });

export function configured({ config }: Host, { tenant, id }: ScheduleId): Schedule | undefined {
  const { tenant: owner = DEFAULT_TENANT, ...schedule } = own(config.schedules, id) ?? { tenant: "" };
  return owner === tenant ? (schedule as Schedule) : undefined;
}

export const configuredIds = ({ config }: Host): ScheduleId[] =>
  Object.entries(config.schedules ?? {}).map(([id, { tenant = DEFAULT_TENANT }]) => ({ tenant, id }));

export const timingOf = ({ cron, timeZone = "UTC" }: Schedule): string => `${cron} ${timeZone}`;

/** A schedule that is new, or whose times have changed, counts from now. */
export function stateFor(
  id: ScheduleId,
  schedule: Schedule,
  stored: ScheduleState | undefined,
  now: number,
): ScheduleState {
  const timing = timingOf(schedule);
  return stored?.timing === timing ? stored : { ...stored, ...id, timing, after: Math.max(now, stored?.after ?? 0) };
}

/**
 * The version is random, since a schedule can be deleted and made again. One from the config stays out of the due index,
 * where a process with another config would find it and not know what to do.
 */
export function scheduleWrite(state: ScheduleState, ifVersion: number): { put: Item; ifVersion: number } {
  const dueAt = state.definition && !state.paused ? state.lookAt : undefined;
  const version = Math.ceil(Math.random() * 2 ** 40);
  return { put: { ...scheduleKey(state), data: JSON.stringify(state), version, dueAt }, ifVersion };
}
