import { rankOf } from "../../core/flow/queue.ts";
import { Change } from "../../core/record/change.ts";
import type { Run, StopReason } from "../../core/record/run.ts";
import { isFinal } from "../../core/record/run.ts";
import type { OutboxEntry, TurnState, TurnValues } from "../../core/record/turn.ts";
import type { Plan } from "../../core/schema/program.ts";
import type { Event, EventDraft } from "../../core/sessions/event-schema.ts";
import { withTempOf } from "../../core/sessions/events.ts";
import { inScopes } from "../../core/sessions/state.ts";
import type { SessionKey } from "../../core/sessions/turn.ts";
import { turnOf } from "../../core/sessions/turn.ts";
import { closeTurn } from "../../core/turns/closing.ts";
import { addActions, addDraft, noteEvent } from "../../core/turns/session-events.ts";
import { eventId, turnIn } from "../../core/turns/values.ts";
import type { Cursor } from "../../core/values/cursor.ts";
import { copyOf } from "../../core/values/json.ts";
import type { Slot } from "../../core/values/slots.ts";
import { inPlace } from "../../core/values/slots.ts";
import type { Engine } from "../host/engine.ts";

import { findEvent } from "../sessions/store/history.ts";
import type { Packed } from "../sessions/store/items.ts";
import { hold, overwrite, replace, unpack } from "../sessions/store/items.ts";
import type { Store } from "../sessions/store/keys.ts";
import { storeOf } from "../sessions/store/keys.ts";
import type { Head } from "../sessions/store/session-head.ts";
import { headKey, turnKey } from "../sessions/store/session-head.ts";
import { CONFLICT, scan, untilWritten, writeUntilTaken } from "../store/documents.ts";
import type { PlacedEvent } from "../store/events.ts";
import { eventsAfter } from "../store/events.ts";
import { LogReader } from "../store/log.ts";
import { COUNTERS, type Counter, counterKey, readQueue } from "../store/queue.ts";
import { counterWrite, waiterWrite } from "../store/queue-writes.ts";

/*
 * In format 1, a chore copied a turn's log to its session, and kept a memo of how far it had got. Taking over from it
 * needs the store, so it is done in two parts: one as the record is read, and one before its next commit.
 */

type Copying = { owed: number; told: number; memo?: Slot<Memo>; stopping?: StopReason };

type Memo = Pick<TurnState, "modelCalls" | "futileRounds" | "asked" | "failedAgent" | "answeredEarly"> &
  Pick<TurnValues, "temp" | "rounds"> & { sent: Cursor };

type Migrating = TurnState & { copying?: Copying };

export function beginTurnMigration(run: Run & { session?: Copying }): void {
  const { session: copying, status, stopReason } = run;
  if (!copying) return;
  delete run.session;
  // Which hooks its plugins have was not kept.
  const turn: Migrating = { stage: "open", hooks: ["start", "event", "stop"], modelCalls: 0, futileRounds: 0 };
  run.turn = Object.assign(turn, { closedFor: stopReason, copying: isFinal(status) ? undefined : copying });
  run.tasks = run.tasks.map((task) =>
    (task.job.kind as string) === "session"
      ? { id: task.id, job: { kind: "nudge" }, timeoutMs: task.timeoutMs, attempts: 0 }
      : task,
  );
}

function replay(change: Change, event: PlacedEvent): void {
  const { type, owner, slots, attempt, sequence } = event;
  noteEvent(change, [attempt, sequence], event);
  if ((type as string) !== "session.draft" || !owner) return;
  const data = event.data as { modelCall?: boolean; toolCallId?: string } | undefined;
  const draft = (slots?.draft ? change.values.get(slots.draft) : {}) as EventDraft;
  if (data?.modelCall) turnIn(change).modelCalls += 1;
  if (data?.toolCallId) addActions(change, owner, [attempt, sequence], draft.actions);
  else if (Object.keys(draft).length) addDraft(change, owner, [attempt, sequence], draft, data !== undefined);
}

/** The turn as its memo has it, with what the chore had yet to copy in its outbox. Those events get the same ids. */
function caughtUp(change: Change, memo: Memo, missed: PlacedEvent[], { owed, told, stopping }: Copying): Run {
  const { sent: _, temp, rounds, ...rest } = copyOf(memo);
  const turn = Object.assign(turnIn(change), rest, { temp: inPlace(temp), rounds: inPlace(rounds) });
  for (const event of missed) replay(change, event);
  if (stopping && told < owed) closeTurn(change, stopping, String(change.run.cursor.attempt));
  if (stopping && !change.run.stop?.abrupt) turn.closedFor = stopping;
  return change.run;
}

/** Format 1 listed a session's waiting turns in its head. They keep their order, ahead of any new turn. */
export function migrateSession(store: Store, key: SessionKey): Promise<void> {
  return untilWritten(store, async () => {
    const held = await hold<Head & { turns?: { runId: string }[] }>(store, headKey(store, key));
    if (!held.value?.turns) return undefined;
    const { turns, ...head } = held.value;
    const { tenant, table, clock } = store;
    // More than fit in one transaction may be waiting, so the last go first. The head's version guards each part.
    const left = turns.slice(0, -COUNTERS);
    const writes = [replace(held, { ...head, turns: left.length ? left : undefined })];
    const since = clock.now();
    for (const [at, { runId }] of turns.slice(left.length).entries()) {
      const number = left.length + at + 1;
      const key = counterKey(head.home, tenant, number);
      const stored = await table.get(key);
      const counter: Counter = stored ? JSON.parse(stored.data) : { length: 0, last: number, since };
      writes.push(
        waiterWrite(head.home, { tenant, runId, rank: rankOf(), number, since, places: 1 }),
        counterWrite(key, stored, { ...counter, length: counter.length + 1 }, since),
      );
    }
    const written = await table.write(writes);
    return written && !left.length ? undefined : CONFLICT;
  });
}

/** Gives the run as it is, unless it is a turn that has not been committed to since format 1. */
export async function migrateTurn(engine: Engine, stored: Run, plan: Plan): Promise<Run> {
  const { copying, ...turn } = stored.turn as Migrating;
  if (!copying) return stored;
  const [store, log] = [storeOf(engine, stored.tenant), new LogReader(engine, stored)];
  const { key, home, plugins, stateDelta = {} } = turnOf(plan);
  await migrateSession(store, key);
  let run: Run = { ...stored, turn: { ...turn, hooks: plugins?.length ? turn.hooks : ["start"] } };
  const { memo: slot } = copying;
  if (slot) {
    const memo = await log.read((values) => values.get(slot));
    const missed: PlacedEvent[] = [];
    for await (const event of eventsAfter(engine, stored, memo.sent)) missed.push(event);
    const behind = run;
    run = await log.read(() =>
      caughtUp(new Change(copyOf(behind), plan, log, stored.updatedAt), memo, missed, copying),
    );
  }

  // The chore may have died between its write to the session and its own commit.
  const { outbox } = run.turn as TurnState;
  const find = (id: string): Promise<Event | undefined> => findEvent(store, { home }, id);
  for (const outgoing of outbox && "is" in outbox ? (outbox.is as unknown as OutboxEntry[]) : []) {
    const event = outgoing.event && (await find(outgoing.event.id));
    if (event)
      Object.assign(outgoing, {
        event: withTempOf(outgoing.event as Event, event),
        stored: true,
        needsHook: undefined,
      });
  }
  const message = (await find(eventId(run, "message")))?.content;
  const start = slot ? {} : { stage: message ? "said" : "new", temp: message && inPlace(inScopes(stateDelta, "temp")) };
  Object.assign(run.turn as TurnState, start, { message: message && inPlace(message) });
  return run;
}

/** Format 1 kept no list of a session's turns, so those that its events and its head know of are listed now. */
export async function listOldTurns(store: Store, head: Head & { turns?: { runId: string }[] }): Promise<void> {
  if (head.format) return;
  const runIds = new Set((head.turns ?? []).map(({ runId }) => runId));
  for (const { runId } of (await readQueue(store.table, { name: head.home })).waiters) runIds.add(runId);
  for await (const { data } of scan(store.table, { pk: head.home, from: "event/", to: "event/~" })) {
    const page = (await unpack(store, JSON.parse(data) as Packed<Event | Event[]>)) ?? [];
    for (const { invocationId } of [page].flat()) if (/^run_\w{1,64}$/.test(invocationId)) runIds.add(invocationId);
  }
  for (const runId of runIds) await writeUntilTaken(store, [overwrite(turnKey(head.home, runId), { runId })]);
}
