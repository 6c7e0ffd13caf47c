import type { Input } from "../../core/record/inputs.ts";
import type { Run, Task } from "../../core/record/run.ts";
import type { Funds } from "../../core/reducer/billing.ts";
import { type Context, type Reduction, reduce } from "../../core/reducer/reduce.ts";
import type { Plan } from "../../core/schema/program.ts";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import { accountPartition, type Balance, freeOf, loadBalance } from "../billing/balance.ts";
import { ledgerWrites } from "../billing/ledger.ts";
import { Share } from "../host/capacity.ts";
import type { Engine } from "../host/engine.ts";
import type { Write } from "../host/ports.ts";
import { CONFLICT, type Document, untilWritten } from "../store/documents.ts";
import { type LogReader, remember } from "../store/log.ts";
import { prepareCommit } from "../store/log-items.ts";
import { patiently } from "../store/patience.ts";
import { recordWrite } from "../store/records.ts";

export interface Committed {
  run: Run;
  /** The tasks that need a driver. */
  woken: Task[];
  /** The commit gave back reserved credit that other runs are waiting for. */
  released?: boolean;
  unchanged?: boolean;
}

/** What the tries at one commit have in common. */
export interface Effort {
  tries: number;
  conflicts: number;
  /** A write threw, so it may have landed. */
  uncertain: boolean;
  uploaded: Set<string>;
  memory: Share;
  /** Set while this try has the tenant's account to itself in this process. */
  releaseAccount?: () => void;
}

function releaseAccount(effort: Effort): void {
  effort.releaseAccount?.();
  effort.releaseAccount = undefined;
}

/** After this many lost races, a commit stops trying to post to the ledger as well. */
const POSTING_TRIES = 4;
function reduceOrFault(run: Run, input: Input, context: Context): Reduction {
  try {
    return reduce(run, input, context);
  } catch (error) {
    throw new StepwellError(
      "internal",
      "REDUCER_FAILED",
      `The run cannot be moved on (${messageOf(error)}). Please report this.`,
    );
  }
}

/** A reduction for which there is no memory is dropped here, so that nothing keeps it alive during the wait. */
function reduceIfRoom(
  run: Run,
  input: Input,
  context: Context,
  memory: Share,
): Reduction | { type: "no room"; bytes: number } {
  const reduction = reduceOrFault(run, input, context);
  return "bytes" in reduction && !memory.tryHold(reduction.bytes)
    ? { type: "no room", bytes: reduction.bytes }
    : reduction;
}

/** One try at reducing and writing. `extra` is written in the same transaction. */
export async function tryCommit(
  engine: Engine,
  log: LogReader,
  before: Run,
  plan: Plan,
  input: Input,
  effort: Effort,
  extra: Write[] = [],
): Promise<Committed | typeof CONFLICT> {
  let balance: Document<Balance | undefined> | undefined;
  let funds: Funds = effort.conflicts >= POSTING_TRIES ? "busy" : undefined;
  for (;;) {
    const context = { plan, stored: log, funds, now: engine.clock.now() };
    const reduction = reduceIfRoom(before, input, context, effort.memory);
    switch (reduction.type) {
      case "no room":
        log.forget();
        // Whoever has the memory may be waiting for the account.
        releaseAccount(effort);
        await effort.memory.hold(reduction.bytes);
        continue;
      case "rejected":
        throw reduction.error;
      case "unchanged":
        return { run: before, woken: [], unchanged: true };
      case "needs":
        await log.load(reduction.values);
        continue;
      case "needs funds":
        effort.releaseAccount ??= await engine.locks.take(accountPartition(before.tenant));
        balance = await loadBalance(engine.table, before.tenant);
        funds = { freeMicroUsd: freeOf(balance.value) };
        continue;
    }
    const { run, addition, posting, woken } = reduction;
    const logged = addition.events.length
      ? await prepareCommit(engine.blobs, before.cursor, reduction, effort.uploaded)
      : undefined;
    const ledger = posting ? await ledgerWrites(engine, run, posting, balance) : [];
    const written = await engine.table
      .write([recordWrite(run), ...(logged ? [logged.write] : []), ...ledger, ...extra])
      .catch((error: unknown) => {
        effort.uncertain = true;
        throw error;
      });
    if (!written) return CONFLICT;
    if (logged) remember(engine, run.uid, logged.commit, logged.size);
    engine.changes.publish(run);
    if (run.stopReason && run.stoppedAt !== before.stoppedAt) {
      const { tenant, runId, agent, stopReason, stop, usage } = run;
      engine.log("info", "A run stopped.", {
        tenant,
        runId,
        agent,
        stopReason,
        errorCode: stop?.error?.code,
        steps: usage.steps,
      });
    }
    return {
      run,
      woken,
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
  attempt: (effort: Effort) => Promise<T | typeof CONFLICT>,
  until?: number,
): Promise<T> {
  const memory = new Share(engine.memory.commits);
  const effort: Effort = { tries: 0, conflicts: 0, uncertain: false, uploaded: new Set(), memory };
  const once = async (): Promise<T | typeof CONFLICT> => {
    try {
      const result = await attempt(effort);
      if (result === CONFLICT) effort.conflicts += 1;
      return result;
    } finally {
      effort.tries += 1;
      memory.release();
      releaseAccount(effort);
    }
  };
  return patiently(engine, () => untilWritten(engine, once), until);
}
