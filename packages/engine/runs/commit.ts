import type { Input } from "../../core/record/inputs.ts";
import type { Run, Task } from "../../core/record/run.ts";
import { isBehind, replayOf } from "../../core/record/tasks.ts";
import type { Reduction } from "../../core/reducer/reduce.ts";
import { reduce } from "../../core/reducer/reduce.ts";
import type { Context } from "../../core/reducer/reducing.ts";
import type { Plan } from "../../core/schema/program.ts";
import { turnOf } from "../../core/sessions/turn.ts";
import { failureOf, messageOf, StepwellError } from "../../core/values/errors.ts";
import type { Balance } from "../billing/balance.ts";
import { accountPartition, freeOf, loadBalance } from "../billing/balance.ts";
import { ledgerWrites } from "../billing/ledger.ts";
import { Share } from "../host/capacity.ts";
import type { Engine } from "../host/engine.ts";
import type { Write } from "../host/ports.ts";
import { appendTurn } from "../sessions/store/append.ts";
import type { Document } from "../store/documents.ts";
import { CONFLICT, untilWritten } from "../store/documents.ts";
import { type LogReader, remember } from "../store/log.ts";
import { prepareCommit } from "../store/log-items.ts";
import { patiently } from "../store/patience.ts";
import type { StoredQueue } from "../store/queue.ts";
import { queueWrites } from "../store/queue-writes.ts";
import { listenerWrites } from "../store/signals.ts";
import type { Moved } from "./queues.ts";
import { currentQueue, numbersToSkip } from "./queues.ts";
import { recordWrite } from "./records.ts";

export interface Committed extends Moved {
  /** The tasks that need a driver. */
  woken: Task[];
  /** The commit gave back reserved credit that other runs are waiting for. */
  released?: boolean;
  /** The run whose place in a debounce it has taken. */
  replaced?: { runId: string; queue: string };
  unchanged?: boolean;
}

/** What the tries at one commit have in common. */
export interface Tries {
  count: number;
  conflicts: number;
  /** A write threw, so it may have landed. */
  uncertain: boolean;
  stirred: Set<string>;
  uploaded: Set<string>;
  memory: Share;
  /** Set while this try has the tenant's account to itself in this process. */
  releaseAccount?: () => void;
}

function releaseAccount(tries: Tries): void {
  tries.releaseAccount?.();
  tries.releaseAccount = undefined;
}

/** After this many lost races, a commit leaves to a later one what many runs write: the ledger, and shared state. */
const SHARING_TRIES = 4;

/** A reduction for which there is no memory is dropped here, so that nothing keeps it alive during the wait. */
function reduceIfRoom(
  run: Run,
  input: Input,
  context: Context,
  memory: Share,
): Reduction | { type: "no room"; bytes: number } {
  try {
    const reduction = reduce(run, input, context);
    return "bytes" in reduction && !memory.tryHold(reduction.bytes)
      ? { type: "no room", bytes: reduction.bytes }
      : reduction;
  } catch (error) {
    const message = `The run cannot be moved on (${messageOf(error)}). Please report this.`;
    throw new StepwellError("internal", "REDUCER_FAILED", message);
  }
}

function publish(engine: Engine, before: Run, run: Run): void {
  engine.changes.publish(run);
  if (!run.stopReason || run.stoppedAt === before.stoppedAt) return;
  const { tenant, runId, agent, stopReason, stop, usage } = run;
  const fields = { tenant, runId, agent, stopReason, errorCode: stop?.error?.code, steps: usage.steps };
  engine.log("info", "A run stopped.", fields);
}

/** The invocation that has settled a function's step tells the function, and commits what that does. */
function isFollowed(input: Input, run: Run): boolean {
  const token = input.type === "settle" && isBehind(run) && replayOf(run)?.lease?.token;
  return Boolean(token) && input.type === "settle" && input.token.startsWith(`${token}.`);
}

/** One try at reducing and writing. `extra` is written in the same transaction. */
export async function tryCommit(
  engine: Engine,
  log: LogReader,
  before: Run,
  plan: Plan,
  input: Input,
  tries: Tries,
  extra: Write[] = [],
): Promise<Committed | typeof CONFLICT> {
  const isBusy = tries.conflicts >= SHARING_TRIES;
  const context: Context = { plan, stored: log, now: 0, funds: isBusy ? "busy" : undefined, sharedIsBusy: isBusy };
  const read = new Map<string, StoredQueue>();
  Object.assign(context, { read, config: engine.host.config });
  let balance: Document<Balance | undefined> | undefined;
  for (;;) {
    context.now = engine.clock.now();
    const reduction = reduceIfRoom(before, input, context, tries.memory);
    switch (reduction.type) {
      case "no room":
        log.forget();
        // Whoever has the memory may be waiting for the account.
        releaseAccount(tries);
        await tries.memory.hold(reduction.bytes);
        continue;
      case "rejected":
        throw reduction.error;
      case "unchanged":
        return { run: before, woken: [], unchanged: true };
      case "needs":
        await log.load(reduction.values);
        continue;
      case "needs queue": {
        const state = await currentQueue(engine, reduction.queue, { tenant: before.tenant, rank: reduction.rank });
        read.set(reduction.queue.name, { ...state, skip: numbersToSkip(tries.conflicts) });
        continue;
      }
      case "needs funds":
        tries.releaseAccount ??= await engine.locks.take(accountPartition(before.tenant));
        balance = await loadBalance(engine.table, before.tenant);
        context.funds = { freeMicroUsd: freeOf(balance.value) };
        continue;
    }
    const { run, addition, posting, moves, listeners, appended, woken } = reduction;
    const logged = addition.events.length
      ? await prepareCommit(engine.blobs, before.cursor, reduction, tries.uploaded)
      : undefined;
    const mover = { tenant: run.tenant, runId: run.runId, since: context.now, host: engine.drivers.host };
    const writes = [
      recordWrite(run),
      ...(logged ? [logged.write] : []),
      ...(posting ? await ledgerWrites(engine, run, posting, balance) : []),

      ...(listeners ? listenerWrites(run, listeners) : []),
      ...extra,
    ];
    for (const [name, move] of moves)
      writes.push(...(await queueWrites(engine.table, name, mover, move, read.get(name))));
    const write = (more: Write[]): Promise<boolean> =>
      engine.table.write([...writes, ...more], isFollowed(input, run)).catch((error: unknown) => {
        tries.uncertain = true;
        for (const name of moves.keys()) tries.stirred.add(name);
        throw error;
      });
    const written = await (appended ? appendTurn(engine, run, turnOf(plan), appended, write) : write([]));
    if (written instanceof StepwellError) {
      if (before.version === 0 || context.sessionError) throw written;
      context.sessionError = failureOf(written);
      continue;
    }
    if (!written) return CONFLICT;
    if (logged) remember(engine, run, logged.commit, logged.size);
    publish(engine, before, run);
    const queue = plan.settings.flow?.debounce?.name ?? "";
    const replaced = moves.get(queue)?.latest !== undefined && read.get(queue)?.latest?.runId;
    return {
      run,
      woken,
      moves,
      replaced: replaced && replaced !== run.runId ? { runId: replaced, queue } : undefined,
      released: !!balance?.value?.waiters && !!posting && (posting.heldMicroUsd ?? 0) + posting.chargedMicroUsd < 0,
    };
  }
}

/**
 * Repeats after a conflict, and until `until` after an error. After a write that threw it reloads and looks, which is
 * safe because inputs are idempotent.
 */
export function persist<T>(
  engine: Engine,
  attempt: (tries: Tries) => Promise<T | typeof CONFLICT>,
  until?: number,
): Promise<T> {
  const memory = new Share(engine.memory.commits);
  const tries: Tries = { count: 0, conflicts: 0, uncertain: false, stirred: new Set(), uploaded: new Set(), memory };
  const once = async (): Promise<T | typeof CONFLICT> => {
    try {
      const result = await attempt(tries);
      if (result === CONFLICT) tries.conflicts += 1;
      return result;
    } finally {
      tries.count += 1;
      memory.release();
      releaseAccount(tries);
    }
  };
  return patiently(engine, () => untilWritten(engine, once), until);
}
