import { rankOf } from "../../core/flow/queue.ts";
import type { Schedule } from "../../core/schema/schedule.ts";
import { scheduledVariables } from "../../core/schema/schedule.ts";
import { own } from "../../core/values/json.ts";
import { isoOf } from "../../core/values/time.ts";
import type { Engine } from "../host/engine.ts";
import type { Host } from "../host/host.ts";
import { digest } from "../host/ids.ts";
import { readQueue } from "../store/queue.ts";
import type { Submission } from "../submit/submit.ts";
import type { ScheduleId } from "./store.ts";

/** With `overlap: queue`, a time is skipped once this many runs wait. */
const MAX_QUEUED = 100;

const queueName = ({ tenant, id }: ScheduleId): string => `schedule/${digest(tenant, id)}`;

export function submissionOf(host: Host, { tenant, id }: ScheduleId, schedule: Schedule, at: number): Submission {
  const { agent, goal, budget, timeoutMs, callback, overlap } = schedule;
  const scheduledFor = isoOf(at);
  const request = {
    ...{ agent: { ref: agent }, goal, budget, timeoutMs, callback },
    variables: scheduledVariables(own(host.agents, agent), schedule, scheduledFor),
    metadata: { ...schedule.metadata, schedule: id, scheduledFor },
  };
  const queue =
    overlap === "allow" ? undefined : { name: queueName({ tenant, id }), places: 1, label: { schedule: id } };
  return { tenant, request, queue, unattended: true };
}

/** Why the schedule's earlier runs keep it from starting another, if they do. */
export async function overlapOf(
  { table }: Engine,
  id: ScheduleId,
  { overlap = "skip" }: Schedule,
): Promise<string | undefined> {
  if (overlap === "allow") return undefined;
  const { holders, waiters, length } = await readQueue(
    table,
    { name: queueName(id), places: 1 },
    { ...id, rank: rankOf() },
  );
  const earlier = (holders[0] ?? waiters[0])?.runId;
  if (overlap === "skip") return earlier && `Its earlier run ${earlier} has not ended.`;
  return length >= MAX_QUEUED ? `${MAX_QUEUED} of its runs are waiting.` : undefined;
}
