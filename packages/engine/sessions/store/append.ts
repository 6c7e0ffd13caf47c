import type { Run } from "../../../core/record/run.ts";
import type { Appended } from "../../../core/record/turn.ts";
import type { Event, EventDraft, Fields } from "../../../core/sessions/event-schema.ts";
import { asStored } from "../../../core/sessions/events.ts";
import { inScopes } from "../../../core/sessions/state.ts";
import type { SessionKey, Turn } from "../../../core/sessions/turn.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import { byteLength, canonical } from "../../../core/values/json.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import type { Engine } from "../../host/engine.ts";
import type { Write } from "../../host/ports.ts";
import { CONFLICT } from "../../store/documents.ts";
import type { Keyed } from "../../store/receipts.ts";
import { once } from "../../store/receipts.ts";
import { createEvent } from "./drafts.ts";
import type { EventBatch } from "./history.ts";
import { batchKey, findBatch, idKey } from "./history.ts";
import { overwrite, pack } from "./items.ts";
import type { Store } from "./keys.ts";
import { partition, storeOf } from "./keys.ts";
import { headWrites } from "./listing.ts";
import type { HeldHead, ListedTurn } from "./session-head.ts";
import { holdHead, holdSession, turnKey } from "./session-head.ts";
import type { WriteWith } from "./state.ts";
import { writeWithState } from "./state.ts";

/* Adds events to a session. Every write goes through the head, on a condition, which puts them in one order. */

/** As few as will each fit in one value. */
function inBatches(events: Event[]): Event[][] {
  const batches: Event[][] = [];
  let room = 0;
  for (const event of events) {
    const bytes = events.length > 1 ? byteLength(event) + 1 : 1;
    if (bytes >= room) [room, batches[batches.length]] = [LIMITS.valueBytes - 1, []];
    batches.at(-1)?.push(event);
    room -= bytes;
  }
  return batches;
}

const batchWrite = async (store: Store, home: string, first: number, events: Event[]): Promise<Write> =>
  overwrite(batchKey(home, first + events.length - 1), await pack(store, home, events));

async function appendWith(store: Store, turn: Turn, run: Run, appended: Appended, write: WriteWith): Promise<boolean> {
  const { events, state, isLast } = appended;
  const held = await holdSession(store, turn);
  const head = { ...held.value };
  const listed: ListedTurn = { runId: run.runId, from: head.count };
  const writes = run.version === 1 ? [overwrite(turnKey(head.home, run.uid), listed)] : [];
  for (const batch of inBatches(events)) {
    writes.push(await batchWrite(store, head.home, head.count, batch));
    head.count += batch.length;
  }
  head.lastUpdateTime = events.at(-1)?.timestamp ?? head.lastUpdateTime;
  if (isLast && head.listedAt !== undefined) head.listedAt = head.lastUpdateTime;
  return writeWithState(store, head, state, (more) => write([...headWrites(store, held, head), ...writes, ...more]));
}

/** Makes a run's commit, with what it adds to its session. Gives an error for which the session will never take that. */
export async function appendTurn(
  engine: Engine,
  run: Run,
  turn: Turn,
  appended: Appended,
  write: WriteWith,
): Promise<boolean | StepwellError> {
  const store = storeOf(engine, run.tenant);
  const isShared = Object.keys(inScopes(appended.state, "app")).length > 0;
  const lock = isShared ? partition(store, "app-state", turn.key.appName) : turn.home;
  try {
    return await engine.locks.hold(lock, () => appendWith(store, turn, run, appended, write));
  } catch (error) {
    const codes = ["SESSION_NOT_FOUND", "VALUE_TOO_LARGE", "STORED_VALUE_MISSING"];
    if (error instanceof StepwellError && codes.includes(error.code)) return error;
    throw error;
  }
}

/** A change that the earlier event has made is not made again, since later events may have undone it. */
function newChanges({ actions }: Event, earlier: Event | undefined): Fields {
  const made = earlier?.actions.stateDelta ?? {};
  const isNew = ([key, value]: [string, unknown]): boolean =>
    !Object.hasOwn(made, key) || canonical(made[key]) !== canonical(value);
  return Object.fromEntries(Object.entries(actions.stateDelta).filter(isNew));
}

/** One try. An event whose id is known replaces the earlier one in its place. */
async function tryAppend(
  store: Store,
  held: HeldHead,
  event: Event,
  known: EventBatch | undefined,
  others: Write[],
): Promise<boolean> {
  const { home, count, listedAt } = held.value;
  const { first = count, events = [event] } = known ?? {};
  const stored = events.map((one) => (one.id === event.id ? asStored(event) : one));
  const { timestamp } = event;
  const head = { ...held.value, count: known ? count : count + 1, lastUpdateTime: timestamp };
  if (listedAt !== undefined) head.listedAt = timestamp;
  const writes = [
    ...headWrites(store, held, head),
    await batchWrite(store, home, first, stored),
    ...(known ? [] : [overwrite(idKey(home, event.id), count)]),
    ...others,
  ];
  const earlier = known?.events.find(({ id }) => id === event.id);
  return writeWithState(store, head, newChanges(event, earlier), (more) => store.table.write([...writes, ...more]));
}

/**
 * Stores one event for a client, and gives it as stored. The same event again changes nothing, so it cannot undo what
 * later ones did to the state. A partial event is dropped.
 */
export async function appendEvent(store: Store, key: SessionKey, draft: EventDraft, request?: Keyed): Promise<Event> {
  const event = createEvent({ timestamp: store.clock.now(), ...draft });
  if (event.partial) return asStored(event);
  const stamp = await once<Pick<Event, "id" | "timestamp">>(store, request, async (receipt) => {
    const held = await holdHead(store, key);
    const batch = await findBatch(store, held.value, event.id);
    const known = batch?.events.find(({ id }) => id === event.id);
    const isRepeat =
      known && canonical(known) === canonical(asStored({ ...event, timestamp: draft.timestamp ?? known.timestamp }));
    const { id, timestamp } = isRepeat ? known : event;
    return isRepeat || (await tryAppend(store, held, event, batch, receipt({ id, timestamp })))
      ? { id, timestamp }
      : CONFLICT;
  });
  return asStored({ ...event, ...stamp });
}
