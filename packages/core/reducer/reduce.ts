import { NeedsQueue, Queues } from "../flow/queues.ts";
import type { Addition } from "../record/change.ts";
import { Change } from "../record/change.ts";
import { dropChildren, shareBudget } from "../record/children.ts";
import { putDoubtFirst } from "../record/doubts.ts";
import type { Input } from "../record/inputs.ts";
import type { Run, Task } from "../record/run.ts";
import { isActive } from "../record/run.ts";
import { failed } from "../record/step.ts";
import { openTasks } from "../record/tasks.ts";
import { storeTurnValues } from "../turns/values.ts";
import type { Failure } from "../values/errors.ts";
import { failureOf, StepwellError } from "../values/errors.ts";
import { copyOf } from "../values/json.ts";
import type { Need } from "../values/slots.ts";
import { Missing } from "../values/slots.ts";
import { accept } from "./accept.ts";
import { postToLedger } from "./billing.ts";
import { dueAt, scheduleChores } from "./chores.ts";
import { claim, loseLeases } from "./leases.ts";
import { advance, stop } from "./lifecycle.ts";
import { giveHeadStart } from "./live.ts";
import { holdWork, refuseIfFull, takePlaces } from "./place.ts";
import type { Alongside, Context, Halt, Pass, Reducing } from "./reducing.ts";
import { claimSteps, endReplay, scheduleReplay } from "./replay.ts";
import { beginErasing } from "./requests.ts";
import { askForLooks, moveListeners } from "./signals.ts";
import { updateStatus } from "./status.ts";
import { expireWaits, setTimer } from "./timers.ts";
import { appendToSession, detachTurn, gatherSessionEvents, openTurn, takeSession } from "./turn.ts";

export type Reduction =
  /** `woken` are the tasks that this commit made claimable. Each needs a driver. `bytes` were read or added. */
  | ({ type: "changed"; run: Run; addition: Addition; woken: Task[]; bytes: number } & Alongside)
  | { type: "unchanged" }
  | { type: "needs"; values: Need[]; bytes: number }
  | Halt;

function countActiveTime({ run, now }: Change): void {
  if (isActive(run.status)) run.activeMs += Math.max(0, now - run.updatedAt);
}

const acceptInput: Pass = (change, { input }) => {
  const error = accept(change, input);
  return error && { type: "rejected", error };
};

const expireLeases: Pass = (change) => loseLeases(change, ({ until }) => until <= change.now);

const failIfRefused: Pass = (change, { refusal }) => {
  if (refusal && !change.run.stop) stop(change, failed(refusal));
};

const claimTask: Pass = (change, { input }) => {
  if (input.type === "claim") claim(change, input.by);
  if (input.type !== "settle" || !input.next) return;
  // An invocation can run twice, so only what may be repeated is claimed ahead.
  const isOpen = change.run.turn?.stage === "open";
  claim(change, input.next, ({ job }) => job.kind === "model" || (job.kind === "hooks" && isOpen));
};

function storeResults({ run, values }: Change): void {
  for (const task of run.tasks) if (task.result && "is" in task.result) task.result = values.put(task.result.is);
}

function moveCursor(change: Change): void {
  const { run, values, events } = change;
  // A commit's address is the cursor before it, so one that stores anything must move the cursor.
  if (!events.length && (values.added.length || values.appended.length))
    change.emit("checkpoint.saved", undefined, { checkpointId: `${run.version + 1}` });
  const { attempt, sequence } = run.cursor;
  run.cursor =
    events[0]?.type === "run.resumed"
      ? { attempt: attempt + 1, sequence: events.length }
      : { attempt, sequence: sequence + events.length };
}

function setDueTime({ run, now }: Change): void {
  run.dueAt = dueAt(run, now);
}

/** What every commit does, in order. Each group works from what those above it have left. */
const PASSES: Pass[] = [
  // The input. A decision after its deadline is too late, and a result after its lease's end is still good.
  ...[countActiveTime, expireWaits, acceptInput, expireLeases, failIfRefused],
  // Steps begin only once the run has its places, or for a turn its session.
  ...[takePlaces, detachTurn, takeSession, openTurn],
  // The steps go as far as they can.
  ...[advance, endReplay, dropChildren, putDoubtFirst],
  // The waits that they have opened or closed need listeners and looks.
  ...[moveListeners, askForLooks],
  // Budget and credit decide which of their tasks may run, and so whether the run stops.
  ...[shareBudget, postToLedger],
  // The session hears of it all. A turn that had stopped needs its place again for that.
  ...[gatherSessionEvents, takeSession, appendToSession],
  // The work that is left may need places of its own. Any wait may need a timer.
  ...[holdWork, refuseIfFull, setTimer],
  // Only now is it known which tasks are free to be claimed.
  ...[scheduleReplay, giveHeadStart, claimTask, claimSteps],
  // The last values and events are added.
  ...[storeResults, storeTurnValues, updateStatus, moveCursor],
  // What others are owed, and when the sweeper must look.
  ...[scheduleChores, beginErasing, setDueTime],
];

function runPasses(before: Run, input: Input, context: Context, refusal?: Failure): Reduction {
  const run = copyOf(before);
  const change = new Change(run, context.plan, context.stored, context.now);
  const queues = new Queues(run, context.now, context.read, input.type === "wake" ? input.queue : undefined);
  const reducing: Reducing = { ...context, before, input, refusal, queues, alongside: { moves: queues.moves } };
  // A hand-over is written with another run's commit, so it may change nothing but the record.
  for (const pass of input.type === "hand over" ? [acceptInput] : PASSES) {
    const halt = pass(change, reducing);
    if (halt) return halt;
  }
  const { values, events, now } = change;
  if (!events.length && JSON.stringify({ ...run, activeMs: before.activeMs }) === JSON.stringify(before))
    return { type: "unchanged" };
  run.version += 1;
  run.updatedAt = now;
  const wasOpen = openTasks(before);
  const woken = openTasks(run).filter((task) => !wasOpen.some(({ id }) => id === task.id));
  const addition = { events, values: values.added, entries: values.appended };
  return { type: "changed", run, addition, woken, bytes: values.bytes, ...reducing.alongside };
}

/**
 * A value that is too large is refused in the middle of a step. The input is then kept, and all that followed is not.
 * If that does not help, the value was in an event for the session.
 */
function reduceWithinLimits(run: Run, input: Input, context: Context, refusal?: Failure): Reduction {
  try {
    return runPasses(run, input, context, refusal);
  } catch (error) {
    if (!(error instanceof StepwellError && error.kind === "too_large") || (refusal && context.sessionError))
      throw error;
    return reduceWithinLimits(
      run,
      input,
      { ...context, sessionError: refusal ?? context.sessionError },
      failureOf(error),
    );
  }
}

/** The only way that a run changes. Pure: the same arguments give the same result, and none of them is altered. */
export function reduce(run: Run, input: Input, context: Context): Reduction {
  if (run.deleting) return { type: "unchanged" };
  try {
    return reduceWithinLimits(run, input, context);
  } catch (error) {
    if (error instanceof NeedsQueue) return { type: "needs queue", ...error };
    if (error instanceof Missing) return { type: "needs", values: error.needs, bytes: error.bytes };
    throw error;
  }
}
