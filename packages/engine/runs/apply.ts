import type { Input } from "../../core/record/inputs.ts";
import type { Run } from "../../core/record/run.ts";
import { openTasks } from "../../core/record/tasks.ts";
import { compile, type Plan } from "../../core/schema/program.ts";
import { failureOf, StepwellError } from "../../core/values/errors.ts";
import { balanceKey } from "../billing/balance.ts";
import type { Engine } from "../host/engine.ts";
import { migrateTurn } from "../migrations/turn.ts";
import { CONFLICT } from "../store/documents.ts";
import { LogReader } from "../store/log.ts";
import { type Committed, persist, type Tries, tryCommit } from "./commit.ts";
import { startDrivers, startErrand } from "./drivers.ts";
import { moveQueuesOn } from "./queues.ts";
import { loadRun, type RunKey, recordKey, unlessErased } from "./records.ts";

/** Enough of a plan to fail or delete a run whose own is lost. */
function emptyPlan(): Plan {
  const manifest = { schemaVersion: "1.0" as const, steps: [] };
  return { program: compile(manifest), settings: { manifest } };
}

/** `known` saves the first load. `until` is how long to keep trying while the store fails. */
export type Applying = { known?: Run; until?: number };

/**
 * The one write path: load, reduce, commit, and again on a conflict. Undefined when there is no such run.
 * The caller must see to drivers for the woken tasks.
 */
export async function apply(
  engine: Engine,
  key: RunKey,
  input: Input,
  { known, until }: Applying = {},
): Promise<Committed | undefined> {
  const attempt = async (tries: Tries): Promise<Committed | undefined | typeof CONFLICT> => {
    const guess = tries.count === 0 ? known : undefined;
    const loaded = guess ?? (await loadRun(engine.table, key));
    if (!loaded || loaded.uid !== (key.uid ?? loaded.uid)) return undefined;
    const log = new LogReader(engine, loaded);
    const needsNoLog = input.type === "fault" || input.type === "delete";
    const plan = await (needsNoLog ? log.plan().catch(emptyPlan) : log.plan());
    const before = needsNoLog || !loaded.turn ? loaded : await migrateTurn(engine, loaded, plan);
    const result = await tryCommit(engine, log, before, plan, input, tries);
    // Only a write proves that a guess was current. A write that landed unseen woke tasks that we were not told of.
    if (result === CONFLICT || (guess && result.unchanged && input.type !== "claim")) return CONFLICT;
    return tries.uncertain
      ? {
          ...result,
          woken: openTasks(result.run),
          released: result.run.bill.held !== undefined,
          stirred: [...tries.stirred],
        }
      : result;
  };

  const alone = (tries: Tries): ReturnType<typeof attempt> =>
    engine.locks.hold(recordKey(key).pk, () => attempt(tries).catch(unlessErased(engine.table, key)));
  const committed = await persist(engine, alone, until);
  // Whoever wakes a run goes on to the next by itself.
  if (committed?.released && (input.type !== "wake" || input.queue))
    await startErrand(engine, [balanceKey(key.tenant)]);
  if (committed) await moveQueuesOn(engine, committed, input.type === "wake" ? input.queue : undefined);
  return committed;
}

/**
 * Applies an input from outside a driver, and starts one for each task that it made ready. An input that changes nothing
 * may be the repeat of one whose sender was lost between its commit and its wake-up, so it wakes whatever is ready.
 */
export async function send(engine: Engine, key: RunKey, input: Input): Promise<Run | undefined> {
  const committed = await apply(engine, key, input);
  if (!committed) return undefined;
  const { run, woken, unchanged } = committed;
  await startDrivers(engine, run, unchanged ? openTasks(run) : woken);
  return run;
}

/** An error that the same write or read would meet again fails the run. Any other fails only the attempt. */
export async function failOnFault(engine: Engine, key: RunKey, error: unknown): Promise<boolean> {
  const isFault = error instanceof StepwellError && (error.kind === "invalid" || error.kind === "internal");
  if (isFault) await send(engine, key, { type: "fault", error: failureOf(error) });
  return isFault;
}
