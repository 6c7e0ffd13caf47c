import type { Change } from "../record/change.ts";
import type { Outcome } from "../record/inputs.ts";
import type { Run, StopReason, Task } from "../record/run.ts";
import { failed } from "../record/step.ts";
import { removeTask } from "../record/tasks.ts";
import { setSlots } from "../values/scope.ts";
import { stop } from "./lifecycle.ts";

/*
 * A run that is a turn in a session. Its log is the outbox, and one chore copies from there to the session. While the
 * chore is owed, no work begins and the run does not stop. So every task sees the state that earlier ones left, a run
 * that has stopped is wholly in its session, and a chore that has to wait for the session makes the whole run wait.
 */

const NEWS = new Set(["session.draft", "model.tool.completed", "approval.resolved"]);

/** The turn ahead wakes this one. Asking again covers a wake-up that was lost. */
const FIRST_POLL_MS = 1000;
const LAST_POLL_MS = 10_000;

export function noteNews({ run, events }: Change): void {
  if (run.session && events.some(({ type }) => NEWS.has(type))) run.session.owed += 1;
}

function hurry(run: Run): void {
  if (!run.session) return;
  run.session.owed += 1;
  for (const task of run.tasks) if (task.job.kind === "session") delete task.notBefore;
}

export function wakeTurn(run: Run): void {
  if (run.session && run.session.told < run.session.owed) hurry(run);
}

/** The reason for stopping, once the session has been told of it. After a fault there is no telling it. */
export function onceRecorded({ run, faulted }: Change, reason: StopReason | undefined): StopReason | undefined {
  const { session } = run;
  if (!session) return reason;
  if (session.stopping !== reason) hurry(run);
  session.stopping = reason;
  if (faulted) {
    session.told = session.owed;
    run.tasks = run.tasks.filter(({ job }) => job.kind !== "session");
  }
  return session.told < session.owed ? undefined : reason;
}

export function keepWaiting({ run: { session }, now }: Change, task: Task, mark: number): void {
  if (!session) return;
  session.polls = (session.polls ?? 0) + 1;
  task.attempts = 0;
  delete task.postponed;
  if (mark === session.owed) task.notBefore = now + Math.min(FIRST_POLL_MS * session.polls, LAST_POLL_MS);
}

export function acceptRecord(change: Change, task: Task, outcome: Extract<Outcome, { type: "recorded" }>): void {
  const { run, values } = change;
  const { mark, memo, events = [], sets = {}, error } = outcome;
  removeTask(run, task.id);
  if (!run.session) return;
  run.session.told = mark;
  delete run.session.polls;
  if (memo) run.session.memo = values.put(memo);
  for (const event of events) change.emit("session.event", undefined, undefined, { event: values.put(event) });
  const slots = Object.entries(sets).map(([name, value]) => [name, values.put(value ?? null)]);
  if (slots.length) setSlots(values, run.root.scope, Object.fromEntries(slots));
  if (run.stop) return;
  if (error) stop(change, failed(error));
  else if (outcome.answer !== undefined) stop(change, { reason: "completed", output: values.put(outcome.answer) });
}
