import type { Combine } from "./turn.ts";

const ignore = (): void => {};

type Then<T, Next> = ((value: T) => Next | PromiseLike<Next>) | null | undefined;

/** A step's promise. It knows whether anything still waits for it, so that a wait which has lost a race can be closed. */
export class StepPromise<T = unknown> implements Promise<T> {
  readonly [Symbol.toStringTag] = "Promise";
  /** It stands for a sleep, a wait or an approval, or for what follows from one. */
  readonly isWait: boolean;
  readonly #inner: Promise<T>;
  readonly #followers: StepPromise[] = [];
  #races = 0;
  #openRaces = 0;

  constructor(inner: Promise<T>, isWait = false) {
    this.#inner = inner;
    this.isWait = isWait;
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
    const follower = new StepPromise(inner, this.isWait);
    this.#followers.push(follower);
    return follower;
  }
}

export interface Loose {
  /** A race was decided while an async function of the user's was still in it. Which steps that waits for cannot be seen. */
  onLost(): void;
  /** A member of `Promise.all` has failed, and this one goes on, as it would in any program. */
  onGoing(member: Promise<unknown>): void;
}

/** Stands between `Promise.race`, `any` or `all` and their members. */
export function combining({ onLost, onGoing }: Loose): Combine {
  return (name, members, combined) => {
    const leavers: (() => void)[] = [];
    const unsettled = new Set<Promise<unknown>>();
    const track = (member: Promise<unknown>): void => {
      const settle = (): void => void unsettled.delete(member);
      unsettled.add(member);
      member.then(settle, settle);
    };
    const plain = members.map((member) => {
      if (member instanceof Promise) track(member);
      if (!(member instanceof StepPromise)) return member;
      const [inner, leave] = member.enterRace();
      if (name === "all" && !member.isWait) track(inner);
      else leavers.push(leave);
      return inner;
    });
    const result = combined(plain);
    const decided = (): void => {
      for (const leave of leavers) leave();
      if (name === "all") for (const member of unsettled) onGoing(member);
      else if (unsettled.size) onLost();
    };
    result.then(decided, decided);
    return result;
  };
}
