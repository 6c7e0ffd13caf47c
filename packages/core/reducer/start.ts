import { inheritJournal } from "../functions/forks.ts";
import type { Change } from "../record/change.ts";
import type { Start } from "../record/inputs.ts";
import type { Inheritance } from "../record/kept.ts";
import type { Run } from "../record/run.ts";
import { FORMAT } from "../record/run.ts";
import { SUMMARY } from "../schema/compaction.ts";
import { overwritten, type Plan } from "../schema/program.ts";
import { emptyBlock } from "../steps/block.ts";
import { saveCheckpoint } from "../steps/kept.ts";
import { START } from "../values/cursor.ts";
import type { Json } from "../values/json.ts";
import { noPages } from "../values/pages.ts";
import { setSlots } from "../values/scope.ts";
import { emptyMeter } from "../values/usage.ts";
import { obey } from "./lifecycle.ts";
/** A run before its first commit. */
export function blankRun(
  {
    tenant,
    runId,
    uid,
    manifestHash,
    requestHash,
    budget,
    deadline,
    stepMicroUsd,
    modelMultiplier,
    prepaid,
    parent,
    lineage,
    hooks = [],
    inherits,
  }: Start,
  { settings }: Plan,
  now: number,
): Run {
  return {
    format: FORMAT,
    version: 0,
    tenant,
    runId,
    uid,
    agent: settings.manifest.id,
    manifestHash,
    requestHash,
    settings: "",
    status: "queued",
    cursor: START,
    createdAt: now,
    updatedAt: now,
    activeMs: 0,
    deadline,
    serial: 0,
    root: emptyBlock(),
    tasks: [],
    waits: [],
    children: [],
    usage: emptyMeter(),
    settled: 0,
    budget,
    bill: {
      stepMicroUsd,
      modelMultiplier,
      unposted: emptyMeter(),
      held: prepaid && (stepMicroUsd > 0 || modelMultiplier) ? 0 : undefined,
    },
    fork: inherits?.fork,
    gate: settings.flow?.debounce && !inherits ? "debounce" : settings.flow && "places",
    parent: parent && { ...parent, serial: 0, resumes: 0, news: 0, reported: 0 },
    lineage,
    callback: settings.callback && { sent: START, owed: START, failures: 0, total: 0, done: 0 },
    turn: settings.session && { stage: "new", hooks, modelCalls: 0, futileRounds: 0 },
  };
}

function inherit(
  { run, plan, values }: Change,
  { serial, acted, numbersKeys, signals, summary, kept }: Inheritance,
): void {
  Object.assign(run, { serial, acted, numbersKeys, signals });
  if (!plan.program.manifest.function) run.root.kept = values.put(kept);
  if (summary) setSlots(values, run.root.scope, { [SUMMARY]: summary });
}

function startFunction(change: Change, variables: Start["variables"], inherits: Inheritance | undefined): void {
  const { run, values } = change;
  const input = values.put(Object.fromEntries(variables.map(({ key, value }) => [key, values.put(value)])));
  run.function = { input, journal: noPages(), bytes: 0, seen: 0, actedOn: 0, begun: 0, wakes: true };
  if (inherits) inheritJournal(change, run.function, inherits);
}

export function start(change: Change, { variables, order, inherits }: Start): void {
  const { run, values, plan } = change;
  run.settings = values.store(plan.settings as Json);
  run.metadata = plan.settings.metadata && values.put(plan.settings.metadata);
  const given = variables.map(({ key, value }) => [key.toLowerCase(), values.put(value)] as const);
  if (given.length) setSlots(values, run.root.scope, Object.fromEntries(given));
  if (!run.parent && (inherits || overwritten(plan.program).length))
    saveCheckpoint(change, 0, Object.fromEntries(given));
  if (inherits) inherit(change, inherits);
  const messages = plan.settings.messages && { count: plan.settings.messages.length };
  change.emit("run.started", undefined, {
    manifestId: run.agent,
    startStepIndex: 0,
    messages,
    forkedFrom: run.fork?.from,
  });
  if (plan.program.manifest.function) startFunction(change, variables, inherits);
  if (order) obey(change, order);
}
