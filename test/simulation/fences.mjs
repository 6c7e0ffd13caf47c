/**
 * Each fence, as the edits that remove it: a file under packages/, the code, and what takes its place. The edits are
 * made in a bundle, and one that no longer matches fails the build.
 */
export const FENCES = {
  version: [
    [
      "engine/runs/records.ts",
      "if (run.version === 1) write.ifVersion = 0;",
      "write.ifVersion = run.version === 1 ? 0 : undefined;",
    ],
  ],
  "lease-token": [
    ["engine/driver/perform.ts", 'token: task.lease?.token ?? ""', "token: String(task.id)"],
    [
      "core/reducer/accept.ts",
      "task.lease?.token === input.token) :",
      "task.lease && [task.lease.token, String(task.id)].includes(input.token)) :",
    ],
    ["engine/driver/perform.ts", "({ lease }) => lease?.token === task.lease?.token", "({ id }) => id === task.id"],
  ],
  sweeper: [["engine/driver/sweep.ts", "await engine.table.due(now, MAX_DUE)", "[]"]],
  "at-most-once": [["core/reducer/leases.ts", "isIrreversible(change.plan, task)", "false"]],
  "time-out-is-doubt": [["engine/driver/perform.ts", "timer.acted && isIrreversible(plan, task)", "false"]],
  "lost-reply-is-doubt": [["engine/tasks/webhook.ts", "once && timer.acted", "false"]],
  "abandoned-calls": [["core/record/doubts.ts", "!(task.lease || task.doubt)", "!task.doubt"]],
  "barred-repeat": [["engine/tasks/tool.ts", "(await isBarred(", "false && (await isBarred("]],
  "bar-after-retry": [["engine/runs/effects.ts", "byArguments && !byKey", "false"]],
  "queue-time": [["engine/runs/timer.ts", "this.end = Number.POSITIVE_INFINITY;", ""]],
  "call-id": [["core/record/doubts.ts", "{repeats}@", "{0}@"]],
  "patient-settle": [
    ["engine/driver/perform.ts", "Math.max(timer.leaseEnd, engine.clock.now() + engine.patienceMs)", "0"],
  ],
  "wake-up": [["engine/runs/apply.ts", "unchanged ? openTasks(run) : woken", "woken"]],
  "stable-key": [
    ["engine/tasks/tool.ts", "idempotencyKeyOf(run, task),", "idempotencyKeyOf(run, task) + task.attempts,"],
  ],
  "batch-number": [["core/reducer/settle.ts", "if (batch <= (task.batches ?? 0)) return;", ""]],
  "balance-version": [
    [
      "engine/billing/ledger.ts",
      "[balanceWrite(tenant, balance, version, updatedAt),",
      "[{ put: balanceWrite(tenant, balance, version, updatedAt).put },",
    ],
  ],
  "credit-receipt": [["engine/admission/credit.ts", "sk: digest(idempotencyKey)", "sk: randomId()"]],
  "waiter-wake-up": [["engine/admission/credit.ts", "await wakeWaiters(engine, tenant);", ""]],
  "function-once": [["core/steps/function.ts", 'effect === "irreversible" || undefined', "undefined"]],
  "held-work": [["core/record/tasks.ts", 'run.tasks.some(({ job }) => job.kind === "hooks")', "false"]],
  "session-head": [
    [
      "engine/sessions/store/append.ts",
      "write([...headWrites(store, held, head),",
      "write([...headWrites(store, held, head).map(({ put }) => ({ put })),",
    ],
  ],
  "shared-state": [["core/reducer/turn.ts", '...readTurn(change.values, turn, "shared"),', ""]],
  "signal-stays-due": [["engine/signals/send.ts", "dueAt: now + TELLING_MS", ""]],
  "signal-number": [["engine/signals/send.ts", "[head, { put: item }", "[{ put: head.put }, { put: item }"]],
  "first-look": [
    ["core/steps/wait.ts", "asked: 1", "asked: 0"],
    ["core/reducer/signals.ts", "listed: true, asked: wait.asked + 1", "listed: true"],
  ],
  "last-look": [
    ["core/reducer/timers.ts", "{ overdue: true, asked: wait.asked + 1 }", "{ result: inPlace({ received: false }) }"],
  ],
  "look-after-resume": [["core/reducer/lifecycle.ts", "wait.asked += 1;", ";"]],
  "taken-once": [["core/reducer/signals.ts", "found.number) !== found.number", "found.number) < 0"]],
  "fired-once": [
    ["engine/runs/create.ts", "...companions, ...index", "...companions.map(({ put }) => ({ put })), ...index"],
  ],
  "schedule-stays-due": [["engine/schedules/fire.ts", "lookAt: time + GRACE_MS", "lookAt: undefined"]],
  "callback-cursor": [["engine/callbacks/deliver.ts", "!attempt.delivered && !hopeless", "false"]],
  timer: [["core/reducer/reduce.ts", "refuseIfFull, setTimer]", "refuseIfFull]"]],
  "one-place": [["engine/store/queue-writes.ts", "takes.includes(number) ? 0 : undefined", "undefined"]],
  "waiter-count": [
    ["engine/store/queue-writes.ts", "const ifVersion = stored?.version ?? 0;", "const ifVersion = undefined;"],
  ],
  "arrival-order": [["core/flow/queues.ts", "own < 0 ? state.waiters.length : own", "0"]],
  "queue-wake-up": [["engine/runs/queues.ts", " || leaves?.length", ""]],
  "queue-second-look": [["engine/runs/create.ts", "await moveQueuesOn(engine, created);", ""]],
  "queue-reminder": [["engine/store/queue-writes.ts", "dueAt: stored?.dueAt ?? now + QUEUE_CHECK_MS, ", ""]],
  "schedule-place": [["core/flow/starting.ts", "schedule && !queues.take(schedule)", "false"]],
  "call-place": [["core/flow/calls.ts", "!task?.lease && !isAhead", "task && !task.lease && !isAhead"]],
  "held-call": [["core/flow/calls.ts", "!task?.lease && !isAhead", "!isAhead"]],
  "tenant-place": [["core/flow/starting.ts", "else queues.quit(tenant.name);", ""]],
  "ancestors-place": [["engine/submit/flow.ts", " && !inherited?.includes(limited.name)", ""]],
  "rate-version": [["engine/store/queue-writes.ts", "{ dueAt }), ifVersion: stored?.version ?? 0", "{ dueAt })"]],
  "hand-over": [
    [
      "engine/forks/fork.ts",
      "return recordWrite(reduction.run);",
      "return { put: recordWrite(reduction.run).put, ifVersion: undefined };",
    ],
  ],
  "taken-over": [["core/reducer/requests.ts", "if (run.forkedTo || run.rerunBy) return replaced(run);", ""]],
  "run-again": [["core/reducer/requests.ts", "if (run.forkedTo || run.rerunBy) return", "if (run.forkedTo) return"]],
  "fork-in-doubt": [["core/reducer/requests.ts", "if (!callId) return undefined;", "return undefined;"]],
  "inherited-key": [["core/record/tasks.ts", "identityOf(run);", "run;"]],
  "inherited-child": [["engine/forks/inherit.ts", "if (run) child.inherits", "if (false) child.inherits"]],
  "abandoned-copies": [["engine/forks/copy.ts", ", dueAt: engine.clock.now() + ABANDONED_MS", ""]],
  "calls-batch": [["core/reducer/replay.ts", "calls.batch <= (task.batches ?? 0)", "false"]],
  "run-once": [["core/steps/run.ts", 'effect === "irreversible" || undefined', "undefined"]],
  "run-threw": [["core/steps/run.ts", "state.threw ||= result.mayHaveActed;", ""]],
  "settle-order": [
    ["engine/functions/execution.ts", "this.#ready.get(this.#next) as Call", "[...this.#ready.values()][0]"],
  ],
  "lost-wait": [["core/reducer/signals.ts", "mayHaveLost(run) || firstUntaken", "firstUntaken"]],
  "freed-room": [["engine/functions/plan-calls.ts", "!isDropped(branch)", "branch"]],
  "left-to-others": [["engine/runs/leaving.ts", "!LACKS.test(error.code)", "true"]],
  "debounce-version": [["engine/store/queue-writes.ts", 'read?.items.get("latest")?.version ?? 0', "undefined"]],
};

const every = (step, first, ...fences) => fences.map((fence) => [fence, { step, first }]);

/** The fences that only one kind of seed can show, and those seeds. See `simulate`. */
export const SEEDS_OF = Object.fromEntries([
  ...every(5, 4, "function-once", "arrival-order", "queue-second-look", "held-work", "session-head", "shared-state"),
  ...every(10, 3, "signal-number", "first-look", "last-look", "look-after-resume", "taken-once"),
  ...every(10, 7, "one-place", "waiter-count", "queue-wake-up", "queue-reminder", "call-place", "held-call"),
  ...every(10, 7, "tenant-place", "ancestors-place", "rate-version", "debounce-version"),
  ...every(10, 6, "hand-over", "taken-over", "fork-in-doubt", "inherited-key", "inherited-child", "abandoned-copies"),
  ...every(10, 6, "run-again"),
  ...every(20, 10, "calls-batch", "run-once", "run-threw", "settle-order", "lost-wait", "freed-room"),
  ...every(10, 1, "left-to-others"),
  ...every(20, 8, "fired-once", "schedule-stays-due", "schedule-place"),
]);
