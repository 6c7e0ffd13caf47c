import type { Launch } from "../../core/record/children.ts";
import { childRunId, depthOf, manifestOf, submittedAt } from "../../core/record/children.ts";
import type { Order } from "../../core/record/inputs.ts";
import type { Allowance, Child } from "../../core/record/run.ts";
import { treeTally } from "../../core/record/tree-limits.ts";
import { bindInputs, withGoal } from "../../core/schema/bind.ts";
import { nodeAt, type Plan, type Settings } from "../../core/schema/program.ts";
import type { Turn } from "../../core/sessions/turn.ts";
import { agentToolOf, turnOf } from "../../core/sessions/turn.ts";
import { invalid } from "../../core/values/errors.ts";
import type { JsonObject } from "../../core/values/json.ts";
import { admit } from "../admission/rate-limit.ts";
import type { Engine } from "../host/engine.ts";
import { failOnFault, send } from "../runs/apply.ts";
import type { Assignment, Performer } from "../runs/assignment.ts";
import { createRun } from "../runs/create.ts";
import { loadRun, type RunKey, requireRun } from "../runs/records.ts";
import { reportToParent } from "../runs/report.ts";
import { LogReader } from "../store/log.ts";
import { flowFor, handedDown } from "../submit/flow.ts";
import { traceparentOf } from "../telemetry/ids.ts";

/** Chores are retried without end, so a parent would wait for ever on a message that can never get through. */
const orFail = <T>(engine: Engine, parent: RunKey, message: Promise<T>): Promise<T> =>
  message.catch(async (error: unknown) => {
    await failOnFault(engine, parent, error);
    throw error;
  });

export const report: Performer<"report"> = async ({ engine, run, log }) => {
  const { runId = "", uid } = run.parent ?? {};
  await orFail(engine, { tenant: run.tenant, runId, uid }, reportToParent(engine, run, log));
  return { type: "done", upTo: run.version };
};

/** An agent that a turn calls as a tool is a turn too, on the same session, with events of its own. */
function calledTurn(plan: Plan, launch: Launch): Turn | undefined {
  const called = "agent" in launch && agentToolOf(plan, launch.agent);
  if (!called) return undefined;
  const { key, home, plugins, runConfig } = turnOf(plan);
  const message = { role: "user", parts: [{ text: launch.goal }] };
  return { key, home, plugins, runConfig, agent: called.agent, message };
}

async function limitsOfRoot({
  engine,
  run,
}: Assignment<"direct">): Promise<{ budget?: Allowance; retentionMs?: number }> {
  const root = run.parent ? await requireRun(engine.table, { tenant: run.tenant, runId: run.parent.root.runId }) : run;
  return { budget: root.budget, retentionMs: (await new LogReader(engine, root).plan()).settings.retentionMs };
}

async function startChild(assignment: Assignment<"direct">, child: Child, order: Order): Promise<boolean> {
  const { engine, run, plan, log } = assignment;
  const launch = await log.read((values) => values.get(child.launch));
  const manifest = withGoal(manifestOf(plan, launch), launch);
  const bound = bindInputs(manifest, launch);
  if ("issues" in bound) throw invalid(bound.code, bound.issues);
  const { agents, profiles, width, stream, policy, traced, origin, confidential, forbiddenTools = [] } = plan.settings;
  const caller = child.owner && nodeAt(plan.program, child.owner.step).step;
  const { model, maxSteps } = plan.settings.changes ?? {};
  const settings: Settings = {
    ...{ manifest, agents, profiles, width, stream, policy, traced, origin, confidential },
    flow: flowFor(run.tenant, manifest, bound.variables, child.detached ? undefined : handedDown(plan.settings.flow)),
    terms: plan.settings.terms,
    // The manifests were changed when they were pinned. A function's steps are changed as it calls them.
    changes: model || maxSteps ? { model, maxSteps } : undefined,
    traceparent: traceparentOf(run, plan.settings, `child ${childRunId(run, child.id)}`),
    messages: bound.messages,
    compaction: bound.compaction,
    forbiddenTools: [...forbiddenTools, ...((caller?.type === "prompt" && caller.contract?.forbiddenTools) || [])],
    timeoutMs: plan.settings.timeoutMs,
    session: calledTurn(plan, launch) as JsonObject | undefined,
  };
  const { tenant, runId, uid, agent, bill, parent: above } = run;
  const lineage = { submittedAt: submittedAt(run), depth: depthOf(run) + 1 };
  const root = above?.root ?? { runId, uid, agent, identity: run.fork?.identity };
  const parent = {
    runId,
    uid,
    child: child.id,
    depth: lineage.depth,
    root,
    width: child.width,
    spent: treeTally(run),
  };
  const price = {
    stepMicroUsd: bill.stepMicroUsd,
    modelMultiplier: bill.modelMultiplier,
    prepaid: bill.held !== undefined,
  };
  const id = childRunId(run, child.id);
  const start = { tenant, runId: id, variables: bound.variables, lineage, ...price };
  // The key outlives the child, so a worker that stalls here cannot start it again after a delete.
  const keys = [`child\0${id}`];
  if (!child.detached) {
    const { inherits } = launch;
    const created = await createRun(
      engine,
      { ...start, deadline: run.deadline, parent, order, inherits },
      settings,
      keys,
    );
    // A fork's uid is fixed, so a worker with an earlier order may have been the one that created it.
    return "run" in created && !inherits;
  }

  // It is outside the limits of this tree, so it counts as a submission, and has a budget of its own.
  await admit(engine, tenant, "submissions");
  const { budget, retentionMs } = await limitsOfRoot(assignment);
  const own = { ...settings, retentionMs, metadata: { startedBy: runId } };
  return "run" in (await createRun(engine, { ...start, budget }, own, keys));
}

/** A child that is to be cancelled is created all the same, so that a late copy of an earlier directive cannot start it. */
export const directChild: Performer<"direct"> = async (assignment) => {
  const { engine, run, log, task } = assignment;
  const child = run.children.find(({ id }) => id === task.job.child);
  if (!child) return { type: "done" };
  const { resolution, ...directive } = child.directive;
  const order = {
    ...directive,
    resolution: resolution && (await log.read((values) => values.get(resolution))),
  };
  const key = { tenant: run.tenant, runId: childRunId(run, child.id) };
  const created =
    !(await loadRun(engine.table, key)) && (await orFail(engine, run, startChild(assignment, child, order)));
  if (!created && !child.detached) await orFail(engine, run, send(engine, key, { type: "direct", order }));
  return { type: "done", upTo: order.serial };
};
