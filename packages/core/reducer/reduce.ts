import { decide, expireApprovals, openWaits } from "../record/approvals.ts";
import { type Addition, Change } from "../record/change.ts";
import { acceptReport, dropChildren, shareBudget } from "../record/children.ts";
import { putDoubtFirst } from "../record/doubts.ts";
import type { Input, Start } from "../record/inputs.ts";
import { FORMAT, isActive, type Run, type Task } from "../record/run.ts";
import { failed } from "../record/step.ts";
import { openTasks } from "../record/tasks.ts";
import type { Plan } from "../schema/program.ts";
import { emptyBlock } from "../steps/block.ts";
import { START } from "../values/cursor.ts";
import { type Failure, failureOf, StepwellError } from "../values/errors.ts";
import { copyOf, type Json } from "../values/json.ts";
import { setSlots } from "../values/scope.ts";
import { Missing, type Need, type Stored } from "../values/slots.ts";
import { emptyMeter } from "../values/usage.ts";
import { type Funds, type Posting, post } from "./billing.ts";
import { acceptResend } from "./callbacks.ts";
import { dueAt, scheduleChores } from "./chores.ts";
import { claim, leaseEnd, loseLeases } from "./leases.ts";
import { advance, cancel, interrupt, obey, stop } from "./lifecycle.ts";
import { giveHeadStart } from "./live.ts";
import { beginErasing, markDeleted, resume } from "./requests.ts";
import { noteNews, wakeTurn } from "./session.ts";
import { acceptBatch, settle } from "./settle.ts";
import { updateStatus } from "./status.ts";

export interface Context {
  plan: Plan;
  stored: Stored;
  funds?: Funds;
  now: number;
}

export type Reduction =
  /** `woken` are the tasks that this commit made claimable. Each needs a driver. `bytes` were read or added. */
  | { type: "changed"; run: Run; addition: Addition; posting?: Posting; woken: Task[]; bytes: number }
  | { type: "unchanged" }
  | { type: "rejected"; error: StepwellError }
  | { type: "needs"; values: Need[]; bytes: number }
  | { type: "needs funds" };

/** A run before its first commit. */
export function blankRun(
  { tenant, runId, uid, manifestHash, requestHash, budget, deadline, stepMicroUsd, prepaid, parent }: Start,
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
    bill: { stepMicroUsd, unposted: emptyMeter(), held: prepaid && stepMicroUsd > 0 ? 0 : undefined },
    parent: parent && { ...parent, serial: 0, resumes: 0, news: 0, told: 0 },
    callback: settings.callback && { sent: START, owed: START, failures: 0, total: 0, done: 0 },
    session: settings.session && { owed: 1, told: 0 },
  };
}

function start(change: Change, { variables, order }: Start): void {
  const { run, values, plan } = change;
  run.settings = values.store(plan.settings as Json);
  run.metadata = plan.settings.metadata && values.put(plan.settings.metadata);
  const given = variables.map(({ key, value }) => [key.toLowerCase(), values.put(value)]);
  if (given.length) setSlots(values, run.root.scope, Object.fromEntries(given));
  const messages = plan.settings.messages && { count: plan.settings.messages.length };
  change.emit("run.started", undefined, { manifestId: run.agent, startStepIndex: 0, messages });
  if (order) obey(change, order);
}

/** Applies what the input itself says. What follows from it is the same for every input. */
function accept(change: Change, input: Input): StepwellError | undefined {
  const { run } = change;
  const holder = "token" in input ? run.tasks.find((task) => task.lease?.token === input.token) : undefined;
  switch (input.type) {
    case "start":
      if (run.version === 0) start(change, input);
      break;
    case "claim":
      if (input.retried)
        loseLeases(change, ({ driver, token }) => driver === input.by.driver && token !== input.by.token);
      break;
    case "progress":
      if (holder) acceptBatch(change, holder, input);
      break;
    case "renew":
      if (holder?.lease) holder.lease.until = leaseEnd(holder, change.now);
      break;
    case "settle":
      if (holder) settle(change, holder, input.outcome);
      break;
    case "decide": {
      const { type: _, wait: id, ...answer } = input;
      const wait = openWaits(run).find((open) => open.id === id);
      if (!wait) return new StepwellError("conflict", "APPROVAL_CLOSED", "This approval is no longer open.");
      decide(change, wait, answer);
      break;
    }
    case "cancel":
      cancel(change);
      break;
    case "fault":
      change.faulted = isActive(run.status);
      if (change.faulted) interrupt(change, { ...(run.stop ?? failed(input.error)), abrupt: true });
      break;
    case "resume":
      return run.deleted ? undefined : resume(change, input);
    case "resent":
      acceptResend(change, input);
      break;
    case "report":
      if (input.uid === run.uid) acceptReport(change, input.report);
      break;
    case "direct":
      obey(change, input.order);
      break;
    case "tick":
      loseLeases(change, ({ token }) => input.gone?.includes(token) ?? false);
      break;
    case "delete":
      return (input.version ?? run.version) === run.version ? markDeleted(change) : undefined;
    case "wake":
      wakeTurn(run);
      break;
  }
  return undefined;
}

/** Whether a starved run asks for credit again. A nudge may stand for a wake-up that found the account busy. */
const wakes = (input: Input, { tasks }: Run): boolean =>
  input.type === "wake" ||
  input.type === "resume" ||
  (input.type === "settle" && tasks.some(({ job, lease }) => job.kind === "nudge" && lease?.token === input.token));

function reduceLoaded(before: Run, input: Input, { plan, stored, funds, now }: Context, refusal?: Failure): Reduction {
  const run = copyOf(before);
  const change = new Change(run, plan, stored, now);
  const { values, events } = change;
  if (isActive(run.status)) run.activeMs += Math.max(0, now - run.updatedAt);

  // A decision after the deadline is too late. A result after the lease's end is still good, if nobody has noticed.
  expireApprovals(change);
  const error = accept(change, input);
  if (error) return { type: "rejected", error };
  loseLeases(change, ({ until }) => until <= now);
  if (refusal && !run.stop) stop(change, failed(refusal));
  advance(change);
  dropChildren(run);
  putDoubtFirst(change);
  noteNews(change);
  if (!run.stop) shareBudget(run);
  const posting = post(change, funds, wakes(input, before));
  if (posting === "needs funds") return { type: posting };
  giveHeadStart(change, before);
  if (input.type === "claim") claim(change, input.by);
  // Only a model call is claimed ahead: an invocation can run twice, and any other work has effects.
  if (input.type === "settle" && input.next) claim(change, input.next, ({ job }) => job.kind === "model");
  for (const task of run.tasks) if (task.result && "is" in task.result) task.result = values.put(task.result.is);

  const resumed = updateStatus(change, before);
  // A commit's address is the cursor before it, so one that stores anything must move the cursor.
  if (!events.length && (values.added.length || values.appended.length))
    change.emit("checkpoint.saved", undefined, { checkpointId: `${run.version + 1}` });
  const { attempt, sequence } = run.cursor;
  run.cursor = resumed
    ? { attempt: attempt + 1, sequence: events.length }
    : { attempt, sequence: sequence + events.length };
  scheduleChores(change, before);
  beginErasing(change);
  run.dueAt = dueAt(run, now);

  if (!events.length && JSON.stringify({ ...run, activeMs: before.activeMs }) === JSON.stringify(before))
    return { type: "unchanged" };
  run.version += 1;
  run.updatedAt = now;
  const wasOpen = openTasks(before);
  const woken = openTasks(run).filter((task) => !wasOpen.some(({ id }) => id === task.id));
  const addition = { events, values: values.added, entries: values.appended };
  return { type: "changed", run, addition, posting, woken, bytes: values.bytes };
}

/** A value that is too large is refused in the middle of a step. The input is then kept, and all that followed is not. */
function reduceWithinLimits(run: Run, input: Input, context: Context): Reduction {
  try {
    return reduceLoaded(run, input, context);
  } catch (error) {
    if (!(error instanceof StepwellError && error.kind === "too_large")) throw error;
    return reduceLoaded(run, input, context, failureOf(error));
  }
}

/** The only way that a run changes. Pure: the same arguments give the same result, and none of them is altered. */
export function reduce(run: Run, input: Input, context: Context): Reduction {
  if (run.deleting) return { type: "unchanged" };
  try {
    return reduceWithinLimits(run, input, context);
  } catch (error) {
    if (error instanceof Missing) return { type: "needs", values: error.needs, bytes: error.bytes };
    throw error;
  }
}
