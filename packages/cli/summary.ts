import path from "node:path";
import type { Approval, RunView } from "../engine/runs/views/shapes.ts";
import { remediesFor } from "../sdk/engines/remedy.ts";
import type { TargetFlags } from "./flags.ts";
import { quote, sameTarget } from "./target.ts";
import { dollars, inertLine, plural, type Style } from "./terminal.ts";

export const STYLE_OF: Record<RunView["status"], Style> = {
  queued: "dim",
  running: "cyan",
  suspended: "yellow",
  completed: "green",
  failed: "red",
  cancelled: "red",
};

export function stateOf({ status, stopReason, waits = [], forkedTo, rerunBy }: RunView): string {
  if (forkedTo || rerunBy) return `${status} (${forkedTo ? "taken over" : "run again"})`;
  const wait = waits.find(({ kind }) => kind === "queue" || kind === "provider");
  const waiting =
    wait && inertLine(wait.provider ? `waiting for ${wait.provider}` : `waiting in a ${wait.queue} queue`);
  const why = stopReason ?? waiting ?? status;
  return why === status ? status : `${status} (${why})`;
}

export const costOf = ({ usage, chargedMicroUsd }: RunView): string =>
  `${plural(usage.steps, "step")}, ${plural(usage.totalTokens, "token")}, ${dollars(chargedMicroUsd)}`;

/** Whole, however long: nobody should approve arguments that they were not shown. */
export function askedOf({ prompt, promptUrl, toolName, input, inputUrl, reason }: Approval): string {
  const elsewhere = (url: string): string => `(too large to show: read ${new URL(url).pathname})`;
  const asked = promptUrl
    ? elsewhere(promptUrl)
    : (prompt ?? `${toolName} ${inputUrl ? elsewhere(inputUrl) : JSON.stringify(input)}`);
  return inertLine(`${asked}${reason ? ` (${reason})` : ""}`);
}

/** The irreversible calls that a stopped run may or may not have made. */
export const doubtsOf = ({ callsInDoubt = [] }: RunView): string[] =>
  callsInDoubt.map(({ callId, toolName, stepId, input, inputStart, idempotencyKey }) =>
    inertLine(
      `In doubt: ${[toolName ?? stepId, inputStart ? `${inputStart}…` : JSON.stringify(input)].join(" ").trim()} (${callId}, key ${idempotencyKey})`,
    ),
  );

/** A stack as lines to print, with short paths. */
export const framesOf = (stack: unknown): string[] =>
  typeof stack === "string"
    ? stack.split("\n").map((frame) => `      ${inertLine(frame.replace(process.cwd() + path.sep, ""))}`)
    : [];

/** The commands that take a stopped run further. */
export const adviceFor = (run: RunView, flags: TargetFlags): string[] => [...doubtsOf(run), ...nextSteps(run, flags)];

const REMEDIES = {
  resume: "Once the cause is gone, go on from the task that failed, with the same manifest:",
  fork: "To fix the manifest or a variable, and keep the work that is done (name the file too, unless it is deployed):",
};

function nextSteps(run: RunView, flags: TargetFlags): string[] {
  const { runId, status, stopReason, error, approvals, waits, usage, budget, forkedTo, parentRunId } = run;
  const command = (words: string): string => `  stepwell ${words}${sameTarget(flags)}`;
  if (forkedTo) return ["A fork has taken it over:", command(`inspect ${forkedTo}`)];
  if (run.rerunBy) return ["A fork has run it again from a step:", command(`inspect ${run.rerunBy.at(-1)}`)];
  if (parentRunId && status === "failed")
    return ["A sub-run goes on with its parent:", command(`inspect ${parentRunId}`)];
  const from = error?.details?.forkFrom;
  if (typeof from === "string")
    return ["Once the cause is gone, run it again from that step:", command(`fork ${runId} --from ${quote(from)}`)];
  const decisions = approvals.flatMap((approval) => [
    `Waiting for approval: ${askedOf(approval)}`,
    ...["approve", "deny"].map((verb) => command(`${verb} ${runId} ${approval.id}`)),
  ]);
  switch (stopReason) {
    case "budget_exhausted": {
      const isTokens = usage.totalTokens >= (budget?.maxTotalTokens ?? Number.POSITIVE_INFINITY);
      const more = isTokens ? `--max-total-tokens ${usage.totalTokens * 2}` : "--max-cost-usd DOLLARS";
      return ["To go on, raise the budget:", command(`resume ${runId} ${more}`)];
    }
    case "sleeping":
    case "awaiting_signal":
      return [
        ...waits.flatMap(({ kind, stepId, until, signal = [], key }) => {
          const names = [signal].flat();
          if (kind !== "signal") return inertLine(`The step ${stepId} sleeps until ${until}.`);
          const what = `${names.join(" or ")}${key ? ` for ${key}` : ""}${until ? `, until ${until}` : ""}`;
          return [
            inertLine(`The step ${stepId} waits for ${what}. To send it:`),
            command(`signal ${names[0]} --run ${runId}`),
          ];
        }),
        ...(flags.url || !waits.some((wait) => wait.until && !wait.runId)
          ? []
          : ["Its time comes while `stepwell serve` runs on this store, or at a later:", command(`resume ${runId}`)]),
      ];
    case "credit_exhausted":
      return ["The run goes on when its tenant has credit again (stepwell tenants credit)."];
    case "outcome_unknown":
      return [
        "Find out whether the call took effect, then:",
        command(`resume ${runId} --call ${error?.details?.callId} --outcome JSON`),
        command(`resume ${runId} --call ${error?.details?.callId} --outcome-error TEXT`),
        command(`resume ${runId} --call ${error?.details?.callId} --retry`),
      ];
    default:
      return status === "failed"
        ? remediesFor(run).flatMap((remedy) => [REMEDIES[remedy], command(`${remedy} ${runId}`)])
        : decisions;
  }
}
