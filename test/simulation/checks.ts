import assert from "node:assert/strict";
import { EVENT_TYPES } from "../../packages/core/record/events.ts";
import { rootIdentityOf } from "../../packages/core/record/kept.ts";
import { isActive } from "../../packages/core/record/run.ts";
import type { Balance } from "../../packages/engine/billing/balance.ts";
import type { LedgerRow } from "../../packages/engine/billing/ledger.ts";
import { usageOf } from "../../packages/engine/billing/statements.ts";
import type { Item } from "../../packages/engine/host/ports.ts";
import { showRun } from "../../packages/engine/runs/views/view.ts";
import { type Fault, LEASE_FAULTS } from "./faults.ts";
import { type History, isSettlement, resolvedTask } from "./history.ts";
import { type Operator, rootOf, STEP_PRICE, TENANT } from "./operator.ts";
import { type Seen, USAGE } from "./outside.ts";
import type { World } from "./world.ts";

const sum = (numbers: number[]) => numbers.reduce((total, number) => total + number, 0);

/** What must hold after every write. */
export function problemWith({ pk, sk, data }: Item, replaced: Item | undefined): string | undefined {
  if (replaced && /^(log|ledger)#/.test(pk)) return `history: ${pk} ${sk} was overwritten`;
  if (sk !== "balance") return undefined;
  const { creditMicroUsd, chargedMicroUsd, heldMicroUsd } = JSON.parse(data) as Balance;
  return heldMicroUsd < 0 || chargedMicroUsd + heldMicroUsd > creditMicroUsd ? `credit: overdrawn, ${data}` : undefined;
}

export function checkFinished({ run }: History): void {
  const { runId, status, stopReason, tasks } = run;
  assert(!isActive(status) && status !== "suspended", `progress: ${runId} is left ${status} (${stopReason})`);
  assert(!tasks.some(({ lease, owner }) => lease || !owner), `progress: ${runId} has a lease or a chore left`);
}

export function checkEvents({ run, events, deltas }: History, seen: Seen): void {
  const steps = new Map<number, string>();
  /** The text so far of each attempt that is under way, by task. */
  const attempts = new Map<unknown, string>();
  const settled = new Set<unknown>();
  let [attempt, sequence] = [1, 0];
  for (const event of events) {
    const { type, owner, data } = event;
    const at = `${run.runId} ${event.attempt}:${event.sequence} ${type}`;
    [attempt, sequence] = type === "run.resumed" ? [attempt + 1, 1] : [attempt, sequence + 1];
    assert(event.attempt === attempt && event.sequence === sequence, `events: ${at} is out of order`);
    assert(EVENT_TYPES.includes(type), `events: ${at} is of a type that no callback can ask for`);
    if (owner) {
      const before = steps.get(owner.frame);
      const begins = type === "step.started" || type === "step.skipped" || type === "step.kept";
      // A function's step that has failed or been closed may begin again. Its failure may later end the run.
      const isOver = run.function && (type === "step.failed" || type === "step.closed");
      const mayBegin = !before || (run.function && before !== "step.completed" && before !== "step.kept");
      const mayGoOn = before === "step.started" || before === "step.failed";
      assert(begins ? mayBegin : mayGoOn, `events: ${at} follows ${before}`);
      if (begins || isOver || type === "step.completed") steps.set(owner.frame, type);
    }
    attempts.delete(resolvedTask(run, event));
    const task = data?.taskId;
    if (task === undefined) continue;
    assert(!settled.has(task), `events: ${at} is for a task that has settled`);
    // A tool call that runs out of attempts while its run is failing has no event to close it.
    if (type === "model.tool.started") attempts.delete(task);
    const text = attempts.get(task);
    assert(type.endsWith(".started") === (text === undefined), `events: ${at} is not of the attempt under way`);
    if (type.endsWith(".started") || deltas.has(event)) attempts.set(task, `${text ?? ""}${deltas.get(event) ?? ""}`);
    else attempts.delete(task);
    if (isSettlement(event)) settled.add(task);
    if (type === "model.completed" && !event.slots?.text)
      assert(seen.answers.has(text ?? ""), `events: the deltas before ${at} are not one answer`);
  }
  assert.equal(events.at(-1)?.type, `run.${run.status}`, `events: ${run.runId} ends with ${events.at(-1)?.type}`);
}

export function checkEffects(histories: History[], seen: Seen, operator: Operator): void {
  const [keys, tickets, times] = [new Map<string, string>(), new Map<string, string>(), new Map<string, number>()];
  for (const { kind, runId, ticket, key } of seen.effects) {
    const run = histories.find((history) => history.run.runId === runId)?.run;
    const effect = `${run && rootIdentityOf(run).runId} ${ticket}`;
    assert((keys.get(effect) ?? key) === key, `effects: ${effect} came with two idempotency keys`);
    assert((tickets.get(key) ?? effect) === effect, `effects: two effects came with the key ${key}`);
    keys.set(effect, key);
    tickets.set(key, effect);
    times.set(effect, (times.get(effect) ?? 0) + 1);
    const allowed = 1 + operator.retried.filter((one) => one === key).length;
    assert(kind !== "irreversible" || (times.get(effect) ?? 0) <= allowed, `effects: ${effect} was repeated`);
  }
}

/** An irreversible call that has acted has a result in the log, or is listed as in doubt. */
export async function checkNothingHidden(
  world: World,
  histories: History[],
  seen: Seen,
  operator: Operator,
): Promise<void> {
  const { hasStalled } = world;
  for (const { kind, runId, callId, key } of seen.effects) {
    const { run, events } = histories.find((history) => history.run.runId === runId) as History;
    // A tool that stalls may act after an operator has declared that it did not.
    if (kind !== "irreversible" || !callId || (hasStalled && operator.retried.includes(key))) continue;
    const end = events.find(({ type, data }) => type === "model.tool.completed" && data?.toolCallId === callId);
    if (end && end.data?.errorCode !== "TOOL_CANCELLED") continue;
    // The operator's word is in the log, though a parent may have dropped the step before it took that up.
    if (operator.attested.includes(key) && events.some(({ type }) => type === "call.resolved")) continue;
    const root = world.store.runs.get(rootOf(run));
    if (!root) continue;
    const { callsInDoubt = [] } = await showRun(world.inspector(), root, { origin: "https://api.test", maxBytes: 0 });
    assert(
      callsInDoubt.some(({ idempotencyKey }) => idempotencyKey === key),
      `effects: ${runId} ${callId} has acted, and the run does not say that it may have`,
    );
  }
}

/** While workers keep their leases, neither the store nor a queue may put a call in doubt or use up a task's time. */
export function checkCauses(histories: History[], struck: Fault[]): void {
  if (struck.some((fault) => LEASE_FAULTS.includes(fault))) return;
  const log = JSON.stringify(histories.map(({ events }) => events));
  // An irreversible tool that threw may have acted first, so a resume asks before it repeats the call.
  const wasBarred = struck.includes("toolThrow") && log.includes("This call failed before");
  const wasCutOff = struck.includes("callHang") || struck.includes("lostReply") || log.includes("EXECUTION_TIMEOUT");
  const mayDoubt = wasBarred || wasCutOff;
  const never = ["CODE_TIMEOUT", "TOOL_TIMEOUT", "WEBHOOK_TIMEOUT", "ATTEMPTS_EXHAUSTED"];
  for (const code of mayDoubt ? never : [...never, "OUTCOME_UNKNOWN"])
    assert(!log.includes(`"${code}"`), `delays: ${code} came of nothing worse than ${[...new Set(struck)].join(", ")}`);
}

export async function checkBill(world: World, histories: History[], operator: Operator): Promise<void> {
  const rows = world.store.itemsOf("ledger").map(({ data }) => JSON.parse(data) as LedgerRow);
  for (const { run } of histories.filter((history) => !history.run.parent)) {
    const events = histories.flatMap((history) => (rootOf(history.run) === run.runId ? history.events : []));
    const steps = events.filter(isSettlement).length;
    const tokens = events.filter(({ type }) => type === "model.completed").length * USAGE.totalTokens;
    const charged = sum(rows.map((row) => (row.runId === run.runId ? row.chargedMicroUsd : 0)));
    assert.equal(charged, steps * STEP_PRICE, `bill: ${run.runId} was charged ${charged} for ${steps} settled tasks`);
    assert.equal(run.usage.steps, steps, `bill: ${run.runId} shows ${run.usage.steps} of ${steps} steps`);
    assert.equal(run.usage.totalTokens, tokens, `bill: ${run.runId} shows the wrong number of tokens`);
  }
  const { chargedMicroUsd, balanceMicroUsd, reservedMicroUsd } = await usageOf(world.store.table, TENANT);
  const own = world.store.itemsOf("ledger").filter(({ pk }) => pk === `ledger#${TENANT}`);
  assert.equal(
    chargedMicroUsd,
    sum(own.map(({ data }) => JSON.parse(data).chargedMicroUsd)),
    "bill: the total is not the ledger's",
  );
  if (!operator.creditMicroUsd) return;
  assert.equal(balanceMicroUsd, operator.creditMicroUsd - chargedMicroUsd, "credit: the balance is wrong");
  assert.equal(reservedMicroUsd, 0, "credit: some is still reserved");
  assert.equal(world.store.itemsOf("waiters").length, 0, "credit: a finished run still waits for some");
}

export function checkCallbacks({ run, events }: History, seen: Seen): void {
  const owed = events
    .filter(({ type }) => run.callback && /^(run\..*|step\.completed|approval\.requested)$/.test(type))
    .map(({ attempt, sequence }) => `evt_${run.uid}_${attempt}_${sequence}`);
  const bodies = new Map<string, string>();
  const arrived = new Set<string>();
  for (const { id, body, accepted } of seen.callbacks.filter(({ id }) => id.startsWith(`evt_${run.uid}_`))) {
    assert.equal(bodies.get(id) ?? body, body, `callbacks: ${id} came with two bodies`);
    bodies.set(id, body);
    if (accepted) arrived.add(id);
  }
  assert.equal([...arrived].join(), owed.join(), `callbacks: those of ${run.runId} are not all there, in order`);
}

export function checkErased({ store }: World, ledgerRows: number): void {
  const lasting = /^(ledger|account|credits|once)#|^(app|user)-state| whole$/;
  const left = [...store.items.keys(), ...store.blobKeys].filter((key) => !lasting.test(key));
  assert.equal(left.length, 0, `retention: ${left.slice(0, 3).join(", ")} outlived the run`);
  assert.equal(store.itemsOf("ledger").length, ledgerRows, "retention: the ledger has changed");
}
