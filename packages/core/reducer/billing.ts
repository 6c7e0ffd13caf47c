import type { Change } from "../record/change.ts";
import type { Input } from "../record/inputs.ts";
import type { Run } from "../record/run.ts";
import { isReplaying, leasedWork, wantedWork } from "../record/tasks.ts";
import type { Node } from "../schema/program.ts";
import { chargeFor, emptyMeter, hostsCost, type Meter } from "../values/usage.ts";
import type { Halt, Reducing } from "./reducing.ts";

/**
 * What the caller knows of the tenant's account. "busy" says that other runs keep winning the race for it, so the
 * posting is left for a later commit rather than holding this one up.
 */
export type Funds = { freeMicroUsd: number } | "busy" | undefined;

/** A change to the tenant's ledger. It is written in the same transaction as the record, so it counts exactly once. */
export type Posting = {
  used: Meter;
  chargedMicroUsd: number;
  /** Prepaid runs only: by how much the run's reservation grows or shrinks. */
  heldMicroUsd?: number;
  /** Set when the run joins or leaves the list of those that wait for credit. */
  waiter?: { place: string; joins: boolean };
};

const takesOneTask = ({ step }: Node): boolean =>
  step.type === "prompt" ? !step.tools && !step.agents && !step.loop : step.type !== "loop";

/**
 * Slices grow with the run, so that a long run seldom writes the balance, and shrink with the balance, so that runs share
 * it. A short run whose length is plain to see takes no more than that, since what it holds can keep another waiting.
 */
function sliceOf({ run: { settled }, plan: { program } }: Change, affordable: number): number {
  const { nodes } = program;
  const least = !program.manifest.function && nodes.length < 8 && nodes.every(takesOneTask) ? nodes.length : 8;
  return Math.min(Math.max(least, settled), 256, Math.ceil(affordable / 4));
}

/** Sorts by arrival, and after the bare run ids that are the places of format 1. */
const placeInLine = ({ now, run }: Change): string => `~${String(now).padStart(14, "0")}#${run.runId}`;

/** A nudge may stand for a wake-up that found the account busy. */
const wakes = (input: Input, { tasks }: Run): boolean =>
  (input.type === "wake" && !input.queue) ||
  input.type === "resume" ||
  (input.type === "settle" && tasks.some(({ job, lease }) => job.kind === "nudge" && lease?.token === input.token));

/**
 * Posts when the run has no work of its own left, when a prepaid run needs more than it holds, and after a model call
 * whose cost counts against credit or a monthly limit.
 * A starved run asks again only when it is woken, or has just used its last step.
 */
export function postToLedger(change: Change, { before, input, funds, alongside }: Reducing): Halt | undefined {
  const woken = wakes(input, before);
  const { run } = change;
  const { bill } = run;
  const { held, unposted, stepMicroUsd, starved } = bill;
  const pending = leasedWork(run).length + wantedWork(run).length;
  const left = (held ?? 0) - unposted.steps;
  const asks = held !== undefined && pending > left && (!starved || woken || (left === 0 && unposted.steps > 0));
  const closes = pending === 0 && !isReplaying(run) && (unposted.steps > 0 || (held ?? 0) > 0 || starved !== undefined);
  const { modelChargeMicroUsd = 0 } = unposted;
  const isCounted = held !== undefined && modelChargeMicroUsd > 0;
  const tells = isCounted || (change.plan.settings.terms?.limitsCost && hostsCost(unposted) > 0);
  if (!asks && !closes && !tells) return undefined;
  if (funds === "busy") {
    change.unfinished = true;
    return undefined;
  }

  const posting: Posting = { used: unposted, chargedMicroUsd: chargeFor(unposted, stepMicroUsd) };
  if (held !== undefined) {
    if (!funds) return { type: "needs funds" };
    // A model's cost is known only afterwards, so it can take the account below zero. Reserved steps are then given back.
    const affordable = Math.floor((funds.freeMicroUsd - modelChargeMicroUsd) / Math.max(1, stepMicroUsd));
    const wanted = pending > left ? Math.max(pending - left, sliceOf(change, affordable)) : 0;
    bill.held = closes ? 0 : Math.max(leasedWork(run).length, left + Math.min(affordable, wanted));
    bill.starved = pending > bill.held ? (starved ?? placeInLine(change)) : undefined;
    posting.heldMicroUsd = (bill.held - held) * stepMicroUsd;
    if (starved !== bill.starved) posting.waiter = { place: starved ?? bill.starved ?? "", joins: !starved };
    if (bill.held === held && !unposted.steps && !posting.waiter) return undefined;
  }
  bill.unposted = emptyMeter();
  alongside.posting = posting;
  return undefined;
}
