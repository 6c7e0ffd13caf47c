const ignore = (): void => {};

type Then<T, Next> = ((value: T) => Next | PromiseLike<Next>) | null | undefined;

/** A step's promise. It knows whether anything still waits for it, so that a wait which has lost a race can be closed. */
export class StepPromise<T = unknown> implements Promise<T> {
  readonly [Symbol.toStringTag] = "Promise";
  readonly #inner: Promise<T>;
  readonly #followers: StepPromise[] = [];
  #races = 0;
  #openRaces = 0;

  constructor(inner: Promise<T>) {
    this.#inner = inner;
    inner.catch(ignore);
  }

  get isUsed(): boolean {
    return this.#races + this.#followers.length > 0;
  }

  /** False once all that used it are races that have been decided. What `await` makes of it is never used in turn. */
  get isWanted(): boolean {
    return !this.isUsed || this.#openRaces > 0 || this.#followers.some(({ isWanted }) => isWanted);
  }

  /** Gives the promise that is to run in the race, and what to call when that is decided. */
  enterRace(): [Promise<T>, () => void] {
    this.#races += 1;
    this.#openRaces += 1;
    return [this.#inner, () => void this.#openRaces--];
  }

  // biome-ignore lint/suspicious/noThenProperty: it is a promise
  then<Next = T, Caught = never>(onValue?: Then<T, Next>, onError?: Then<unknown, Caught>): Promise<Next | Caught> {
    return this.#follow(this.#inner.then(onValue, onError));
  }

  catch<Caught = never>(onError?: Then<unknown, Caught>): Promise<T | Caught> {
    return this.#follow(this.#inner.catch(onError));
  }

  finally(onEnd?: (() => void) | null): Promise<T> {
    return this.#follow(this.#inner.finally(onEnd));
  }

  #follow<Next>(inner: Promise<Next>): StepPromise<Next> {
    const follower = new StepPromise(inner);
    this.#followers.push(follower);
    return follower;
  }
}

/**
 * Stands between `Promise.race`, `any` or `all` and their members. `onLooseEnd` says that one was decided while an async
 * function of the user's was still in it. Which steps that function waits for cannot be seen.
 */
export function combining(onLooseEnd: () => void) {
  return (members: unknown[], combined: (members: unknown[]) => Promise<unknown>): Promise<unknown> => {
    const leavers: (() => void)[] = [];
    let unsettled = 0;
    const plain = members.map((member) => {
      if (member instanceof StepPromise) {
        const [inner, leave] = member.enterRace();
        leavers.push(leave);
        return inner;
      }
      const settle = (): void => void unsettled--;
      if (member instanceof Promise) unsettled += 1;
      if (member instanceof Promise) member.then(settle, settle);
      return member;
    });
    const result = combined(plain);
    const decided = (): void => {
      for (const leave of leavers) leave();
      if (unsettled) onLooseEnd();
    };
    result.then(decided, decided);
    return result;
  };
}
