/** Work of one process on one item goes one at a time. It spares conflicts; correctness rests on versions alone. */
export class Locks {
  readonly #last = new Map<string, Promise<unknown>>();

  hold<T>(name: string, work: () => Promise<T>): Promise<T> {
    const done: Promise<T> = (this.#last.get(name)?.then(work, work) ?? work()).finally(() => {
      if (this.#last.get(name) === done) this.#last.delete(name);
    });
    this.#last.set(name, done);
    return done;
  }

  /** Gives the function that releases the lock. */
  take(name: string): Promise<() => void> {
    return new Promise((taken) => void this.hold(name, () => new Promise<void>(taken)));
  }
}
