import type { Change } from "../record/change.ts";
import type { Run } from "../record/run.ts";
import type { Listener, Look } from "../record/signals.ts";
import { firstNumber, firstUntaken, noteTaken, takenFrom } from "../record/signals.ts";
import { ensureChore, isBehind } from "../record/tasks.ts";
import type { SignalWait } from "../record/waits.ts";
import { needsLook, openSignalWaits } from "../record/waits.ts";
import { inPlace } from "../values/slots.ts";
import type { Pass } from "./reducing.ts";

/** A transaction holds 100 writes, and the rest of the commit needs some. */
const LISTENER_WRITES = 32;

/** The listeners that one commit adds to the store and removes from it, so that the store agrees with the record. */
export type ListenerMoves = { added: Listener[]; removed: Listener[] };

/** A wait of a function may have lost a race that the function has yet to hear of. A signal that it took would be lost. */
const mayHaveLost = (run: Run): boolean =>
  run.function !== undefined &&
  (isBehind(run) ||
    run.waits.some(
      (wait) => wait.kind !== "queue" && (wait.kind === "approval" ? wait.decision : wait.result) !== undefined,
    ));

export function acceptLooks(change: Change, looks: Look[]): void {
  const { run, values } = change;
  const oldestFirst = (a: Look, b: Look): number =>
    (a.found?.number ?? Number.MAX_VALUE) - (b.found?.number ?? Number.MAX_VALUE);
  for (const { wait: id, asked, found } of run.function ? looks.toSorted(oldestFirst) : looks) {
    const wait = openSignalWaits(run).find((open) => open.id === id);
    if (!wait) continue;
    if (!found) {
      wait.answered = Math.max(wait.answered, asked);
      if (wait.overdue && !needsLook(wait)) wait.result = inPlace({ received: false });
    } else if (mayHaveLost(run) || firstUntaken(takenFrom(values, run, found), found.number) !== found.number) {
      // It must look again, which it must also do if another wait of this run has taken the signal since.
      wait.asked += 1;
    } else {
      noteTaken(change, found, firstNumber(wait, found), found.number);
      wait.result = values.put({ received: true, name: found.name, data: found.data });
      change.emit("signal.received", wait.owner, { name: found.name, key: found.key || undefined });
    }
  }
}

const listenerOf = ({ id, names, key }: SignalWait): Listener => ({ id, names, key });

/** A failed run goes on listening, since it may be resumed. */
export const moveListeners: Pass = (change, { before, alongside }) => {
  const { run } = change;
  if (run.deleted) run.waits = run.waits.filter(({ kind }) => kind !== "signal");
  const waits = run.waits.filter((wait) => wait.kind === "signal");
  const closed = before.waits.flatMap((wait) =>
    wait.kind === "signal" && wait.listed && !waits.some(({ id }) => id === wait.id) ? listenerOf(wait) : [],
  );
  if (!waits.length && !closed.length && !run.unlisting) return;

  let room = LISTENER_WRITES;
  const fits = ({ names }: Listener): boolean => {
    room -= names.length;
    return room >= 0;
  };
  const leaving = [...(run.unlisting ?? []), ...closed];
  const removed = leaving.filter(fits);
  const added = openSignalWaits(run).filter((wait) => !wait.listed && fits(wait));
  // Only a look that follows the listing can be trusted to have missed nothing.
  for (const wait of added) Object.assign(wait, { listed: true, asked: wait.asked + 1 });
  run.unlisting = removed.length < leaving.length ? leaving.slice(removed.length) : undefined;
  change.unfinished ||= room < 0;
  alongside.listeners = { added: added.map(listenerOf), removed };
};

export function askForLooks(change: Change): void {
  const { run } = change;
  if (!mayHaveLost(run) && openSignalWaits(run).some((wait) => wait.listed && needsLook(wait)))
    ensureChore(change, { kind: "look" });
  else run.tasks = run.tasks.filter(({ job, lease }) => job.kind !== "look" || lease);
}
