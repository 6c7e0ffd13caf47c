import type { Write } from "../../packages/engine/host/ports.ts";
import type { Random } from "./random.ts";

/** How likely each fault is, at each place where it can strike, when it is at its most frequent. */
const RATES = {
  /** The process dies just before, or just after, a call to the outside. */
  crashBefore: 0.02,
  crashAfter: 0.05,
  /** The process stands still for longer than a lease, and then goes on as if nothing had happened. */
  zombie: 0.02,
  duplicateDriver: 0.2,
  lostDriver: 0.1,
  /** A write reports failure, and has landed or lands later. */
  unacknowledged: 0.1,
  lateWrite: 0.05,
  /** A write is turned down although its conditions hold, as when transactions overlap. */
  conflict: 0.3,
  /** Others keep winning the race for the state that sessions share. */
  contention: 0.5,
  throttle: 0.05,
  /** The store fails for everyone, for seconds. */
  outage: 0.03,
  staleIndex: 0.5,
  /** Time leaps ahead for everyone, or one process's clock is set wrong. */
  clockJump: 0.01,
  clockSkew: 0.01,
  providerError: 0.4,
  providerHang: 0.1,
  receiverError: 0.3,
  /** An irreversible call, which has acted or has not, never answers, loses its answer, or throws. */
  callHang: 0.2,
  lostReply: 0.2,
  toolThrow: 0.2,
  /** Code waits for the sandbox for longer than its lease. */
  sandboxQueue: 0.9,
};

export type Fault = keyof typeof RATES;
export const FAULTS = Object.keys(RATES) as Fault[];

/** The faults after which a run must go on promptly, with no sweeper to cover for a lost wake-up. */
export const MILD_FAULTS: Fault[] = [
  "duplicateDriver",
  "unacknowledged",
  "conflict",
  "contention",
  "providerError",
  "providerHang",
  "receiverError",
  "callHang",
  "lostReply",
  "toolThrow",
  "sandboxQueue",
];

/** The faults that can take a lease from a worker. */
export const LEASE_FAULTS: Fault[] = ["crashBefore", "crashAfter", "zombie", "clockJump", "clockSkew"];

/** Where a fault may strike: the name of a call, with its writes if it has any. */
export type Site = { call: string; writes?: Write[] };

export type Faults = (fault: Fault, site: Site) => boolean;

export const NO_FAULTS: Faults = () => false;

/**
 * Each seed has its own few kinds of fault, since some bugs show only while other faults stay away. There is a fixed
 * number of faults, and once they are spent the world has healed.
 */
export function randomFaults(random: Random, kinds: Fault[], struck: Fault[]): Faults {
  const share = random.pick([0.2, 0.4, 1]);
  const rates = new Map(kinds.map((kind) => [kind, random.chance(share) ? RATES[kind] * random.pick([0.2, 1]) : 0]));
  let left = random.pick([2, 5, 10, 30]);
  // Reads and writes far outnumber effects, and would otherwise use up the faults before any effect met one.
  const focus = random.pick(["tool", "tool", "post", "code", "model", "start", "none"]);
  return (fault, { call }) => {
    const rate = rates.get(fault);
    if (!left || !rate || !random.chance(call.endsWith(focus) ? Math.max(rate, 0.4) : rate)) return false;
    left -= 1;
    struck.push(fault);
    return true;
  };
}
