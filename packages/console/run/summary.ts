import type { StopReason } from "../../core/record/run.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import { count, money, plural } from "../format.ts";
import { REFUSALS } from "../timeline/notes.ts";
import { type Span, stateOf } from "../timeline/span.ts";

export const STOP_TITLES: Record<StopReason, string> = {
  completed: "Completed",
  awaiting_approval: "Awaiting approval",
  awaiting_signal: "Awaiting a signal",
  sleeping: "Sleeping",
  budget_exhausted: "Out of budget",
  credit_exhausted: "Out of credit",
  max_steps: "Too many steps",
  policy_denied: "Denied by policy",
  contract_failed: "Contract failed",
  outcome_unknown: "Outcome unknown",
  timeout: "Timed out",
  error: "Failed",
  cancelled: "Cancelled",
};

export const titleOf = ({ status, stopReason, error }: RunView): string =>
  stopReason ? (REFUSALS[error?.code ?? ""] ?? STOP_TITLES[stopReason]) : status === "queued" ? "Queued" : "Running";

export const modelCostOf = ({ usage }: RunView): number => Math.round((usage.estimatedCost ?? 0) * 1e6);

/** The clock of a suspended run goes on, as its timeline does. */
export const elapsedMs = ({ status, createdAt, stoppedAt }: RunView, now: number): number =>
  (stoppedAt && status !== "suspended" ? Date.parse(stoppedAt) : now) - Date.parse(createdAt);

function budgetSpent(run: RunView): string {
  const { maxTotalTokens, maxCostUsd } = run.budget ?? {};
  const spent = [
    maxTotalTokens !== undefined && `${count(run.usage.totalTokens)} of ${plural(maxTotalTokens, "token")}`,
    maxCostUsd !== undefined && `${money(modelCostOf(run))} of ${money(maxCostUsd * 1e6)}`,
  ];
  const fix = run.parentRunId ? "Its budget comes from its parent run, so resume that" : "Resume it";
  return `It has used ${spent.filter(Boolean).join(" and ")}. ${fix} with a higher budget.`;
}

export function describeWait(wait: RunView["waits"][number]): string {
  const { stepId, signal, key, until } = wait;
  const turn = describeTurn(wait);
  if (turn) return turn;
  const what = signal ? `waits for ${[signal].flat().join(" or ")}${key ? ` with the key ${key}` : ""}` : "sleeps";
  return `The step ${stepId} ${what}${until ? ` until ${new Date(until).toLocaleString()}` : ""}.`;
}

/** Why the run stopped and what to do about it. Undefined when the status says it all. */
export function whyStopped(run: RunView): string | undefined {
  if (run.forkedTo) return `A fork has taken it over. It had failed: ${run.error?.message}`;
  switch (run.stopReason) {
    case "awaiting_approval":
      return `A person must decide on ${run.approvals.map(({ toolName, stepId }) => toolName ?? stepId).join(", ")}.`;
    case "sleeping":
    case "awaiting_signal":
      return run.waits
        .filter(({ kind }) => kind !== "approval")
        .map(describeWait)
        .join(" ");
    case "budget_exhausted":
      return budgetSpent(run);
    case "credit_exhausted":
      return "The tenant's credit is spent. The run goes on by itself when credit is added.";
    default:
      return run.waits.map(describeTurn).find(Boolean) ?? run.error?.message;
  }
}

function describeTurn({ kind, queue, provider, reason }: RunView["waits"][number]): string | undefined {
  if (kind === "provider")
    return reason === "outage"
      ? `${provider} is not answering. The call is tried again.`
      : `It is waiting its turn within the limits of ${provider}.`;
  if (queue === "debounce") return "It starts unless a later run with its key comes first.";
  return (
    queue && `It is waiting for the ${queue === "session" ? "turns ahead of it in its session" : "runs ahead of it"}.`
  );
}

const VERBS: Partial<Record<Span["kind"], string>> = {
  model: "Asking",
  tool: "Calling",
  webhook: "Sending a",
  code: "Running",
  run: "Waiting for",
};

/** What a running run is doing: its innermost spans that have not ended. */
export function activityOf(root: Span): string | undefined {
  const isOpen = (span: Span): boolean => span.end === undefined && stateOf(span) !== "stopped";
  const innermost = (span: Span): Span[] => {
    const open = span.children.filter(isOpen);
    return open.length ? open.flatMap(innermost) : [span];
  };
  const [first, ...others] = root.children.filter(isOpen).flatMap(innermost);
  if (!first) return undefined;
  const verb = first.state === "waiting" ? "Waiting to retry" : (VERBS[first.kind] ?? "Starting");
  const what = first.kind === "approval" ? "Waiting for an approval" : `${verb} ${first.label}`;
  let step = first.parent;
  while (step && step.kind !== "step") step = step.parent;
  return `${what}${step ? ` in step ${step.label}` : ""}${others.length ? `, and ${others.length} more` : ""}`;
}
