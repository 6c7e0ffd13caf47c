import { isActive, type Run } from "../../../core/record/run.ts";
import { openTasks } from "../../../core/record/tasks.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import type { Engine } from "../../host/engine.ts";
import type { Write } from "../../host/ports.ts";
import { apply } from "../../runs/apply.ts";
import { startDrivers } from "../../runs/drivers.ts";
import { CONFLICT, untilWritten } from "../../store/documents.ts";
import { loadRun } from "../../store/records.ts";
import { overwrite, replace } from "../store/items.ts";
import type { Store } from "../store/keys.ts";
import { type Head, type HeldHead, holdSession, turnsPartition } from "../store/session-head.ts";
import { storeOf } from "./scene.ts";
import type { Turn } from "./turn-request.ts";

type Turns = NonNullable<Head["turns"]>;

const MAX_TURNS = 100;

/** The writes that give a new turn its place. They go with its run's first commit, so a run and its place come together. */
export async function placeWrites(store: Store, turn: Turn, runId: string, host?: string): Promise<Write[]> {
  const held = await holdSession(store, turn);
  const { turns = [], sessionId, home } = held.value;
  if (turns.length >= MAX_TURNS) {
    const message = `The session "${sessionId}" has ${MAX_TURNS} messages waiting. Send this one when some are answered.`;
    throw new StepwellError("rate_limited", "SESSION_QUEUE_FULL", message);
  }
  return [
    replace(held, { ...held.value, turns: [...turns, { runId, mark: 0, host }] }),
    overwrite({ pk: turnsPartition(home), sk: runId }, {}),
  ];
}

/** Writes the queue that `change` gives. It writes one that is unchanged too, which settles any race for the head. */
function update(
  engine: Engine,
  { tenant }: Run,
  turn: Turn,
  change: (turns: Turns) => Promise<Turns> | Turns,
): Promise<HeldHead> {
  const store = storeOf(engine, tenant);
  return untilWritten(store, async () => {
    const held = await holdSession(store, turn);
    const value = { ...held.value, turns: await change(held.value.turns ?? []) };
    return (await store.table.write([replace(held, value)])) ? { ...held, version: held.version + 1, value } : CONFLICT;
  });
}

const markOf = ({ session }: Run): number => session?.owed ?? 0;

const placeIn = ({ turns = [] }: Pick<Head, "turns">, { runId }: Run): number =>
  turns.findIndex((one) => one.runId === runId);

/**
 * Gives the run a place if it has none. A run that has stopped is wholly in its session, so any that a crash has left
 * at the front can be dropped. Should one be resumed meanwhile, its write here and this one cannot both land.
 */
export function joinQueue(engine: Engine, run: Run, turn: Turn): Promise<HeldHead> {
  const { tenant, runId } = run;
  return update(engine, run, turn, async (stored) => {
    const turns =
      placeIn({ turns: stored }, run) < 0 ? [...stored, { runId, mark: 0, host: engine.drivers.host }] : [...stored];
    for (let [first] = turns; first && first.runId !== runId; [first] = turns) {
      const ahead = await loadRun(engine.table, { tenant, runId: first.runId });
      if (ahead && isActive(ahead.status)) break;
      turns.shift();
    }
    return turns.map((one) => (one.runId === runId ? { ...one, mark: Math.max(one.mark, markOf(run)) } : one));
  });
}

/** False too for a worker whose run has moved on since it began. */
export const hasSession = (head: Head, run: Run): boolean =>
  placeIn(head, run) === 0 && head.turns?.[0]?.mark === markOf(run);

export async function leaveQueue(engine: Engine, run: Run, turn: Turn): Promise<void> {
  const { value: head } = await update(engine, run, turn, (turns) =>
    turns.filter(({ runId, mark }) => runId !== run.runId || mark > markOf(run)),
  );
  const next = head.turns?.[0];
  // Engines that share a store may have different modules, so another's turn is left to its own driver.
  if (!next || next.runId === run.runId || next.host !== engine.drivers.host) return;
  const woken = await apply(engine, { tenant: run.tenant, runId: next.runId }, { type: "wake" });
  if (woken) await startDrivers(engine, woken.run, openTasks(woken.run), run.uid);
}
