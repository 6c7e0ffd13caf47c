import { bindInputs, type Given } from "../schema/bind.ts";
import type { StepKey } from "../schema/function-steps.ts";
import type { Manifest, SubRunStep } from "../schema/manifest.ts";
import { nodeAt, type Plan } from "../schema/program.ts";
import { listOf } from "../schema/request.ts";
import { failure, formatPath } from "../values/errors.ts";
import { own } from "../values/json.ts";
import { LIMITS } from "../values/limits.ts";
import { addUsage, emptyMeter } from "../values/usage.ts";
import { approvalId, approvalRoute } from "./approvals.ts";
import type { Change } from "./change.ts";
import type { Asked, OfCall } from "./events.ts";
import type { Report } from "./inputs.ts";
import type { Inheritance } from "./kept.ts";
import { type Child, type Directive, isActive, isFinal, type Run, type Stop } from "./run.ts";
import type { At } from "./step.ts";
import { budgetLeft, DIMENSIONS } from "./tasks.ts";
import { addTally, tooManySubRuns, treeTally, widthForChild } from "./tree-limits.ts";

/** What a child starts from: a pinned agent, or the manifest inside a sub-run step. */
export type Launch = Given & ({ agent: string } | { step: StepKey }) & { inherits?: Inheritance };

/** Derived, so that starting a child twice starts one. */
export const childRunId = (run: Pick<Run, "uid">, child: number): string => `run_${run.uid}_${child}`;

export function manifestOf({ program, settings }: Plan, launch: Launch): Manifest {
  const manifest =
    "agent" in launch ? own(settings.agents, launch.agent) : nodeAt<SubRunStep>(program, launch.step).step.manifest;
  if (!manifest) throw new Error("The run refers to an agent that was not pinned when it started.");
  return manifest;
}

export const depthOf = ({ lineage, parent }: Run): number => lineage?.depth ?? parent?.depth ?? 0;

export const submittedAt = ({ lineage, createdAt }: Run): number => lineage?.submittedAt ?? createdAt;

export function startChild(
  { change, owner, fanOut }: At,
  launch: Launch,
  details?: Partial<OfCall> & { detached?: boolean },
  keptId?: number,
): number | Stop {
  const { run, plan, values } = change;
  const detached = details?.detached;
  if (depthOf(run) >= LIMITS.subRunDepth) {
    const message = `Sub-runs are nested deeper than the limit of ${LIMITS.subRunDepth}. Look for agents that call each other without end.`;
    return { reason: "error", error: failure("SUB_RUN_TOO_DEEP", message) };
  }
  if (treeTally(run).subRuns >= LIMITS.subRunsPerRun) return { reason: "error", error: tooManySubRuns() };
  const bound = bindInputs(manifestOf(plan, launch), launch);
  if ("issues" in bound) {
    const causes = bound.issues.map(({ path, message }) => `${formatPath(path)}: ${message}`).join("; ");
    return { reason: "error", error: failure(bound.code, `The sub-run cannot start. ${causes}`) };
  }
  const budget =
    run.budget && Object.fromEntries(DIMENSIONS.flatMap((key) => (run.budget?.[key] === undefined ? [] : [[key, 0]])));
  const directive: Directive = { serial: 1, want: "run", resumes: 0, budget: detached ? undefined : budget };
  const id = keptId ?? change.nextId();
  run.subRuns = (run.subRuns ?? 0) + 1;
  run.children.push({
    id,
    owner,
    launch: values.put(launch),
    detached,
    directive,
    delivered: 0,
    seen: 0,
    status: "running",
    usage: emptyMeter(),
    width: detached ? 1 : widthForChild(run, fanOut),
  });
  change.emit("sub-run.started", owner, {
    childRunId: childRunId(run, id),
    hasInlineManifest: "step" in launch,
    hasManifestReference: "agent" in launch,
    mappedVariableCount: listOf(launch.variables).length,
    ...details,
  });
  return id;
}

/** Until the child answers this directive, what it said before is out of date, and it counts as running. */
export function direct(child: Child, changes: Partial<Directive>): void {
  if (isFinal(child.status)) return;
  child.directive = { ...child.directive, ...changes, serial: child.directive.serial + 1 };
  child.status = "running";
  delete child.stop;
}

/** A directive has reached its child. A detached one has then been started, which is all that its step waits for. */
export function noteDelivered(run: Run, child: Child, serial: number): void {
  child.delivered = serial;
  if (!child.detached) return;
  child.status = "completed";
  child.stop = { reason: "completed", output: { is: { runId: childRunId(run, child.id) } } };
}

/** The link stays until the child has stopped, so that the last of its usage is counted. */
export function dismiss(child: Child): void {
  delete child.owner;
  delete child.approvals;
  if (child.directive.want !== "cancel" && child.status !== "failed") direct(child, { want: "cancel" });
}

function unlink(run: Run, child: Child): void {
  run.children = run.children.filter((link) => link !== child);
  if (child.doubts) run.abandonedIn = [...(run.abandonedIn ?? []), child.id];
}

/** Forgets the dismissed children that have stopped. */
export function dropChildren({ run }: Change): void {
  for (const child of run.children)
    if (!child.owner && !isActive(child.status) && child.status !== "suspended") unlink(run, child);
}

/**
 * The child's end, once. A child that failed keeps its link, and goes on from where it failed when this run is resumed.
 * One that was cancelled is started anew, unless that could repeat its calls: then it keeps its link, and ends the same way.
 */
export function pollChild(change: Change, id: number): (Stop & Pick<Child, "usage">) | undefined {
  const { run } = change;
  const child = run.children.find((link) => link.id === id);
  if (!child?.stop || child.status === "suspended") return undefined;
  const { stop, usage, owner, status, acted } = child;
  if (status === "completed" || (status === "cancelled" && !acted)) unlink(run, child);
  if (child.detached) return { ...stop, usage };
  const data = {
    childRunId: child.was ?? childRunId(run, id),
    status,
    stopReason: stop.reason,
    hasOutput: stop.output !== undefined,
    artifactCount: child.artifacts ?? 0,
  };
  change.emit(status === "completed" ? "sub-run.completed" : "sub-run.failed", owner, data);
  if (status !== "cancelled") return { ...stop, usage };
  const advice = acted
    ? "It had made calls that a new start would repeat, so a resume cannot get past it. Submit a run for what is left."
    : "Resume this run to start it again.";
  const error = failure("SUB_RUN_CANCELLED", `The sub-run ${data.childRunId} was cancelled. ${advice}`);
  return { reason: "error", error, usage };
}

export function acceptReport(change: Change, report: Report): void {
  const { run, values } = change;
  const child = run.children.find(({ id }) => id === report.child);
  if (!child || report.version <= child.seen) return;
  child.seen = report.version;
  run.usage = addUsage(addUsage(run.usage, child.usage, -1), report.usage);
  child.usage = report.usage;
  run.below = addTally(addTally(run.below, child.tally, -1), report.tally);
  child.tally = report.tally;
  if (report.acted) run.acted = child.acted = true;

  const known = (child.approvals ? values.get(child.approvals) : []).map(({ id }) => id);
  const approvals = (child.owner ? report.approvals : []).map((approval) => ({
    ...(approval as Asked),
    id: approvalId([child.id, ...(approvalRoute(String(approval.id)) ?? [])]),
  }));
  child.approvals = approvals.length ? values.put(approvals) : undefined;
  for (const approval of approvals) {
    if (!known.includes(approval.id) && !run.stop)
      change.emit("approval.requested", child.owner, { ...approval, approvalId: approval.id });
  }

  if (report.serial < child.directive.serial && !isFinal(report.status)) return;
  // Storing an output again would add an event to a run that may have ended.
  const kept = child.stop?.reason === report.stopReason ? child.stop?.output : undefined;
  const output = report.output === undefined || !child.owner ? undefined : (kept ?? values.put(report.output));
  child.status = report.status;
  child.doubts = report.doubts;
  child.artifacts = Object.keys(report.changes?.artifactDelta ?? {}).length || undefined;
  child.stop =
    isActive(report.status) || !report.stopReason
      ? undefined
      : { reason: report.stopReason, error: report.error, output };
}

/** Gives each child that has used up its slice a part of what is left, and keeps a part back for the rest. */
export function shareBudget({ run }: Change): void {
  if (run.stop) return;
  const limited = DIMENSIONS.filter((dimension) => run.budget?.[dimension] !== undefined);
  const asking = run.children.filter(
    ({ detached, seen, directive, stop }) =>
      !detached && ((seen === 0 && directive.serial === 1) || stop?.reason === "budget_exhausted"),
  );
  for (const [at, child] of asking.entries()) {
    const { budget } = child.directive;
    const empty = limited.filter((dimension) => (budget?.[dimension] ?? 0) <= (child.usage[dimension] ?? 0));
    if (!empty.length || empty.some((dimension) => budgetLeft(run, dimension) <= 0)) continue;
    const slices = empty.map((dimension) => {
      const slice = Math.ceil(budgetLeft(run, dimension) / (asking.length - at + 1));
      return [dimension, (child.usage[dimension] ?? 0) + slice];
    });
    direct(child, { budget: { ...budget, ...Object.fromEntries(slices) } });
  }
}
