import type { Claimant } from "../../core/record/inputs.ts";
import type { Run, Task } from "../../core/record/run.ts";
import { claimedWith } from "../../core/record/tasks.ts";
import type { Engine } from "../host/engine.ts";
import type { Committed } from "../runs/commit.ts";
import { startDrivers } from "../runs/drivers.ts";
import { leasedBy, perform } from "./perform.ts";

/** All the tasks that one claim has taken. */
export function takenBy(run: Run, token: string | undefined): Task[] {
  const first = leasedBy(run, token);
  return token === undefined ? [] : [...(first ? [first] : []), ...claimedWith(run, token)];
}

/** `ticket` is the token of what the last commit has claimed for the next invocation. */
export type Performed = Committed & { ticket?: string };

/**
 * Performs the tasks of one claim side by side. Each settle may claim more, which this invocation takes on for as long as
 * it is busy anyway. Gives the last commit, whose woken tasks still need drivers. Undefined when that found its lease gone.
 */
export async function performAll(
  engine: Engine,
  first: Run,
  tasks: Task[],
  claimant: (run: Run) => Claimant | undefined,
): Promise<Performed | undefined> {
  const working = new Set<Promise<void>>();
  let [busy, last] = [0, undefined as Performed | undefined];
  let trouble: { error: unknown } | undefined;

  async function see(run: Run, task: Task): Promise<void> {
    let next: Claimant | undefined;
    let settled: Committed | undefined;
    try {
      settled = await perform(engine, run, task, { next: () => (next = claimant(run)) });
    } finally {
      // With no wait between this and the look at it, exactly one task is the last.
      busy -= 1;
    }
    if (!settled) return;
    const taken = takenBy(settled.run, next?.token);
    if (!busy) last = { ...settled, ticket: taken.length ? next?.token : undefined };
    else {
      begin(settled.run, taken);
      await startDrivers(engine, settled.run, settled.woken);
    }
  }

  function begin(run: Run, taken: Task[]): void {
    busy += taken.length;
    for (const task of taken) {
      const work: Promise<void> = see(run, task).then(
        () => void working.delete(work),
        (error: unknown) => {
          trouble ??= { error };
          working.delete(work);
        },
      );
      working.add(work);
    }
  }

  begin(first, tasks);
  // Whatever has gone wrong, the calls that are under way are settled first.
  while (working.size) await Promise.all(working);
  if (trouble) throw trouble.error;
  return last;
}
