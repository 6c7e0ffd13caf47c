import type { Change } from "../record/change.ts";
import { noteDelivered } from "../record/children.ts";
import { markInDoubt } from "../record/doubts.ts";
import type { Batch, Deltas, Extras, Outcome, Reply } from "../record/inputs.ts";
import type { ModelResult, WorkResult } from "../record/results.ts";
import type { Owner, Task } from "../record/run.ts";
import { finishTask, isWork, removeTask, type WorkTask } from "../record/tasks.ts";
import { keepPart } from "../record/transcript.ts";
import { textOf } from "../schema/messages.ts";
import { isDelay } from "../values/errors.ts";
import type { Json } from "../values/json.ts";
import { addUsage, type Usage } from "../values/usage.ts";
import { settleCallbacks } from "./callbacks.ts";
import { fail, hasRetryLeft, hold, leave, postpone } from "./retries.ts";
import { acceptLooks } from "./signals.ts";
import { announceEnd, keepStack } from "./task-events.ts";
import { acceptDrafts, acceptHooks } from "./turn.ts";

/** The only place where a step is counted. It is in the commit that ends the lease, so it happens once. */
function charge({ run }: Change, { free, ownKey }: Extras & Pick<Reply, "ownKey">, usage?: Usage): void {
  run.settled += 1;
  if (free) return;
  const cost = usage?.costMicroUsd ?? 0;
  const ofCost = ownKey
    ? { ownKeyCostMicroUsd: cost }
    : { modelChargeMicroUsd: Math.round(cost * (run.bill.modelMultiplier ?? 0)) };
  const used = { ...usage, ...ofCost, steps: 1 };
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
  const [host = "", from] = [task.lease?.host, change.events.length];
  delete task.lease;
  if (outcome.type === "left") leave(change, task, host, outcome.error);
  else if (outcome.type === "hooked") acceptHooks(change, task, outcome);
  else if (outcome.type === "looked") {
    removeTask(change.run, task.id);
    acceptLooks(change, outcome.looks);
  } else if (outcome.type === "called") settleCallbacks(change, task, outcome);
  else if (outcome.type === "failed" && isDelay(outcome.error)) postpone(change, task, outcome.error);
  else if (!isWork(task)) settleChore(change, task, outcome);
  else if (outcome.type === "unknown") markInDoubt(change, task, outcome.cause, outcome.idempotencyKey);
  else if (outcome.type === "failed") fail(change, task, outcome);
  else if (outcome.type === "held") hold(change, task, outcome);
  else if (outcome.type === "reply") acceptReply(change, task, outcome.reply, outcome.rest);
  else if (outcome.type === "result" && outcome.error && outcome.repeatable && hasRetryLeft(task))
    fail(change, task, { error: { ...outcome.error, retryable: true } });
  else if (outcome.type === "result") {
    const output = outcome.output === undefined ? undefined : change.values.put(outcome.output);
    const { error, mayHaveActed, sets, ends, question, delegates } = outcome;
    charge(change, outcome);
    emitNotices(change, task.owner, outcome);
    acceptDrafts(change, task, outcome);
    if (!question && !delegates) announceEnd(change, task, { ...outcome, output });
    finishTask<WorkResult>(task, { output, error, mayHaveActed, sets, ends, question, delegates });
  }
  if (outcome.stack) keepStack(change, task.owner, outcome.stack, from);
}
