import { calledBy } from "../../../core/flow/calls.ts";
import { pendingApprovals } from "../../../core/record/approvals.ts";
import { childRunId } from "../../../core/record/children.ts";
import { type CallInDoubt, childrenInDoubt, ownCallsInDoubt } from "../../../core/record/doubts.ts";
import { isActive, type Run } from "../../../core/record/run.ts";
import { isWork } from "../../../core/record/tasks.ts";
import { isForCalls, openWaits } from "../../../core/record/waits.ts";
import { callbacksOwed } from "../../../core/reducer/callbacks.ts";
import { kindOfQueue } from "../../../core/schema/flow.ts";
import { nodeAt } from "../../../core/schema/program.ts";
import type { JsonObject } from "../../../core/values/json.ts";
import { isoOf } from "../../../core/values/time.ts";
import { chargeFor } from "../../../core/values/usage.ts";
import type { Engine } from "../../host/engine.ts";
import { LogReader } from "../../store/log.ts";
import { loadRun } from "../records.ts";
import { isShown, runUrl, type Showing } from "./events.ts";
import { type Approval, type RunView, showUsage } from "./shapes.ts";

/** More than can be under way at once. The rest are the `call.abandoned` events of the runs that made them. */
const MAX_CALLS_SHOWN = 128;

/** The calls in doubt of a run and its sub-runs. Each run's record has its own. */
export async function callsInDoubt(engine: Engine, root: Run): Promise<CallInDoubt[]> {
  const calls: CallInDoubt[] = [];
  const gather = async (run: Run, isDropped: boolean): Promise<void> => {
    const log = new LogReader(engine, run);
    const mayHaveAny = run.abandoned || (run.stop && run.tasks.some(({ result }) => result));
    const own = mayHaveAny
      ? await log.plan().then((plan) => log.read((values) => ownCallsInDoubt({ run, plan, values })))
      : [];
    calls.push(...own.map((call) => (isDropped ? { ...call, abandoned: true } : call)));
    for (const id of childrenInDoubt(run)) {
      const child =
        calls.length < MAX_CALLS_SHOWN && (await loadRun(engine.table, { ...run, runId: childRunId(run, id) }));
      if (child) await gather(child, isDropped || !run.children.some((link) => link.id === id && link.owner));
    }
  };
  await gather(root, false);
  return calls.filter(({ abandoned }) => abandoned || !isActive(root.status)).slice(0, MAX_CALLS_SHOWN);
}

function showApproval(url: string, { omitted = [], ...approval }: JsonObject): Approval {
  const urls = (omitted as string[]).map((name) => [`${name}Url`, `${url}/approvals/${approval.id}/${name}`]);
  return { ...approval, ...Object.fromEntries(urls) };
}

async function showWaits(engine: Engine, run: Run, log = new LogReader(engine, run)): Promise<RunView["waits"]> {
  const waits = openWaits(run).filter((wait): boolean => !isForCalls(wait));
  const calls = run.stop
    ? []
    : run.tasks.filter(isWork).filter(({ held, trouble, lease }) => !lease && (held || trouble));
  const plan = calls.length || waits.some(({ owner }) => owner) ? await log.plan() : undefined;
  const shown: RunView["waits"] = waits.map((wait) => ({
    kind: wait.kind,
    stepId: wait.owner && plan && nodeAt(plan.program, wait.owner.step).step.id,
    until: wait.deadline === undefined ? undefined : isoOf(wait.deadline),
    ...(wait.kind === "signal" && { signal: wait.names.length > 1 ? wait.names : wait.names[0], key: wait.key }),
    ...(wait.kind === "queue" && { queue: kindOfQueue(wait.queue) }),
  }));
  for (const task of calls) {
    const { trouble, notBefore = 0 } = task;
    shown.push({
      kind: "provider",
      stepId: plan && nodeAt(plan.program, task.owner.step).step.id,
      provider: task.call?.provider ?? (plan && calledBy({ plan }, task, engine.host.config).provider),
      reason: !trouble ? "limit" : trouble.kind === "limit" ? "rate_limited" : "outage",
      until: notBefore > engine.clock.now() ? isoOf(notBefore) : undefined,
    });
  }
  for (const { id, owner, stop } of run.stop ? [] : run.children) {
    const isWaiting = owner && (stop?.reason === "sleeping" || stop?.reason === "awaiting_signal");
    const child = isWaiting && (await loadRun(engine.table, { ...run, runId: childRunId(run, id) }));
    if (child) shown.push(...(await showWaits(engine, child)).map((wait) => ({ runId: child.runId, ...wait })));
  }
  return shown;
}

export async function showRun(engine: Engine, run: Run, { origin, maxBytes }: Showing): Promise<RunView> {
  const { runId, agent, status, stopReason, usage, budget, cursor } = run;
  const { output, error } = (stopReason && run.stop) || {};
  const shown = output && isShown(output, maxBytes) ? output : undefined;
  const url = runUrl(origin, run);
  const log = new LogReader(engine, run);
  const loaded = await log.read((values) => ({
    output: shown && values.get(shown),
    approvals: pendingApprovals(values, run).map((approval) => showApproval(url, approval)),
    metadata: run.metadata && values.get(run.metadata),
  }));
  return {
    ...{ runId, agent, parentRunId: run.parent?.runId, status, stopReason, error },
    ...{ forkedFrom: run.fork?.from, forkedTo: run.forkedTo, rerunBy: run.rerunBy, isTurn: run.turn && true },
    ...loaded,
    outputUrl: output && !shown ? `${url}/output` : undefined,
    waits: await showWaits(engine, run, log),
    callsInDoubt: await callsInDoubt(engine, run),
    callbacksOwed: callbacksOwed(run),
    callbacksFailing: run.callback?.failing,
    usage: showUsage(usage),
    chargedMicroUsd: chargeFor(usage, run.bill.stepMicroUsd),
    budget: budget && {
      maxTotalTokens: budget.totalTokens,
      maxCostUsd: budget.costMicroUsd && budget.costMicroUsd / 1e6,
    },
    attempt: cursor.attempt,
    lastEventCursor: cursor,
    createdAt: isoOf(run.createdAt),
    updatedAt: isoOf(run.updatedAt),
    stoppedAt: run.stoppedAt === undefined ? undefined : isoOf(run.stoppedAt),
  };
}
