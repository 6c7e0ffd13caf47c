import type { Change } from "./change.ts";
import type { StopReason } from "./run.ts";
import { isActive } from "./run.ts";
import { fundedWork, isReplaying, isWork, leasedWork, wantedWork } from "./tasks.ts";
import { needsLook, openApprovals, openSignalWaits, openWaits } from "./waits.ts";
/** Undefined while there is work. Suspended is never written as such: it means that the run has waits and no work. */
export function stopReasonOf({ run, unfinished }: Change): StopReason | undefined {
  const children = run.children.filter(({ owner }) => owner);
  const working = leasedWork(run).length > 0 || children.some(({ status }) => isActive(status));
  if (run.stop) return working && !run.stop.abrupt ? undefined : run.stop.reason;
  if (working || isReplaying(run) || fundedWork(run).length > 0 || (unfinished && isActive(run.status)))
    return undefined;
  if (wantedWork(run).length && !run.bill.starved) return undefined;
  const waits = openWaits(run);
  // A run is not said to wait for a signal until it has looked for one.
  const isLooking = openSignalWaits(run).some((wait) => !wait.listed || needsLook(wait));
  if (isLooking || waits.some((wait) => wait.kind === "sleep" && wait.brief)) return undefined;
  const below = children.map((child) => child.stop?.reason);
  if (openApprovals(run).length || below.includes("awaiting_approval")) return "awaiting_approval";
  if (wantedWork(run).length || below.includes("credit_exhausted")) return "credit_exhausted";
  if (run.tasks.some(isWork) || below.includes("budget_exhausted")) return "budget_exhausted";
  if (waits.some(({ kind }) => kind === "signal") || below.includes("awaiting_signal")) return "awaiting_signal";
  return waits.some(({ kind }) => kind === "sleep") || below.includes("sleeping") ? "sleeping" : undefined;
}
