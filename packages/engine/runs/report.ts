import { pendingApprovals } from "../../core/record/approvals.ts";
import { childrenInDoubt, openDoubts } from "../../core/record/doubts.ts";
import type { Input, Report } from "../../core/record/inputs.ts";
import { isBusy, type Run } from "../../core/record/run.ts";
import { tallyOf } from "../../core/record/tree-limits.ts";
import type { CalledAgentResult } from "../../core/sessions/turn.ts";
import { readTurn } from "../../core/turns/values.ts";
import type { Json } from "../../core/values/json.ts";
import type { Values } from "../../core/values/slots.ts";
import type { Engine } from "../host/engine.ts";
import { LogReader } from "../store/log.ts";
import { send } from "./apply.ts";
import type { RunKey } from "./records.ts";

/** A parent keeps the approvals of up to 64 children. It shows larger values by their URL. */
const REPORTED = { eachBytes: 256 * 1024, allBytes: 256 * 1024 };

function doubtsOf(run: Run, values: Values): string[] | undefined {
  const open = openDoubts({ run, values });
  return open.length || run.abandoned || childrenInDoubt(run).length ? open : undefined;
}

function resultOf({ stop, turn }: Run, values: Values): Pick<Report, "output" | "changes"> {
  const output = stop?.output && values.get(stop.output);
  if (!turn) return { output };
  const result: CalledAgentResult = { output };
  return {
    output: stop?.reason === "completed" ? (result as Json) : output,
    changes: readTurn(values, turn, "changes"),
  };
}

/** Tells the parent how this run stands, and gives the parent. A parent ignores any report older than its last. */
export async function reportToParent(
  engine: Engine,
  run: Run,
  log = new LogReader(engine, run),
): Promise<Run | undefined> {
  const { tenant, parent, status, stopReason, stop, usage } = run;
  if (!parent) return undefined;
  const report = await log.read(
    (values): Report => ({
      child: parent.child,
      serial: parent.serial,
      version: parent.news,
      // A cancelled run has stopped before its children have, and the parent must still hear what they used.
      status: isBusy(run) ? "running" : status,
      stopReason,
      usage,
      error: stop?.error,
      ...resultOf(run, values),
      tally: tallyOf(run),
      acted: run.acted,
      approvals: pendingApprovals(values, run, REPORTED),
      doubts: doubtsOf(run, values),
    }),
  );
  return send(engine, { tenant, runId: parent.runId }, { type: "report", uid: parent.uid, report });
}

/** As `send`, and the parents are told at once, so that the caller never reads a root that still waits for this. */
export async function sendAndReport(engine: Engine, key: RunKey, input: Input): Promise<void> {
  for (let run = await send(engine, key, input); run?.parent; ) run = await reportToParent(engine, run);
}
