import type { Run } from "../../core/record/run.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { forkRun } from "../forks/fork.ts";
import type { Engine } from "../host/engine.ts";
import { send } from "../runs/apply.ts";
import { deleteRun } from "../runs/delete.ts";
import { loadRun, runNotFound } from "../runs/records.ts";
import { resumeRun } from "../runs/resume.ts";
import type { BulkAction, Job, MatchedRun } from "./store.ts";

/** Each can be done twice and count once, since a batch is done again after a crash. Gives the run that it has set going. */
type Action = (engine: Engine, job: Job, target: MatchedRun) => Promise<string | undefined>;

async function runOf({ table }: Engine, { tenant }: Job, [runId, uid]: MatchedRun): Promise<Run | undefined> {
  const run = await loadRun(table, { tenant, runId });
  return run && run.uid === uid && !run.deleted ? run : undefined;
}

async function requireTarget(engine: Engine, job: Job, target: MatchedRun): Promise<Run> {
  const run = await runOf(engine, job, target);
  if (run) return run;
  throw runNotFound(target[0]);
}

/** Going on would ask for the approval again, of someone who may not know that it was refused. */
function leaveIfDenied(run: Run | undefined, [, , attempt]: MatchedRun): void {
  const isDenied = ["APPROVAL_REJECTED", "SUB_RUN_CANCELLED"].includes(run?.stop?.error?.code ?? "");
  if (!isDenied || run?.cursor.attempt !== attempt) return;
  const message = "It was denied, or its sub-run was cancelled, so it was left alone. Resume or fork it by itself.";
  throw new StepwellError("conflict", "RUN_DENIED", message);
}

export const ACTIONS: Record<BulkAction, Action> = {
  async resume(engine, job, target) {
    const run = await requireTarget(engine, job, target);
    leaveIfDenied(run, target);
    await resumeRun(engine, run, {}, { keyId: job.keyId, idempotencyKey: job.bulkId });
    return run.runId;
  },

  async fork(engine, job, target) {
    const [{ tenant, bulkId, origin }, [runId, uid]] = [job, target];
    leaveIfDenied(await runOf(engine, job, target), target);
    return (await forkRun(engine, { tenant, runId, uid }, { request: {}, key: bulkId, origin })).runId;
  },

  async cancel(engine, job, target) {
    const run = await send(engine, await requireTarget(engine, job, target), { type: "cancel" });
    if (run?.stop?.reason === "cancelled") return undefined;
    throw new StepwellError(
      "conflict",
      "RUN_FINISHED",
      `The run had ended (${run?.stop?.reason}), so there was nothing to cancel.`,
    );
  },

  async delete(engine, job, target) {
    const run = await runOf(engine, job, target);
    const [, , attempt, status] = target;
    if (run && (run.cursor.attempt !== attempt || run.status !== status))
      throw new StepwellError(
        "conflict",
        "RUN_CHANGED",
        `The run has gone on since it matched, and is ${run.status}. It was not deleted.`,
      );
    if (run?.stopReason === "outcome_unknown" && job.stopReason !== run.stopReason) {
      const message =
        "The run has a call in doubt. Settle that, or filter by the stopReason outcome_unknown to delete such runs.";
      throw new StepwellError("conflict", "OUTCOME_REQUIRED", message);
    }
    if (run) await deleteRun(engine, run);
    return undefined;
  },
};
