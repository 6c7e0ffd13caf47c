import { setImmediate as nextTurn } from "node:timers/promises";

export const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];

export type Timer = { at: number; fire: () => void };

/** Simulated time. One timer fires at a time, and all that it sets off runs before the next. */
export class Timeline {
  now = Date.UTC(2030, 0, 1);
  /** The latest first. */
  readonly #timers: Timer[] = [];

  #turns = 0;

  /** A turn of the event loop takes no simulated time. */
  turn = (work: () => void): void => {
    this.#turns += 1;
    setImmediate(() => {
      this.#turns -= 1;
      work();
    });
  };

  get pending(): number {
    return this.#timers.length;
  }

  after(ms: number, fire: () => void): Timer {
    const timer = { at: this.now + Math.max(0, Math.ceil(ms)), fire };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return timer;
  }

  cancel(timer: Timer): void {
    const index = this.#timers.lastIndexOf(timer);
    if (index >= 0) this.#timers.splice(index, 1);
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.after(ms, resolve));
  }

  /** Fires timers until `done` holds or none is left before `end`. Says whether `done` holds. */
  async run(done: () => boolean, end = Number.POSITIVE_INFINITY): Promise<boolean> {
    await nextTurn();
    while (!done()) {
      const timer = this.#timers.at(-1);
      if (!timer || timer.at > end) return false;
      this.#timers.pop();
      this.now = Math.max(this.now, timer.at);
      timer.fire();
      // A tick that is queued from a promise job runs once no promise job is left.
      await new Promise((resolve) => process.nextTick(resolve));
      while (this.#turns) await nextTurn();
    }
    return true;
  }
}
