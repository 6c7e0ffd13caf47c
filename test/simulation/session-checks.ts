import assert from "node:assert/strict";
import { hasSession } from "../../packages/core/record/waits.ts";
import type { Event } from "../../packages/core/sessions/event-schema.ts";
import { getFunctionCalls, getFunctionResponses } from "../../packages/core/sessions/events.ts";
import { deltaOf, inScopes } from "../../packages/core/sessions/state.ts";
import type { SessionKey } from "../../packages/core/sessions/turn.ts";
import { readHistory } from "../../packages/engine/sessions/store/history.ts";
import { storeOf } from "../../packages/engine/sessions/store/keys.ts";
import { holdHead } from "../../packages/engine/sessions/store/session-head.ts";
import { readState } from "../../packages/engine/sessions/store/state.ts";
import { LogReader } from "../../packages/engine/store/log.ts";
import type { History } from "./history.ts";
import { TENANT } from "./operator.ts";
import type { World } from "./world.ts";

/** A message that was accepted. Each sender's are listed in the order in which it sent them. */
export type Sent = { sessionId: string; sender: string; runId: string };

/** What must hold after every commit. */
export function checkQueues({ store }: World): string | undefined {
  const turns = [...store.runs.values()].filter(({ turn, parent }) => turn && !parent);
  const held = turns.flatMap(({ places = [] }) =>
    places.map(({ queue }) => queue).filter((name) => name.startsWith("session/")),
  );
  if (new Set(held).size < held.length) return "queue: two turns have one session";
  const early = turns.find((turn) => !hasSession(turn) && turn.tasks.some(({ owner, lease }) => owner && lease));
  return early && `queue: ${early.runId} works without its session`;
}

/** The events that a run's readers were given, each with its attempt. */
function announcedBy(world: World, { run, events }: History) {
  return new LogReader(world.inspector(), run).read((values) =>
    events.flatMap(({ type, attempt, slots }) =>
      type === "session.event"
        ? { attempt, event: JSON.parse(JSON.stringify(values.get(slots!.event!))) as Event }
        : [],
    ),
  );
}

export async function checkSession(
  world: World,
  key: SessionKey,
  { histories, sent, notes, inOrder }: { histories: History[]; sent: Sent[]; notes: string[]; inOrder: boolean },
): Promise<void> {
  const store = storeOf(world.inspector(), TENANT);
  const { value: head } = await holdHead(store, key);
  const [events, state] = [await readHistory(store, head), await readState(store, head)];
  const ids = events.map(({ id }) => id);
  const twice = ids.find((id, at) => ids.indexOf(id) < at);
  assert(!twice && ids.length === head.count, `session: its events are not all there, each once (${twice})`);
  assert.deepEqual(
    ids.filter((id) => notes.includes(id)),
    notes,
    "session: a client's events are not all there, in order",
  );
  assert.deepEqual(
    world.store.itemsOf("queue").filter(({ sk }) => sk !== "pace" && sk !== "by"),
    [],
    "queue: a place or an entry is left",
  );

  const own = sent.filter(({ sessionId }) => sessionId === key.sessionId);
  const gaveUp = new Set<string>();
  const stretchOf = new Map<string, string>();
  for (const { runId } of own) {
    const history = histories.find(({ run }) => run.runId === runId) as History;
    const announced = await announcedBy(world, history);
    const stored = events.filter(({ invocationId }) => invocationId === runId);
    for (const { attempt, event } of announced) stretchOf.set(event.id, `${runId} ${attempt}`);
    // Its hooks lost five workers. Its readers alone were told so, and it queued again when it was resumed.
    if (announced.some(({ event }) => event.errorCode === "SESSION_WRITE_FAILED")) gaveUp.add(runId);
    const isCutOff = history.run.turn?.detached && history.run.turn.outbox;
    if (isCutOff && history.run.status === "cancelled") continue;
    if (history.run.turn?.detached && history.run.status === "cancelled" && !stored.length) continue;
    assert.deepEqual(
      stored.filter(({ author }) => author !== "user"),
      announced.flatMap(({ event }) => (event.errorCode === "SESSION_WRITE_FAILED" ? [] : event)),
      `session: it does not hold what the readers of ${runId} were given`,
    );
    assert(stored[0]?.id.endsWith("message"), `session: ${runId} does not begin with its message`);
    const answered = stored.flatMap(getFunctionResponses).map(({ id }) => id);
    const open = stored
      .flatMap(getFunctionCalls)
      .find(({ id, name }) => !name?.startsWith("adk_") && !answered.includes(id));
    assert(!open, `session: the call ${open?.id} has no response`);
  }

  const stretches = ids.flatMap((id) => stretchOf.get(id) ?? []).filter((one, at, all) => one !== all[at - 1]);
  assert.equal(new Set(stretches).size, stretches.length, "queue: the events of two turns are interleaved");
  const began = events.flatMap(({ id, invocationId }) => (id.endsWith("message") ? invocationId : []));
  const inTurn = own
    .filter(({ sender, runId }) => sender === "x" && !gaveUp.has(runId) && began.includes(runId))
    .map(({ runId }) => runId);
  assert.deepEqual(
    began.filter((runId) => inTurn.includes(runId)),
    inTurn,
    "queue: a message overtook an earlier one",
  );

  const delta = deltaOf(events);
  assert.deepEqual(
    inScopes(state, "session", "temp"),
    inScopes(delta, "session"),
    "state: it is not what the events made",
  );
  const lost = Object.keys(inScopes(delta, "app", "user")).find((name) => !(name in state));
  assert(!lost, `state: ${lost} was lost`);
  const counts = events.flatMap(({ actions }) => (actions.stateDelta.count as number | undefined) ?? []);
  assert(!inOrder || counts.every((count, at) => count > (counts[at - 1] ?? 0)), "state: a tool saw an old one");
}
