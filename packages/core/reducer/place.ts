import { stopReasonOf } from "../record/stopping.ts";
import { queueWaitOf } from "../record/waits.ts";
import type { Plan } from "../schema/program.ts";
import { turnOf } from "../sessions/turn.ts";
import type { Queue } from "./queue.ts";
import { enterQueue, leaveQueue } from "./queue.ts";
import type { Pass } from "./reducing.ts";

/* A run whose settings name a queue takes no step until it has a place there, and keeps that until it ends. */

/** The queue that a run needs a place in, if any. A turn's is its session. */
export const queueOf = (plan: Plan): Queue | undefined =>
  plan.settings.session ? { name: turnOf(plan).home, places: 1 } : plan.settings.queue;

export const takePlace: Pass = ({ run, plan }, { input, queue, alongside }) => {
  const wanted = plan.settings.queue;
  if (!wanted || run.stop || run.place || (queueWaitOf(run) && input.type !== "wake")) return undefined;
  if (!queue) return { type: "needs queue", name: wanted.name };
  alongside.queueMove = enterQueue(run, wanted, queue);
  return undefined;
};

export const leavePlace: Pass = (change, { alongside }) => {
  const { run } = change;
  if (!run.turn && run.stop && stopReasonOf(change)) alongside.queueMove = leaveQueue(run, alongside.queueMove);
};
