import { StepwellError } from "../../core/values/errors.ts";
import type { Json, JsonObject } from "../../core/values/json.ts";
import type { RunView } from "../../engine/runs/views/shapes.ts";
import { type BudgetFlags, budgetOf, EXIT, jsonValue, textOrJson, type WatchFlags } from "../flags.ts";
import { askedOf, stateOf } from "../summary.ts";
import { withEngine } from "../target.ts";
import type { Io } from "../terminal.ts";
import { note, printJson } from "../terminal.ts";
import { checkDetach, watch } from "../watch.ts";

interface ResumeFlags extends WatchFlags, BudgetFlags {
  outcome?: { output: Json };
  outcomeError?: string;
  retry?: boolean;
  call?: string;
  by?: string;
  ifAttempt?: number;
  idempotencyKey?: string;
}

interface DecisionFlags extends WatchFlags {
  arguments?: JsonObject;
  response?: string;
  by?: string;
}

export function resume(io: Io, flags: ResumeFlags, runId: string): Promise<number> {
  checkDetach(flags);
  const outcome = flags.outcomeError === undefined ? flags.outcome : { error: flags.outcomeError };
  const { retry, call: callId, by: decidedBy, ifAttempt, idempotencyKey } = flags;
  const request = { runId, budget: budgetOf(flags), outcome, retry, callId, decidedBy, ifAttempt, idempotencyKey };
  return withEngine(io, flags, async (engine) => {
    try {
      return await watch(io, engine, await engine.resume(request), flags);
    } catch (error) {
      // After a crash, the resume is what finds this out. Show the run as it now stands.
      if (!(error instanceof StepwellError && error.code === "OUTCOME_REQUIRED") || flags.detach) throw error;
      const view = await engine.view({ runId });
      return watch(io, engine, view, flags, view.lastEventCursor);
    }
  });
}

function onlyApproval(view: RunView): string {
  const [first, second] = view.approvals;
  if (!first)
    throw new StepwellError(
      "conflict",
      "APPROVAL_NOT_FOUND",
      `The run is ${stateOf(view)}, and waits for no approval.`,
    );
  if (!second) return first.id;
  const choices = view.approvals.map((approval) => `  ${approval.id}  ${askedOf(approval)}`).join("\n");
  throw new StepwellError(
    "invalid",
    "APPROVAL_AMBIGUOUS",
    `The run waits for several approvals. Name one after the run's id:\n${choices}`,
  );
}

const decide =
  (approved: boolean) =>
  (io: Io, flags: DecisionFlags, runId: string, approvalId?: string): Promise<number> => {
    checkDetach(flags);
    const [input, response] = [flags.arguments, textOrJson(flags.response)];
    return withEngine(io, flags, async (engine) => {
      const view = await engine.view({ runId });
      await engine.decide(view, approvalId ?? onlyApproval(view), { approved, input, response, decidedBy: flags.by });
      return watch(io, engine, view, flags, view.lastEventCursor);
    });
  };

export const approve = decide(true);
export const deny = decide(false);

interface SignalFlags extends WatchFlags {
  key?: string;
  run?: string;
  data?: string;
  idempotencyKey?: string;
}

export function signal(io: Io, flags: SignalFlags, name: string): Promise<number> {
  checkDetach(flags);
  const { key, run: runId, idempotencyKey } = flags;
  const data = /^\s*[[{]/.test(flags.data ?? "") ? jsonValue(flags.data ?? "") : textOrJson(flags.data);
  return withEngine(io, flags, async (engine) => {
    if (runId !== undefined) {
      const view = await engine.view({ runId });
      await engine.signalRun(view, name, { data, idempotencyKey });
      if (!view.waits.some((wait) => [wait.signal].flat().includes(name)))
        note(io, `The run is not waiting for ${name}. The signal is kept for a later wait.`, "yellow");
      return watch(io, engine, view, flags, view.lastEventCursor);
    }
    const sent = await engine.signal(name, { key, data, idempotencyKey });
    if (flags.format === "pretty") note(io, `Sent ${name}${key === undefined ? "" : ` for ${key}`}.`);
    else printJson(io, sent, flags.format === "json" ? 2 : 0);
    return EXIT.completed;
  });
}
