import { LRUCache } from "lru-cache";
import type { Run } from "../../core/record/run.ts";

type Named = Pick<Run, "tenant" | "runId">;

const nameOf = ({ tenant, runId }: Named): string => `${tenant}#${runId}`;

/** Lets the parts of one process hear of each other's commits. Other processes' commits are found by polling. */
export class Changes {
  readonly #listeners = new Map<string, Set<(run: Run) => void>>();
  readonly #latest = new LRUCache<string, Run>({ max: 256 });

  publish(run: Run): void {
    const name = nameOf(run);
    if (run.tasks.length && !run.deleting) this.#latest.set(name, run);
    else this.#latest.delete(name);
    for (const listener of this.#listeners.get(name) ?? []) listener(run);
  }

  /** A busy run as this process last committed it, if that is still remembered. Another process may have changed it. */
  latest(run: Named): Run | undefined {
    return this.#latest.get(nameOf(run));
  }

  /** Gives the function that ends the subscription. */
  subscribe(run: Named, listener: (run: Run) => void): () => void {
    const name = nameOf(run);
    const listeners = this.#listeners.get(name) ?? new Set();
    this.#listeners.set(name, listeners.add(listener));
    return () => {
      if (listeners.delete(listener) && !listeners.size) this.#listeners.delete(name);
    };
  }
}
