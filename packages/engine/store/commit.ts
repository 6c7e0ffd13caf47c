import type { Funds } from "../../core/billing.ts";
import { messageOf, StepwellError } from "../../core/errors.ts";
import type { Input } from "../../core/inputs.ts";
import type { Plan } from "../../core/program.ts";
import { type Context, type Reduction, reduce } from "../../core/reduce.ts";
import type { Run, Task } from "../../core/run.ts";
import { type Balance, freeOf, loadBalance } from "../billing/balance.ts";
import { ledgerWrites } from "../billing/ledger.ts";
import { Share } from "../capacity.ts";
import type { Engine } from "../engine.ts";
import type { Write } from "../ports.ts";
import { prepareCommit } from "./commits.ts";
import { CONFLICT, type Document, untilWritten } from "./documents.ts";
import { type LogReader, remember } from "./log.ts";
import { patiently } from "./patience.ts";
import { recordWrite } from "./records.ts";

export interface Committed {
  run: Run;
  /** The tasks that need a driver. */
  woken: Task[];
  /** The commit gave reserved credit back. */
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
      released: posting?.heldMicroUsd !== undefined && posting.heldMicroUsd + posting.chargedMicroUsd < 0,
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
    }
  };
  return patiently(engine, () => untilWritten(engine, once), until);
}
