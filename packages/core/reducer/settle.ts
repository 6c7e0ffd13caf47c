import type { Change } from "../record/change.ts";
import { noteDelivered } from "../record/children.ts";
import { markInDoubt } from "../record/doubts.ts";
import type { Batch, Deltas, Extras, Outcome, Reply } from "../record/inputs.ts";
import type { ModelResult, WorkResult } from "../record/results.ts";
import type { Owner, Task } from "../record/run.ts";
import { finishTask, isWork, removeTask, type WorkTask } from "../record/tasks.ts";
import { keepPart } from "../record/transcript.ts";
import { textOf } from "../schema/messages.ts";
import { type Node, nodeAt } from "../schema/program.ts";
import { type Failure, isDelay } from "../values/errors.ts";
import type { Json } from "../values/json.ts";
import { addUsage, type Usage } from "../values/usage.ts";
import { settleCallbacks } from "./callbacks.ts";
import { acceptLooks } from "./signals.ts";
import { announceEnd, announceRetry } from "./task-events.ts";
import { acceptDrafts, acceptHooks } from "./turn.ts";

const MAX_RETRY_AFTER_MS = 24 * 3_600_000;

function retryPolicy(
  { step, policies }: Node,
  { job }: WorkTask,
): { maxAttempts: number; initialDelayMs: number; maxDelayMs: number } {
  if (step.type === "webhook") return { maxAttempts: (step.retries ?? 0) + 1, initialDelayMs: 250, maxDelayMs: 30_000 };
  if (job.kind === "tool" && job.retries)
    return { maxAttempts: Math.max(3, job.retries + 1), initialDelayMs: 500, maxDelayMs: 60_000 };
  const own = step.type === "function" ? step.retry : job.kind === "model" && policies.modelRetry;
  return { maxAttempts: 3, initialDelayMs: 1000, maxDelayMs: 20_000, ...own };
}

export function giveUp(change: Change, task: WorkTask, error: Failure): void {
  // The prompt step reports a failed tool call itself, with the answer that the model gets.
  if (task.job.kind !== "tool") announceEnd(change, task, { error });
  finishTask(task, { failure: error });
}

/** Tries again without limit, at gaps that grow to half a minute. */
function postpone(change: Change, task: Task, error: Failure): void {
  const delayMs = Math.min(250 * 2 ** (task.postponed ?? 0), 30_000);
  task.postponed = (task.postponed ?? 0) + 1;
  task.notBefore = change.now + delayMs;
  if (isWork(task)) announceRetry(change, task, error, delayMs);
}

const triesOf = ({ attempts, lost = 0, postponed = 0 }: Task): number => attempts - lost - postponed;

const hasRetryLeft = (task: WorkTask): boolean => task.job.kind === "tool" && triesOf(task) <= (task.job.retries ?? 0);

function fail(change: Change, task: WorkTask, error: Failure, retryAfterMs = 0): void {
  const { maxAttempts, initialDelayMs, maxDelayMs } = retryPolicy(nodeAt(change.plan.program, task.owner.step), task);
  const failures = triesOf(task);
  if (!error.retryable || failures >= maxAttempts) {
    giveUp(change, task, error);
    return;
  }
  const backOffMs = Math.min(maxDelayMs, initialDelayMs * 2 ** (failures - 1));
  const delayMs = Math.ceil(Math.max(backOffMs, Math.min(retryAfterMs, MAX_RETRY_AFTER_MS)));
  task.notBefore = change.now + delayMs;
  announceRetry(change, task, error, delayMs);
}

/** The only place where a step is counted. It is in the commit that ends the lease, so it happens once. */
function charge({ run }: Change, { free }: Extras, usage?: Usage): void {
  run.settled += 1;
  if (free) return;
  const used = { ...usage, steps: 1 };
  run.usage = addUsage(run.usage, used);
  run.bill.unposted = addUsage(run.bill.unposted, used);
}

function emitNotices(change: Change, owner: Owner, { notices = [] }: Extras): void {
  for (const { type, data, values = {} } of notices) {
    const slots = Object.entries<Json>(values).map(([name, value = null]) => [name, change.values.put(value)]);
    change.emit(type, owner, data, Object.fromEntries(slots));
  }
}

function emitDeltas(change: Change, { id, owner }: Task, deltas: Deltas): void {
  for (const { kind, text } of deltas) {
    if (text) change.emit(`model.${kind}.delta`, owner, { taskId: id }, { delta: change.values.put(text) });
  }
}

export function acceptBatch(change: Change, task: Task, { batch, deltas }: Batch): void {
  if (batch <= (task.batches ?? 0)) return;
  task.batches = batch;
  emitDeltas(change, task, deltas);
}

function acceptReply(change: Change, task: WorkTask, reply: Reply, rest: Batch[] | undefined): void {
  const { run, values } = change;
  const { content, finishReason, usage, model, problem, summarized } = reply;
  const text = textOf(content);
  const reasoning = content.map((part) => (part.type === "reasoning" ? (part.text ?? "") : "")).join("");
  const isAnswer = task.job.kind === "model" && !task.job.stage && summarized === undefined;
  charge(change, reply, usage);

  emitNotices(change, task.owner, reply);
  acceptDrafts(change, task, reply);
  const whole: Deltas = [
    { kind: "reasoning", text: reasoning },
    { kind: "text", text },
  ];
  if (isAnswer && !rest) emitDeltas(change, task, whole);
  for (const batch of rest ?? []) acceptBatch(change, task, batch);
  if (reply.usageEstimated) change.emit("diagnostic", task.owner, { code: "USAGE_ESTIMATED" });
  change.emit(
    "model.completed",
    task.owner,
    { taskId: task.id, finishReason, usage },
    isAnswer ? {} : { text: values.put(text) },
  );
  const maxTotalTokens = run.budget?.totalTokens;
  change.emit("model.usage", task.owner, {
    usage,
    ...(maxTotalTokens && { maxTotalTokens, consumedTokens: run.usage.totalTokens }),
  });

  finishTask<ModelResult>(task, {
    finishReason,
    model,
    problem,
    unconstrained: problem === undefined ? undefined : reply.unconstrained,
    summarized,
    parts: content.map((part) => keepPart(values, part)),
    text: values.put(text),
    blank: !text.trim(),
    parsed: reply.parsed === undefined ? undefined : values.put(reply.parsed),
    calls: (reply.proposals ?? []).map((proposal) => ({ ...proposal, input: values.put(proposal.input) })),
    costMicroUsd: usage.costMicroUsd,
    sets: reply.sets,
  });
}

function settleChore({ run, now }: Change, task: Task, outcome: Outcome): void {
  const { job } = task;
  if (outcome.type === "failed") {
    task.notBefore = now + Math.min(1000 * 2 ** (task.attempts - 1), 600_000);
    return;
  }
  if (outcome.type === "done" && outcome.upTo !== undefined) {
    const child = job.kind === "direct" ? run.children.find(({ id }) => id === job.child) : undefined;
    if (child) noteDelivered(run, child, outcome.upTo);
    if (job.kind === "report" && run.parent) run.parent.reported = outcome.upTo;
  }
  removeTask(run, task.id);
}

export function settle(change: Change, task: Task, outcome: Outcome): void {
  delete task.lease;
  if (outcome.type === "hooked") acceptHooks(change, task, outcome);
  else if (outcome.type === "looked") {
    removeTask(change.run, task.id);
    acceptLooks(change, outcome.looks);
  } else if (outcome.type === "called") settleCallbacks(change, task, outcome);
  else if (outcome.type === "failed" && isDelay(outcome.error)) postpone(change, task, outcome.error);
  else if (!isWork(task)) settleChore(change, task, outcome);
  else if (outcome.type === "unknown") markInDoubt(change, task, outcome.cause, outcome.idempotencyKey);
  else if (outcome.type === "failed") fail(change, task, outcome.error, outcome.retryAfterMs);
  else if (outcome.type === "reply") acceptReply(change, task, outcome.reply, outcome.rest);
  else if (outcome.type === "result" && outcome.error && outcome.repeatable && hasRetryLeft(task))
    fail(change, task, { ...outcome.error, retryable: true });
  else if (outcome.type === "result") {
    const output = outcome.output === undefined ? undefined : change.values.put(outcome.output);
    const { error, sets, ends, question, delegates } = outcome;
    charge(change, outcome);
    emitNotices(change, task.owner, outcome);
    acceptDrafts(change, task, outcome);
    if (!question && !delegates) announceEnd(change, task, { ...outcome, output });
    finishTask<WorkResult>(task, { output, error, sets, ends, question, delegates });
  }
}
