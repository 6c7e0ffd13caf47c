import type { Change } from "../record/change.ts";
import type { Extras, Outcome } from "../record/inputs.ts";
import type { Run, Task } from "../record/run.ts";
import { failed } from "../record/step.ts";
import { stopReasonOf } from "../record/stopping.ts";
import type { WorkTask } from "../record/tasks.ts";
import { ensureChore, removeTask } from "../record/tasks.ts";
import type { OutboxEntry, TurnState } from "../record/turn.ts";
import { Variables } from "../record/variables.ts";
import { hasSession, waitIn } from "../record/waits.ts";
import { kindOfQueue } from "../schema/flow.ts";
import type { Event, Fields } from "../sessions/event-schema.ts";
import { asStored } from "../sessions/events.ts";
import { deltaOf, inScopes } from "../sessions/state.ts";
import { turnOf } from "../sessions/turn.ts";
import { keepApart } from "../turns/called-agent.ts";
import { closeTurn, errorEventOf } from "../turns/closing.ts";
import { addActions, addDraft, noteEvent } from "../turns/session-events.ts";
import { addToOutbox, editTurn, inputOf, messageEvent, readTurn, turnEvent, turnIn } from "../turns/values.ts";
import { failure, StepwellError } from "../values/errors.ts";
import type { JsonObject } from "../values/json.ts";
import { inPlace } from "../values/slots.ts";
import { stop } from "./lifecycle.ts";

import type { Pass } from "./reducing.ts";

/*
 * A run that is a turn. Its events go to the session in the commit that makes them, while it holds the session's one
 * place. Those that a hook must see first wait in an outbox. It stops only once it has left that place, so a turn that
 * has stopped is wholly in its session.
 */

const MAX_WAITING = 100;

/** The run cannot stop while its hooks are owed, so unlike other chores they are given up in the end. */
const MAX_HOOK_ATTEMPTS = 5;

/** A run that a fault has stopped may have no plan to go by. */
const turnToMove = ({ run }: Change): TurnState | undefined => (run.stop?.abrupt ? undefined : run.turn);

const mayAppend = (run: Run): boolean => hasSession(run) || run.parent !== undefined;

/** From the record, since a fault may have left no plan. */
const sessionsOf = ({ places = [], waits }: Run): string[] =>
  [...places, ...waits].flatMap((one) => ("queue" in one && kindOfQueue(one.queue) === "session" ? one.queue : []));

export function acceptDrafts(change: Change, task: WorkTask, { drafts, actions, free }: Extras): void {
  const { turn } = change.run;
  if (!turn || turn.detached) return;
  const isReply = task.job.kind === "model";
  if (isReply && drafts && !free) turn.modelCalls += 1;
  for (const [at, draft] of (drafts ?? []).entries()) addDraft(change, task.owner, [`t${task.id}`, at], draft, isReply);
  if (actions) addActions(change, task.owner, [`t${task.id}`], actions);
}

function open(change: Change, sets: JsonObject): void {
  turnIn(change).stage = "open";
  new Variables(change.values, change.plan, [change.run.root.scope]).setAll(sets);
}

export function acceptHooks(change: Change, task: Task, outcome: Extract<Outcome, { type: "hooked" }>): void {
  const { run, values } = change;
  const { taken, events, start: { message, sets, answer } = {}, error } = outcome;
  const [turn, outbox] = [turnIn(change), editTurn(change, "outbox")];
  removeTask(run, task.id);
  outbox.splice(0, taken, ...events.map((event) => ({ event })));
  if (message) Object.assign(turn, { stage: "said", message: inPlace(message) });
  if (run.stop) {
    // It is too late for an error to fail the run, so an event reports it.
    const late = error && !run.stop.error && { errorCode: error.code, errorMessage: error.message };
    if (late) outbox.push({ event: turnEvent(change, ["late", task.id], late) });
  } else if (error) {
    stop(change, failed(error));
  } else if (answer !== undefined) {
    turn.answeredEarly = true;
    stop(change, { reason: "completed", output: values.put(answer) });
  } else if (sets) {
    open(change, sets);
  }
}

/** What the hooks have yet to see stays in the outbox, for a resume. */
function giveUpHooks(change: Change): boolean {
  const { run } = change;
  const { lease, attempts = 0, postponed = 0 } = run.tasks.find(({ job }) => job.kind === "hooks") ?? {};
  if (lease || attempts - postponed < MAX_HOOK_ATTEMPTS) return false;
  const message = `The turn could not be written to its session in ${MAX_HOOK_ATTEMPTS} tries. Look for a hook that hangs, then resume the run.`;
  if (!run.stop || run.stop.reason === "completed") stop(change, failed(failure("SESSION_WRITE_FAILED", message)));
  return true;
}

/** A turn that cannot be written to its session fails. One that is cancelled before it began leaves no trace there. */
export const detachTurn: Pass = (change, { sessionError }) => {
  const { run } = change;
  const turn = turnToMove(change);
  if (!turn) return;
  const isUnbegun = turn.stage === "new" && run.stop?.reason === "cancelled" && !turn.closedFor;
  const detached = sessionError !== undefined || isUnbegun || giveUpHooks(change) || undefined;
  if (detached || change.resuming) Object.assign(turn, { detached, closedFor: undefined });
  if (!sessionError) return;
  Object.assign(turn, { outbox: undefined, shared: undefined });
  if (!run.stop) stop(change, failed(sessionError));
};

/** A turn needs its session unless it has stopped, and all of it is there. */
export const takeSession: Pass = (change, { before, queues }) => {
  const { run, plan } = change;
  const turn = turnToMove(change);
  if (!turn || turn.detached || mayAppend(run)) return undefined;
  const session = { name: turnOf(plan).home, places: 1 };
  if (!waitIn(run, session.name) && turn.closedFor && !turn.outbox) return undefined;
  if (before.version === 0 && queues.stateOf(session).length >= MAX_WAITING) {
    const message = `The session "${turnOf(plan).key.sessionId}" has ${MAX_WAITING} messages waiting. Send this one when some are answered.`;
    return { type: "rejected", error: new StepwellError("rate_limited", "SESSION_QUEUE_FULL", message) };
  }
  queues.take(session);
  return undefined;
};

/** With no hook to call and no history to read, a turn begins in the commit that gives it the session. */
export function openTurn(change: Change): void {
  const { run, plan } = change;
  if (run.turn?.stage !== "new" || run.turn.hooks.includes("start") || run.stop || !mayAppend(run)) return;
  const { message } = turnOf(plan);
  addToOutbox(change, messageEvent(change, message));
  open(change, { input: inputOf(message) });
}

const announce = (change: Change, event: Event): void =>
  change.emit("session.event", undefined, undefined, { event: change.values.put(event as JsonObject) });

/** Makes the session's events from the run's own, and those that say why it stops. */
export function gatherSessionEvents(change: Change): void {
  const turn = turnToMove(change);
  if (!turn) return;
  const { attempt, sequence } = change.run.cursor;
  if (!turn.detached)
    for (const [at, event] of change.events.entries()) noteEvent(change, [attempt, sequence + at + 1], event);
  const reason = stopReasonOf(change);
  if (reason === turn.closedFor) return;
  turn.closedFor = reason;
  if (reason && !turn.detached) closeTurn(change, reason, `v${change.run.version}`);
  // The session gets nothing, but the run's readers still learn why it stops.
  const error = reason && turn.detached && errorEventOf(change, reason, `v${change.run.version}`);
  if (error) announce(change, error);
}

/** Takes the events from the front of the outbox that need no hook, and gives those that the session lacks. */
function takeReady(change: Change): Event[] {
  const outbox = readTurn(change.values, turnIn(change), "outbox");
  const held = outbox.findIndex(({ needsHook }) => needsHook);
  if (!outbox.length || held === 0) return [];
  return (editTurn(change, "outbox").splice(0, held < 0 ? outbox.length : held) as ReadyEvent[]).flatMap((ready) => {
    const temp = inScopes(ready.event.actions.stateDelta, "temp");
    if (change.run.parent) keepApart(change, ready.event);
    else if (Object.keys(temp).length) Object.assign(editTurn(change, "temp"), temp);
    const event = asStored(ready.event);
    if (event.author !== "user") announce(change, event);
    return ready.stored ? [] : event;
  });
}

type ReadyEvent = Extract<OutboxEntry, { event: Event }>;

/** The change to the state that goes with these events. What sessions share is put off while it is contended. */
function stateWith(change: Change, events: Event[], sharedIsBusy?: boolean): Fields {
  const turn = turnIn(change);
  const delta = { ...readTurn(change.values, turn, "shared"), ...deltaOf(events) };
  const shared = sharedIsBusy ? inScopes(delta, "app", "user") : {};
  turn.shared = Object.keys(shared).length ? inPlace(shared) : undefined;
  if (!turn.shared) return delta;
  ensureChore(change, { kind: "nudge" });
  return inScopes(delta, "session");
}

/** Hands the session what is ready, has the hooks called for the rest, and leaves once a turn that stops has no more. */
export const appendToSession: Pass = (change, { before, sharedIsBusy, queues, alongside }) => {
  const { run, plan, values } = change;
  if (!run.turn) return;
  const turn = turnToMove(change);
  const isAttached = turn && !turn.detached && mayAppend(run);
  const events = isAttached ? takeReady(change) : [];
  const needsHooks = isAttached && (readTurn(values, turn, "outbox").length || (turn.stage !== "open" && !run.stop));
  if (needsHooks) ensureChore(change, { kind: "hooks" });
  else run.tasks = run.tasks.filter(({ job }) => job.kind !== "hooks");
  if (run.parent) return;

  const state = isAttached ? stateWith(change, events, sharedIsBusy) : {};
  const isLast = !turn || (!!turn.closedFor && (turn.detached || (!!isAttached && !needsHooks && !turn.shared)));
  if (isLast) for (const name of sessionsOf(run)) queues.quit(name);
  if (isAttached && isLast && plan.settings.live) {
    // A live conversation is one stream, so the end of each turn is an event.
    events.push(turnEvent(change, ["complete", run.version], { turnComplete: true }));
    announce(change, events.at(-1) as Event);
  }
  if (events.length || Object.keys(state).length || before.version === 0 || (isAttached && isLast))
    alongside.appended = { events, state, isLast };
};
