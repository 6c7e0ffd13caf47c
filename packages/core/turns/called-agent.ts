import type { Change } from "../record/change.ts";
import type { Report } from "../record/inputs.ts";
import type { Event } from "../sessions/event-schema.ts";
import { asStored } from "../sessions/events.ts";
import type { Json, JsonObject } from "../values/json.ts";
import { addActions } from "./session-events.ts";
import { changesAfter, editTurn, turnIn } from "./values.ts";

/* An agent that a turn calls as a tool is a sub-run. Its events stay with it, and its changes go up to its caller. */

export function keepApart(change: Change, event: Event): void {
  const { run, values } = change;
  const turn = turnIn(change);
  const stored = values.put(asStored(event) as JsonObject);
  turn.ownEvents = values.append(turn.ownEvents ?? values.newList(change.nextId()), stored);
  for (const kind of ["stateDelta", "artifactDelta"] as const) {
    for (const [key, value] of Object.entries(event.actions[kind])) {
      const changes = editTurn(change, "changes");
      changes[kind] ??= {};
      changes[kind][key] = [run.version, value as Json];
    }
  }
}

/** The changes join the caller's round, and so reach the session with its responses, or when the turn stops to ask. */
export function takeChanges(change: Change, { child: id, changes = {} }: Report): void {
  const child = change.run.children.find((link) => link.id === id);
  if (!child?.owner || !change.run.turn) return;
  const entries = Object.values(changes).flatMap((some) => Object.values(some));
  const latest = entries.reduce((most, [version]) => Math.max(most, version), 0);
  if (latest <= (child.heard ?? 0)) return;
  addActions(change, child.owner, [`c${id}`, latest], changesAfter(changes, child.heard));
  child.heard = latest;
}
