import { StepwellError } from "../core/values/errors.ts";
import type { Duration } from "../core/values/time.ts";
import { durationProblem, msOf, timeOf, timeProblem } from "../core/values/time.ts";
import { sleepBy } from "../engine/host/clock.ts";
import type { Clock } from "../engine/host/ports.ts";

/** An engine, as a test clock moves it along. */
export interface Follower {
  /** Does all that is due, and ends when nothing is at work. */
  catchUp(): Promise<void>;
  /** The next time after now, and no later than `by`, at which something falls due. */
  nextDue(by: number): Promise<number | undefined>;
}

export interface TestClock extends Clock {
  /** Moves time on, and stops on the way for all that falls due, in order. Ends when the engines have done it all. */
  advance(duration: Duration): Promise<void>;
  /** For engines. Gives the function that undoes it. */
  follow(follower: Follower): () => void;
}

type Timer = { at: number; fire(): void; real?: NodeJS.Timeout };

/** A clock that runs as the real one does, so that retries and time-outs need no help, and that can be moved ahead. */
export function testClock(start?: Date | string | number): TestClock {
  const first = start instanceof Date ? start.getTime() : start === undefined ? Date.now() : timeOf(start);
  if (first === undefined) throw new StepwellError("invalid", "INPUT_INVALID", `${timeProblem(start)}.`);
  let aheadMs = first - Date.now();
  let moving = Promise.resolve();
  const [timers, followers] = [new Set<Timer>(), new Set<Follower>()];
  const now = (): number => Date.now() + aheadMs;

  function end(timer: Timer, fires: boolean): void {
    clearTimeout(timer.real);
    if (timers.delete(timer) && fires) timer.fire();
  }

  function wind(timer: Timer): void {
    clearTimeout(timer.real);
    timer.real = setTimeout(end, timer.at - now(), timer, true);
  }

  function after(ms: number, fire: () => void): () => void {
    const timer = { at: now() + ms, fire };
    timers.add(timer);
    wind(timer);
    return () => end(timer, false);
  }

  function jumpTo(time: number): void {
    aheadMs += Math.max(0, time - now());
    for (const timer of [...timers]) {
      if (timer.at <= now()) end(timer, true);
      else wind(timer);
    }
  }

  async function move(ms: number): Promise<void> {
    const catchUp = (): Promise<unknown> => Promise.all([...followers].map((one) => one.catchUp()));
    // Work that is under way would time out in the jump.
    await catchUp();
    const target = now() + ms;
    while (now() < target) {
      const times = await Promise.all([...followers].map((one) => one.nextDue(target)));
      jumpTo(Math.min(target, ...times.flatMap((time) => time ?? [])));
      await catchUp();
    }
  }

  return {
    now,
    after,
    sleep: (ms, signal) => sleepBy(after, ms, signal),
    async advance(duration) {
      const ms = msOf(duration);
      if (ms === undefined) throw new StepwellError("invalid", "INPUT_INVALID", `${durationProblem(duration)}.`);
      const moved = moving.then(() => move(ms));
      moving = moved.catch(() => {});
      await moved;
    },
    follow(follower) {
      followers.add(follower);
      return () => followers.delete(follower);
    },
  };
}
