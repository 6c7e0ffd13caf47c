import type { Fate } from "../../core/record/approvals.ts";
import { APPROVAL_VALUES, approvalRoute } from "../../core/record/approvals.ts";
import { childRunId } from "../../core/record/children.ts";
import type { Decision, Run } from "../../core/record/run.ts";
import { openApprovals } from "../../core/record/waits.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Json } from "../../core/values/json.ts";
import { findSlot } from "../../core/values/scope.ts";
import type { Engine } from "../host/engine.ts";
import { fateInLog } from "../migrations/approvals.ts";
import { LogReader } from "../store/log.ts";
import { send } from "./apply.ts";
import { loadRun, type RunKey, requireRun } from "./records.ts";
import { sendAndReport } from "./report.ts";

export type Answer = Omit<Decision, "respondedAt" | "expired">;

/** With the hash of the arguments, if the approver corrected them. */
async function fateOf(engine: Engine, run: Run, wait: number): Promise<[Fate | undefined, string?]> {
  const slot = await new LogReader(engine, run).read((values) => findSlot(values, [run.fates ?? {}], String(wait)));
  return slot && "is" in slot ? (String(slot.is).split(" ") as [Fate, string?]) : [await fateInLog(engine, run, wait)];
}

const FATES: Record<Fate, string> = {
  undecided: "was closed when its run stopped",
  expired: "has expired",
  approved: "was already approved",
  refused: "was already refused",
};

async function parentOf({ table }: Engine, { tenant, parent }: Run): Promise<Run | undefined> {
  return parent && loadRun(table, { tenant, runId: parent.runId });
}

/** A cancel reaches a child a moment after it is committed, and the child's approvals must be closed from the start. */
async function isWanted(engine: Engine, run: Run): Promise<boolean> {
  if (!run.parent) return true;
  const parent = await parentOf(engine, run);
  const link = parent?.children.find(({ id }) => id === run.parent?.child);
  return parent !== undefined && link?.directive.want === "run" && isWanted(engine, parent);
}

const approvalNotFound = ({ runId }: RunKey, id: string): StepwellError =>
  new StepwellError(
    "not_found",
    "APPROVAL_NOT_FOUND",
    `The run ${runId} has no approval ${id}. Its open ones are listed in \`approvals\`.`,
  );

/** The run of the tree that asked for an approval, and the approval's wait there. */
export async function askerOf(engine: Engine, key: RunKey, id: string): Promise<{ run: Run; wait: number }> {
  let run: Run | undefined = await requireRun(engine.table, key);
  const route = approvalRoute(id);
  const wait = route?.pop();
  for (const child of route ?? [])
    run = run && (await loadRun(engine.table, { ...key, runId: childRunId(run, child) }));
  if (!run || wait === undefined) throw approvalNotFound(key, id);
  return { run, wait };
}

/** One of an open approval's values, whatever its size. */
export async function approvalValue(engine: Engine, key: RunKey, id: string, name: string): Promise<Json> {
  const { run, wait } = await askerOf(engine, key, id);
  const request = openApprovals(run).find((open) => open.id === wait)?.request;
  const slot = request && "fields" in request && APPROVAL_VALUES.includes(name) && request.fields[name];
  if (!slot) throw approvalNotFound(key, `${id} with a ${name}`);
  return new LogReader(engine, run).read((values) => values.get(slot));
}

/** Decides an approval of a run or of one of its sub-runs. Of any number of decisions, exactly one is committed. */
export async function decideApproval(engine: Engine, key: RunKey, id: string, answer: Answer): Promise<void> {
  const { run, wait } = await askerOf(engine, key, id);

  try {
    if (await isWanted(engine, run)) {
      await sendAndReport(engine, run, { type: "decide", wait, ...answer });
      return;
    }
  } catch (error) {
    if (!(error instanceof StepwellError && error.code === "APPROVAL_CLOSED")) throw error;
  }
  // If the deadline has passed unnoticed, this puts the expiry in the log.
  const current = (await send(engine, run, { type: "tick" })) ?? run;
  const [fate, hash] = await fateOf(engine, current, wait);
  if (!fate) throw approvalNotFound(key, id);
  const hasOtherInput = fate === "approved" && answer.approved && hash !== answer.correction?.hash;
  if (answer.approved ? fate === "approved" && !hasOtherInput : fate === "refused" || fate === "expired") return;
  const message = `The approval ${id} ${FATES[fate]}${hasOtherInput ? " with other arguments" : ""}, so this decision has no effect.`;
  throw new StepwellError("conflict", "APPROVAL_CLOSED", message);
}
