import type { Change } from "../record/change.ts";
import { stopReasonOf } from "../record/stopping.ts";
import { fundedWork, isReplaying, leasedWork } from "../record/tasks.ts";
import { dropWait, hasSession, isAtGate, waitIn } from "../record/waits.ts";
import type { RunFlow } from "../schema/flow.ts";
import { kindOfQueue } from "../schema/flow.ts";
import type { Failure } from "../values/errors.ts";
import { failure } from "../values/errors.ts";
import type { Queues } from "./queues.ts";

/*
 * What stands between a run and its steps. Places are always taken in one order: a schedule's, a key's, the tenant's,
 * and then a provider's. The tenant's is held only by a run that has work of its own, so none waits for a holder that
 * waits for it.
 */

/** True says that the run goes on, and a failure that it gives way. */
type Passage = boolean | Failure;

/** Each run waits out its own period, and then sees whether it is still the latest. */
function debounce({ run, now }: Change, queues: Queues, given: NonNullable<RunFlow["debounce"]>): Passage {
  const { name, periodMs, maxWaitMs = Number.POSITIVE_INFINITY } = given;
  if (queues.isResting(name)) return false;
  const { latest } = queues.stateOf({ name });
  const wait = waitIn(run, name);
  if (wait && latest?.runId !== run.runId) {
    dropWait(run, wait);
    const later = latest ? `The later run ${latest.runId}` : "A later run";
    return failure("FLOW_DEBOUNCED", `${later} has the same debounce key, and took this one's place.`, {
      ...(latest && { runId: latest.runId }),
    });
  }
  const since = latest?.since ?? now;
  const deadline = wait?.deadline ?? Math.min(now + periodMs, since + maxWaitMs);
  if (deadline <= now) {
    if (wait) dropWait(run, wait);
    queues.moveIn(name).latest = null;
    return true;
  }
  if (!wait) {
    run.waits.push({ kind: "queue", queue: name, deadline });
    queues.moveIn(name).latest = { runId: run.runId, since };
  }
  return false;
}

function takeKey({ run, plan }: Change, queues: Queues): Passage {
  const { concurrency: queue, priority } = plan.settings.flow ?? {};
  if (!queue) return true;
  // A run that has begun only waits, whatever a new one would do, and so does a fork of one.
  const whenFull = run.gate && !run.fork && queue.whenFull;
  const asking = queue.whenFull ? { evicts: whenFull === "cancel" || undefined } : { priority };
  if (queues.take(queue, asking)) return true;
  if (whenFull !== "skip") return false;
  return failure(
    "FLOW_SKIPPED",
    `The agent is at its limit of ${queue.places} at once, and flow.concurrency skips more.`,
  );
}

/** Comes before the run's steps. Gives why the run gives way to another, if it does. */
export function passGates(change: Change, queues: Queues): Failure | undefined {
  const { run, plan } = change;
  const { queue: schedule, flow = {} } = plan.settings;
  if (run.stop) return undefined;
  if (run.gate === "debounce") {
    const passage = flow.debounce ? debounce(change, queues, flow.debounce) : true;
    if (passage !== true) return passage || undefined;
    run.gate = "places";
  }
  if (schedule && !queues.take(schedule)) return undefined;
  const mayBeWithout = flow.concurrency?.releaseWhileWaiting && !run.gate && !waitIn(run, flow.concurrency.name);
  const passage = mayBeWithout || takeKey(change, queues);
  if (passage !== true) return passage || undefined;
  // The throttle comes last, since runs that had passed it could all be let in at once.
  if (run.gate && (!flow.throttle || queues.enter(flow.throttle, { priority: flow.priority }))) delete run.gate;
  return undefined;
}

function leaveAll(change: Change, queues: Queues): void {
  const { run } = change;
  const isOwn = ({ queue }: { queue: string }): boolean => kindOfQueue(queue) !== "session";
  for (const wait of run.waits.filter((one) => one.kind === "queue").filter(isOwn)) {
    const isLatest = !wait.entry && queues.stateOf({ name: wait.queue }).latest?.runId === run.runId;
    if (isLatest) queues.moveIn(wait.queue).latest = null;
    queues.giveUp(wait);
  }
  if (stopReasonOf(change)) for (const place of run.places?.filter(isOwn) ?? []) queues.leave(place);
}

/** Comes after the steps, when it is known whether the run has work. */
export function movePlaces(change: Change, queues: Queues): void {
  const { run, plan } = change;
  const { flow: { concurrency, priority } = {}, terms } = plan.settings;
  if (run.stop) leaveAll(change, queues);
  if (run.stop || run.gate) return;
  if (concurrency?.releaseWhileWaiting) {
    // A sub-run that waits goes on by itself, so its parent keeps the place for it.
    if (stopReasonOf(change) && !run.children.some(({ owner }) => owner)) queues.quit(concurrency.name);
    else takeKey(change, queues);
  }
  if (!terms?.limitsRuns || plan.settings.live) return;
  const tenant = { name: `tenant/${run.tenant}`, places: 1 };
  const mayWork = !isAtGate(run) && (!run.turn || run.parent !== undefined || hasSession(run));
  if (leasedWork(run).length || (mayWork && (fundedWork(run).length || isReplaying(run))))
    queues.take(tenant, { priority });
  else queues.quit(tenant.name);
}
