import type { Run } from "../../core/record/run.ts";
import type { Engine } from "../host/engine.ts";
import { loadRun, type RunKey } from "./records.ts";

export interface Watch {
  /** The run as soon as this process commits to it, or else as stored after `ms`. Undefined once it is deleted. */
  next(ms: number): Promise<Run | undefined>;
  /** Also ends a `next` in progress, with undefined. */
  close(): void;
}

export function watchRun({ table, clock, changes }: Pick<Engine, "table" | "clock" | "changes">, key: RunKey): Watch {
  let latest: Run | undefined;
  let wake: (() => void) | undefined;
  let closed = false;
  const unsubscribe = changes.subscribe(key, (run) => {
    latest = run;
    wake?.();
  });
  return {
    async next(ms) {
      if (!latest && !closed) {
        await new Promise<void>((resolve) => {
          const cancel = clock.after(ms, resolve);
          wake = () => resolve(cancel());
        });
      }
      if (closed) return undefined;
      const run = latest;
      latest = undefined;
      return run?.deleting ? undefined : (run ?? loadRun(table, key));
    },
    close() {
      closed = true;
      wake?.();
      unsubscribe();
    },
  };
}
