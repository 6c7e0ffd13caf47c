import { keptBefore } from "../../core/forks/fit.ts";
import { gather, keptSteps } from "../../core/forks/gather.ts";
import { calledBefore, gatherFunction } from "../../core/functions/forks.ts";
import { childRunId } from "../../core/record/children.ts";
import { generationOf, type Inheritance, identityOf, type Kept, type KeptChild } from "../../core/record/kept.ts";
import { isFinal, type Run } from "../../core/record/run.ts";
import { takenOnly } from "../../core/record/signals.ts";
import { handOverRefusal } from "../../core/reducer/requests.ts";
import { SUMMARY } from "../../core/schema/compaction.ts";
import type { Plan, Program } from "../../core/schema/program.ts";
import { type Cursor, compareCursors } from "../../core/values/cursor.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { copyOf } from "../../core/values/json.ts";
import { findSlot } from "../../core/values/scope.ts";
import type { Engine } from "../host/engine.ts";
import { loadRun } from "../runs/records.ts";
import { LogReader } from "../store/log.ts";
import { type History, readSteps } from "./history.ts";

/** A stopped run, with all that its log and its record say of its work. */
export type Original = { run: Run; plan: Plan; log: LogReader; history: History; kept: Kept };

/** Each fork adds an entry to the record, and a copy of one more log. */
const MAX_GENERATIONS = 100;

export async function readOriginal(engine: Engine, run: Run): Promise<Original> {
  const log = new LogReader(engine, run);
  const plan = await log.plan();
  const history = await readSteps(engine, run, plan.program);
  const { ended } = history;
  const kept = await log.read((values) => {
    const source = { run, plan, values, ended };
    return run.function ? gatherFunction(source, run.function) : gather(source, plan.program.roots, run.root);
  });
  return { run, plan, log, history, kept: copyOf(kept) };
}

/** Until its logs have been copied, an inheritance has the uid under which they lie now. */
async function inheritanceOf(
  { run, log }: Original,
  kept: Kept,
  cursor: Cursor,
  keepBelow = run.serial + 1,
): Promise<Inheritance> {
  const { runId, uid, serial, settings, manifestHash } = run;
  if (generationOf(run) >= MAX_GENERATIONS) {
    const message = `The run is the last of ${MAX_GENERATIONS} forks in a row, which is the limit. Submit a new run.`;
    throw new StepwellError("conflict", "FORK_LIMIT_EXCEEDED", message);
  }
  const summary = await log.read((values) => findSlot(values, [run.root.scope], SUMMARY));
  const logs = [...(run.fork?.logs ?? []), { cursor, settings, manifestHash }];
  const journal = run.function && { journal: run.function.journal, bytes: run.function.bytes, keepBelow };
  return { uid, serial, kept, summary, function: journal, fork: { from: runId, logs, after: serial } };
}

/** A child that had not ended is taken over with its parent. One that was never started has only what it was to inherit. */
async function inheritChild(engine: Engine, parent: Run, child: KeptChild): Promise<void> {
  const run = await loadRun(engine.table, { tenant: parent.tenant, runId: childRunId(parent, child.id) });
  if (run) child.inherits = await takeOver(engine, await readOriginal(engine, run));
}

/** All of a failed run's work, with that of its sub-runs. */
export async function takeOver(engine: Engine, original: Original): Promise<Inheritance> {
  const { run, kept, log } = original;
  const refusal = await log.read((values) => handOverRefusal({ run, values }));
  if (refusal) throw refusal;
  const children = keptSteps(kept).flatMap((step) => step.children ?? []);
  for (const child of children) if (!isFinal(child.status)) await inheritChild(engine, run, child);
  const { fork, ...rest } = await inheritanceOf(original, kept, run.cursor);
  const { acted, numbersKeys, signals } = run;
  return { ...rest, acted, numbersKeys, signals, fork: { ...fork, identity: identityOf(run) } };
}

/** The work before the step `from` of the new program. The log is needed only as far as that goes. */
export async function inheritBefore(original: Original, from: string, program: Program): Promise<Inheritance> {
  const { run, plan, log, history } = original;
  const { kept, keepBelow } = run.function
    ? calledBefore(from, original.kept)
    : { kept: keptBefore(from, original.kept, plan.program, program), keepBelow: undefined };
  const ids = Object.keys(kept);
  const later = (a: Cursor, b: Cursor): Cursor => (compareCursors(a, b) < 0 ? b : a);
  // A summary of the conversation is made before the first step, so it goes with that.
  const cursor = ids.map((id) => history.ends.get(id) ?? history.begun).reduce(later, history.begun);
  // The pages of a function's journal may have been written at any later time.
  const { summary, ...rest } = await inheritanceOf(original, kept, run.function ? run.cursor : cursor, keepBelow);
  const channels = ids.flatMap((id) => history.heard.get(id) ?? []);
  const signals = channels.length ? await log.read((values) => takenOnly(values, run, channels)) : undefined;
  return { ...rest, signals, summary: ids.some((id) => history.ends.has(id)) ? summary : undefined };
}

/** An inheritance, and those of its sub-runs at any depth. */
export const inheritancesIn = (inheritance: Inheritance): Inheritance[] => [
  inheritance,
  ...keptSteps(inheritance.kept)
    .flatMap((step) => step.children ?? [])
    .flatMap(({ inherits }) => (inherits ? inheritancesIn(inherits) : [])),
];
