import { executionAsyncId } from "node:async_hooks";
import { interruptible, TOO_SLOW } from "../host/deadline.ts";
import type { Ports } from "../host/ports.ts";

/*
 * An agent's function runs only in turns. A turn begins when no other promise job is waiting, and runs all those that
 * it sets off. So when it ends, the function has done all that it can with what it knows, and what it did is its alone.
 */

/** How long a function may compute between two steps. The process does nothing else meanwhile. */
export const TURN_MS = 5000;

/** Runs the promise jobs that are waiting. Node has no other way to do that inside a time limit. */
export const runJobs = (process as unknown as { _tickCallback(): void })._tickCallback;

const ignore = (): void => {};

/** Each races its members, or may give up on the rest. */
const COMBINATORS = ["race", "any", "all"] as const;

export type Combine = (members: unknown[], combined: (members: unknown[]) => Promise<unknown>) => Promise<unknown>;

/** Gives the function that undoes it. */
function enter(combine: Combine): () => void {
  const target = Promise as unknown as Record<string, (members: Iterable<unknown>) => Promise<unknown>>;
  const natives = COMBINATORS.map((name) => [name, target[name] as (typeof target)[string]] as const);
  for (const [name, native] of natives) {
    target[name] = function (this: unknown, members) {
      return combine([...members], (given) => native.call(this, given));
    };
  }
  // A branch of the function may fail before another awaits it, and that must not end the process.
  process.on("unhandledRejection", ignore).on("rejectionHandled", ignore);
  return () => {
    process.off("unhandledRejection", ignore).off("rejectionHandled", ignore);
    for (const [name, native] of natives) target[name] = native;
  };
}

/** A job that is cut off stays on the stack that async hooks keep, and Node would abort. An uncaught error clears that. */
function clearHooks(): never {
  process.setUncaughtExceptionCaptureCallback(() => process.setUncaughtExceptionCaptureCallback(null));
  throw new Error("An agent's function was cut off.");
}

/** Runs `work` in a turn of its own. Says whether it ended in time. */
export function inTurn(
  { nextTurn = setImmediate }: Pick<Ports, "nextTurn">,
  combine: Combine,
  work: () => void,
): Promise<boolean> {
  return new Promise((resolve, reject) =>
    nextTurn(() => {
      const [before, leave] = [executionAsyncId(), enter(combine)];
      try {
        resolve(interruptible(work, TURN_MS) !== TOO_SLOW);
      } catch (error) {
        reject(error);
      } finally {
        leave();
      }
      if (executionAsyncId() !== before) clearHooks();
    }),
  );
}
