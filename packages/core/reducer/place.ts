import { moveCalls } from "../flow/calls.ts";
import { movePlaces, passGates } from "../flow/starting.ts";
import { StepwellError } from "../values/errors.ts";
import { stop } from "./lifecycle.ts";
import type { Pass } from "./reducing.ts";

/* The passes in which a run takes and leaves its places. The rules are in core/flow. */

const DEFAULT_QUEUE_LENGTH = 100_000;

export const takePlaces: Pass = (change, { queues }) => {
  const error = passGates(change, queues);
  if (error) stop(change, { reason: "cancelled", error });
};

export const holdWork: Pass = (change, { queues, config = {}, input, sharedIsBusy }) => {
  movePlaces(change, queues);
  moveCalls(change, queues, config, sharedIsBusy === true && input.type === "settle");
};

/** Only a new run is refused. One that has been accepted joins a queue of any length. */
export const refuseIfFull: Pass = (_, { before, queues, config }) => {
  const limit = config?.limits?.queueLength ?? DEFAULT_QUEUE_LENGTH;
  for (const { joins } of before.version === 0 ? queues.moves.values() : []) {
    if (!joins || queues.stateOf(joins.queue).length < limit) continue;
    const kind = joins.queue.name.split("/")[0];
    const message = `The run's ${kind} queue has ${limit} of the tenant's runs waiting. There is room once some have started, or if limits.queueLength is raised.`;
    const error = new StepwellError("rate_limited", "QUEUE_FULL", message, { retryAfterSeconds: 5 });
    return { type: "rejected", error };
  }
  return undefined;
};
