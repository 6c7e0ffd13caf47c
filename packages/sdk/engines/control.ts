import { StepwellError } from "../../core/values/errors.ts";
import type { ApiEngine } from "./api-engine.ts";
import type { ApprovalDecision, RunLocator } from "./execution.ts";

export interface Cancelling {
  /** Settles once the cancel has been answered. It need not be awaited. */
  done: Promise<void>;
  stop(): void;
}

export function cancelOnAbort(
  engine: ApiEngine,
  run: RunLocator,
  signal?: AbortSignal,
  isExempt = () => false,
): Cancelling {
  const listening = new AbortController();
  const done = new Promise<void>((resolve) => {
    const cancel = (): void => resolve(isExempt() ? undefined : engine.cancel(run));
    if (signal?.aborted) cancel();
    else signal?.addEventListener("abort", cancel, { signal: listening.signal });
  });
  // An engine that cannot be reached also fails whoever is following the run.
  done.catch(() => {});
  return { done, stop: () => listening.abort() };
}

/** While one person thinks, another may decide, or the deadline may pass. The run's events then say what happened. */
export async function decideUnlessClosed(
  engine: ApiEngine,
  run: RunLocator,
  id: string,
  decision: ApprovalDecision,
): Promise<void> {
  try {
    await engine.decide(run, id, decision);
  } catch (error) {
    if (!(error instanceof StepwellError && error.kind === "conflict")) throw error;
  }
}
