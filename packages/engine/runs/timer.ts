import type { Run, Task } from "../../core/record/run.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { InQueue } from "../host/capacity.ts";
import type { Engine } from "../host/engine.ts";
import { send } from "./apply.ts";

/** Well within the margin by which a lease outlasts its task. */
const RENEW_MS = 10_000;

/** The sandbox keeps the code's own time, which does not count its start. */
const SANDBOX_START_MS = 18_000;

/** One attempt's time. It stands still while the worker waits in a queue. */
export class Timer {
  /** When the attempt times out, and when its lease ends. */
  end: number;
  leaseEnd: number;
  /** The call has gone out, so from now on a time-out leaves it in doubt. */
  acted = false;
  readonly #engine: Engine;
  readonly #run: Run;
  readonly #task: Task;
  readonly #allowedMs: number;

  constructor(engine: Engine, run: Run, task: Task) {
    this.#engine = engine;
    this.#run = run;
    this.#task = task;
    this.#allowedMs = task.timeoutMs + (task.job.kind === "code" ? SANDBOX_START_MS : 0);
    this.end = engine.clock.now() + this.#allowedMs;
    this.leaseEnd = task.lease?.until ?? 0;
  }

  /** Keeps the lease alive during the wait, and gives the task its whole time afterwards. */
  readonly inQueue: InQueue = async (turn) => {
    const { clock } = this.#engine;
    const admitted = new AbortController();
    const over = (): void => admitted.abort();
    turn.then(over, over);
    this.end = Number.POSITIVE_INFINITY;
    try {
      await clock.sleep(RENEW_MS, admitted.signal);
      for (; !admitted.signal.aborted; await clock.sleep(RENEW_MS, admitted.signal)) await this.#renew();
      await turn;
      await this.#renew();
    } finally {
      this.end = clock.now() + this.#allowedMs;
    }
  };

  /** Once the lease has ended, an operator may be looking for the effect, and must not find it missing and then get it. */
  checkLease(): void {
    if (this.#engine.clock.now() + this.#task.timeoutMs <= this.leaseEnd) return;
    throw new StepwellError("unavailable", "LEASE_EXPIRED", "The worker stalled, so the call was not made.");
  }

  async #renew(): Promise<void> {
    const token = this.#task.lease?.token ?? "";
    // If the store is down, the lease ends in its own time.
    const run = await send(this.#engine, this.#run, { type: "renew", token }).catch(() => undefined);
    this.leaseEnd = run?.tasks.find(({ lease }) => lease?.token === token)?.lease?.until ?? this.leaseEnd;
  }
}
