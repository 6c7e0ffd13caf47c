/** Something of which a process has only so much. Those who ask for more than is free wait, in order of arrival. */
export class Capacity {
  readonly total: number;
  /** An amount too small to count, which never waits. */
  readonly trifle: number;
  #free: number;
  readonly #waiting = new Set<{ amount: number; admit(): void }>();

  constructor(total: number, trifle = 0) {
    this.total = total;
    this.trifle = trifle;
    this.#free = total;
  }

  tryTake(amount: number): boolean {
    const isFree = !this.#waiting.size && amount <= this.#free;
    if (isFree) this.#free -= amount;
    return isFree;
  }

  /** Rejects, having taken nothing, if the signal aborts first. */
  take(amount: number, signal?: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal?.throwIfAborted();
      const leave = (): void => {
        this.#waiting.delete(waiter);
        reject(signal?.reason);
        this.give(0);
      };
      const waiter = { amount, admit: () => resolve(signal?.removeEventListener("abort", leave)) };
      signal?.addEventListener("abort", leave);
      this.#waiting.add(waiter);
      this.give(0);
    });
  }

  give(amount: number): void {
    this.#free += amount;
    for (const waiter of this.#waiting) {
      if (waiter.amount > this.#free) return;
      this.#free -= waiter.amount;
      this.#waiting.delete(waiter);
      waiter.admit();
    }
  }
}

/** Sees its caller through a wait, so that the wait is not counted as its time. */
export type InQueue = (turn: Promise<void>) => Promise<void>;

/** One holder's part of a capacity. A holder waits only with empty hands, so no two can wait for each other. */
export class Share {
  readonly #capacity: Capacity;
  readonly #signal: AbortSignal | undefined;
  readonly #inQueue: InQueue;
  #held = 0;

  constructor(capacity: Capacity, signal?: AbortSignal, inQueue: InQueue = (turn) => turn) {
    this.#capacity = capacity;
    this.#signal = signal;
    this.#inQueue = inQueue;
  }

  /** Raises the share to `amount`, if that needs no wait. More than there is counts as all of it. */
  tryHold(amount: number): boolean {
    const { total, trifle } = this.#capacity;
    const wanted = Math.min(amount, total);
    if (wanted <= Math.max(this.#held, trifle)) return true;
    if (this.#signal?.aborted || !this.#capacity.tryTake(wanted - this.#held)) return false;
    this.#held = wanted;
    return true;
  }

  async hold(amount: number): Promise<void> {
    if (this.tryHold(amount)) return;
    this.release();
    const wanted = Math.min(amount, this.#capacity.total);
    const taken = this.#capacity.take(wanted, this.#signal).then(() => {
      this.#held = wanted;
      // Whoever aborted may have released the share already.
      if (this.#signal?.aborted) this.release();
    });
    await this.#inQueue(taken);
  }

  release(): void {
    if (this.#held) this.#capacity.give(this.#held);
    this.#held = 0;
  }
}
