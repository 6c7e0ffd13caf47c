import { pendingApprovals } from "../../packages/core/record/approvals.ts";
import type { CallInDoubt } from "../../packages/core/record/doubts.ts";
import type { Run } from "../../packages/core/record/run.ts";
import type { ResumeRequest, RunRequest } from "../../packages/core/schema/request.ts";
import { StepwellError } from "../../packages/core/values/errors.ts";
import { addCredit } from "../../packages/engine/admission/credit.ts";
import { freeOf, loadBalance } from "../../packages/engine/billing/balance.ts";
import type { Engine } from "../../packages/engine/host/engine.ts";
import { send } from "../../packages/engine/runs/apply.ts";
import { decideApproval } from "../../packages/engine/runs/decide.ts";
import { loadRun } from "../../packages/engine/runs/records.ts";
import { resumeRun } from "../../packages/engine/runs/resume.ts";
import { callsInDoubt } from "../../packages/engine/runs/views/view.ts";
import { LogReader } from "../../packages/engine/store/log.ts";
import { submitOnce } from "../../packages/engine/submit/submit.ts";
import { type Seen, timeless, USAGE } from "./outside.ts";
import { hash } from "./random.ts";
import { DAY, MINUTE, SECOND } from "./timeline.ts";
import type { World } from "./world.ts";

export const TENANT = "default";
export const STEP_PRICE = 100;

/** What a run may honestly fail with when the world misbehaves. A resume gets past each of them. */
export const isMishap = (code: unknown): boolean =>
  /^(OUTCOME_UNKNOWN|ATTEMPTS_EXHAUSTED|MODEL_UNAVAILABLE|(WEBHOOK|TOOL|STEP|SESSION_WRITE)_FAILED|TOOL_NOT_REPEATED|\w+_TIMEOUT)$/.test(
    `${code}`,
  );

/** Spares the parsing of most records. */
const MAY_NEED_SOMEONE = /"status":"(suspended|failed)"|"kind":"approval"|"approvals":/;

export const rootOf = (run: Run): string => run.parent?.root.runId ?? run.runId;

/**
 * The user. It answers approvals, adds budget and credit, and resumes runs that met with a mishap. It acts only on what
 * a run asks for, and repeats a request only when that fails, so that it never wakes a run by accident.
 */
export class Operator {
  /** Its requests that were refused, and should not have been. */
  readonly refusals: string[] = [];
  /** The keys of the irreversible calls that it has allowed to run again. */
  readonly retried: string[] = [];
  /** The keys of those that it has said have acted. */
  readonly attested: string[] = [];
  creditMicroUsd = 0;
  /** It takes longer over an approval than finished runs are kept. */
  dawdles = false;
  /** Takes the place of its resume of a failed run. */
  onFailure?: (run: Run, resume: () => Promise<void>, isInDoubt: boolean) => Promise<void>;
  readonly #world: World;
  readonly #seen: Seen;
  readonly #inspector: Engine;
  readonly #handled = new Set<string>();

  constructor(world: World, seen: Seen) {
    this.#world = world;
    this.#seen = seen;
    this.#inspector = world.inspector();
    world.store.observers.push(({ sk, data, version }) => {
      if (sk === "balance" && !data.includes('"waiters":0')) this.#fund(`balance ${version}`);
      const run = sk === "run" && MAY_NEED_SOMEONE.test(data) ? (JSON.parse(data) as Run) : undefined;
      if (run && !run.parent && !run.deleting) void this.#notice(run);
    });
  }

  submit(runId: string, request: RunRequest): Promise<unknown> {
    const submission = { tenant: TENANT, request: { ...request, runId }, unattended: true };
    return this.request((engine) => submitOnce(engine, submission));
  }

  async cancel(runId: string, afterMs: number): Promise<void> {
    await this.#world.timeline.sleep(afterMs);
    await this.request((engine) => send(engine, { tenant: TENANT, runId }, { type: "cancel" }));
  }

  topUp(steps: number, key: string): Promise<unknown> {
    this.creditMicroUsd += steps * STEP_PRICE;
    return this.request((engine) => addCredit(engine, TENANT, steps * STEP_PRICE, key));
  }

  /** `excused` are the refusals that a race with the run can bring about. */
  async request<T>(work: (engine: Engine) => Promise<T>, ...excused: string[]): Promise<T | undefined> {
    for (;;) {
      try {
        return await this.#world.platform.invoke(work);
      } catch (error) {
        if (error instanceof StepwellError && !error.retryable) {
          if (!excused.includes(error.code)) this.refusals.push(`${error.code}: ${error.message}`);
          return;
        }
        if (!(error instanceof StepwellError) && !`${error}`.includes("was lost")) throw error;
        await this.#world.timeline.sleep(SECOND);
      }
    }
  }

  #once(what: string, act: () => Promise<void>): void {
    const waitMs = this.#world.random.pick([0, 0, 50, 5000]);
    if (this.#handled.size < this.#handled.add(what).size) void this.#world.timeline.sleep(waitMs).then(act);
  }

  async #notice(run: Run): Promise<void> {
    const { runId, stopReason, cursor, version } = run;
    const stop = `${runId} ${cursor.attempt} ${stopReason}`;
    if (stopReason === "credit_exhausted") {
      this.#fund(`${runId} ${version}`);
    } else if (stopReason === "budget_exhausted") {
      const totalTokens = Math.max(run.usage.totalTokens, run.budget?.totalTokens ?? 0) + 5 * USAGE.totalTokens;
      this.#once(stop, () => this.#resume(run, { budget: { maxTotalTokens: totalTokens } }, stop));
    } else if (run.stop?.error?.details?.forkFrom) {
      // A function has gone on since its step failed, and the run says that no resume gets past that.
      return;
    } else if (run.status === "failed" && (this.onFailure || isMishap(run.stop?.error?.code))) {
      this.#once(stop, async () => {
        // A tool can fail the run while a call beside it falls into doubt.
        const isFatal = run.stop?.error?.code === "TOOL_FATAL";
        const beside = isFatal ? await callsInDoubt(this.#inspector, run).catch(() => []) : [];
        const doubt =
          stopReason === "outcome_unknown"
            ? (run.stop!.error!.details as CallInDoubt)
            : beside.find(({ abandoned }) => !abandoned);
        const resume = () => (doubt ? this.#resume(run, this.#investigate(doubt)) : this.#resume(run, {}, stop));
        await (this.onFailure?.(run, resume, doubt !== undefined) ?? resume());
      });
    }
    if (run.waits.length || run.children.some(({ approvals }) => approvals)) await this.#answerApprovals(run);
  }

  /** Adds credit only while a run asks for it and there is none, since a top-up would also wake a run that was forgotten. */
  #fund(occasion: string): void {
    const { store, random } = this.#world;
    this.#once(occasion, async () => {
      const { value: balance } = await loadBalance(store.table, TENANT);
      const asks = [...store.runs.values()].some((run) => !run.parent && run.stopReason === "credit_exhausted");
      if (asks && freeOf(balance) < STEP_PRICE) await this.topUp(random.int(1, 8), occasion);
    });
  }

  /** Now and then it sends the same resume again, when the run may have stopped for something else. */
  async #resume(run: Run, request: ResumeRequest, idempotencyKey?: string): Promise<void> {
    const { random, timeline } = this.#world;
    const resume = async (engine: Engine) => {
      const seen = await loadRun(engine.table, run);
      return seen && resumeRun(engine, seen, request, { keyId: "operator", idempotencyKey });
    };
    // A function's timer can wake a run that is out of budget, which may then be in doubt when the new budget comes.
    const late = ["RUN_FINISHED", "RUN_FORKED", ...(run.function && request.budget ? ["OUTCOME_REQUIRED"] : [])];
    await this.request(resume, ...late);
    if (!random.chance(0.3)) return;
    await timeline.sleep(random.pick([0, 50, 4500, 30_000]));
    await this.request(resume, ...late);
  }

  #investigate({ callId, idempotencyKey }: CallInDoubt): ResumeRequest {
    const effect = this.#seen.effects.find(({ key }) => key === idempotencyKey);
    (effect ? this.attested : this.retried).push(idempotencyKey);
    return effect ? { callId, outcome: { output: effect.answer } } : { callId, retry: true };
  }

  async #answerApprovals(run: Run): Promise<void> {
    const approvals = await new LogReader(this.#inspector, run).read((values) => pendingApprovals(values, run));
    for (const { id, prompt, input, expiresAt, requestedAt } of approvals) {
      if (expiresAt) continue;
      const answer = { approved: hash(timeless(prompt ?? input)) % 5 > 0 };
      // An approval that is closed while its run is failing opens again with the next attempt.
      this.#once(`${run.runId} ${id} ${requestedAt} ${run.cursor.attempt}`, async () => {
        const { timeline, store, idle } = this.#world;
        if (this.dawdles && idle && store.runs.get(run.runId)?.status === "suspended" && approvals.length === 1) {
          timeline.now += 3 * DAY;
          await timeline.sleep(2 * MINUTE);
        }
        // A run that has been taken over may be gone, and its fork asks again.
        const excused = this.onFailure
          ? ["APPROVAL_CLOSED", "RUN_NOT_FOUND", "APPROVAL_NOT_FOUND"]
          : ["APPROVAL_CLOSED"];
        await this.request((engine) => decideApproval(engine, run, String(id), answer), ...excused);
      });
    }
  }
}
