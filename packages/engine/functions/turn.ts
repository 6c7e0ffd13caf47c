import { executionAsyncId } from "node:async_hooks";
import inspector from "node:inspector";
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

/** Each races its members, or may give up on the rest. */
const COMBINATORS = ["race", "any", "all"] as const;

export type Combine = (
  name: (typeof COMBINATORS)[number],
  members: unknown[],
  combined: (members: unknown[]) => Promise<unknown>,
) => Promise<unknown>;

/** What is watched for in a function's turns. `unhandled` holds its promises that have failed with nothing to await them. */
export type Watching = { combine: Combine; unhandled: Map<Promise<unknown>, unknown> };

/** Gives the function that undoes it. */
function enter({ combine, unhandled }: Watching): () => void {
  const target = Promise as unknown as Record<string, (members: Iterable<unknown>) => Promise<unknown>>;
  const natives = COMBINATORS.map((name) => [name, target[name] as (typeof target)[string]] as const);
  for (const [name, native] of natives) {
    target[name] = function (this: unknown, members) {
      return combine(name, [...members], (given) => native.call(this, given));
    };
  }
  // A branch of the function may fail before another awaits it, and that must not end the process.
  const note = (error: unknown, promise: Promise<unknown>): void => void unhandled.set(promise, error);
  const forget = (promise: Promise<unknown>): void => void unhandled.delete(promise);
  process.on("unhandledRejection", note).on("rejectionHandled", forget);
  return () => {
    process.off("unhandledRejection", note).off("rejectionHandled", forget);
    for (const [name, native] of natives) target[name] = native;
  };
}

/** A job that is cut off stays on the stack that async hooks keep, and Node would abort. An uncaught error clears that. */
function clearHooks(): never {
  process.setUncaughtExceptionCaptureCallback(() => process.setUncaughtExceptionCaptureCallback(null));
  throw new Error("An agent's function was cut off.");
}

/** Runs `work` in a turn of its own. Says whether it ended in time. Under a debugger, it may stand still for as long as it likes. */
export function inTurn(
  { nextTurn = setImmediate }: Pick<Ports, "nextTurn">,
  watching: Watching,
  work: () => void,
): Promise<boolean> {
  return new Promise((resolve, reject) =>
    nextTurn(() => {
      const [before, leave] = [executionAsyncId(), enter(watching)];
      try {
        resolve(interruptible(work, inspector.url() ? undefined : TURN_MS) !== TOO_SLOW);
      } catch (error) {
        reject(error);
      } finally {
        leave();
      }
      if (executionAsyncId() !== before) clearHooks();
    }),
  );
}
