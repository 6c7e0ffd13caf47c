import { isIrreversible } from "../../core/record/doubts.ts";
import type { Claimant, Input, Outcome } from "../../core/record/inputs.ts";
import type { Chore, Run, Task, Work } from "../../core/record/run.ts";
import { isWork, openTasks } from "../../core/record/tasks.ts";
import { failure, failureOf, isDelay } from "../../core/values/errors.ts";
import { wellFormed } from "../../core/values/whole.ts";
import { noteCall } from "../admission/pace.ts";
import { deliverCallbacks } from "../callbacks/deliver.ts";
import { runStep } from "../functions/run-step.ts";
import { Share } from "../host/capacity.ts";
import type { Engine } from "../host/engine.ts";
import { stackOf } from "../net/stack.ts";
import { apply, send } from "../runs/apply.ts";
import type { Assignment, Performer } from "../runs/assignment.ts";
import type { Committed } from "../runs/commit.ts";
import { startDrivers } from "../runs/drivers.ts";
import { leftIfLacking } from "../runs/leaving.ts";
import { Timer } from "../runs/timer.ts";
import { type Watch, watchRun } from "../runs/watch.ts";
import { look } from "../signals/look.ts";
import { LogReader } from "../store/log.ts";
import { patiently } from "../store/patience.ts";
import { runCode } from "../tasks/code.ts";
import { callFunction } from "../tasks/function.ts";
import { callModel } from "../tasks/model.ts";
import { withoutSecrets } from "../tasks/secrets.ts";
import { directChild, report } from "../tasks/sub-runs.ts";
import { callTool } from "../tasks/tool.ts";
import { callWebhook } from "../tasks/webhook.ts";

/** A replay is no single piece of I/O, and has a file of its own. */
type Kind = Exclude<(Work | Chore)["kind"], "replay">;

let inTurn: Promise<typeof import("../sessions/tasks/perform.ts")> | undefined;

/** Loaded when first needed, so that runs outside sessions never pay for it. */
export const loadTurnTasks = (): NonNullable<typeof inTurn> => (inTurn ??= import("../sessions/tasks/perform.ts"));

const performInTurn = async <K extends Kind>(assignment: Assignment<K>): Promise<Outcome> =>
  (await loadTurnTasks()).performInTurn(assignment as unknown as Assignment);

const performerOf = (kind: Kind, { turn }: Run): Performer<Kind> =>
  (
    ({
      model: turn ? performInTurn : callModel,
      tool: turn ? performInTurn : callTool,
      function: turn ? performInTurn : callFunction,
      hooks: performInTurn,
      webhook: callWebhook,
      code: runCode,
      run: runStep,
      callback: deliverCallbacks,
      report,
      direct: directChild,
      trace: async (assignment) => (await import("../telemetry/export.ts")).exportTrace(assignment),
      look,
      nudge: async () => ({ type: "done" }),
      timer: async () => ({ type: "done" }),
    }) satisfies { [K in Kind]: Performer<K> }
  )[kind] as Performer<Kind>;

/** How often a worker looks for a cancel that another process has committed. */
const POLL_MS = 1000;

function timedOut({ plan, task, timer }: Assignment): Outcome {
  const { job, timeoutMs } = task;
  if (timer.acted && isIrreversible(plan, task))
    return { type: "unknown", cause: `The call timed out after ${timeoutMs} ms.` };
  if (timer.acted && job.kind === "tool")
    return {
      type: "result",
      error: failure("TOOL_TIMEOUT", `The tool timed out after ${timeoutMs} ms.`),
      repeatable: true,
    };
  if (timer.acted && job.kind === "run")
    return {
      type: "result",
      error: failure("STEP_TIMEOUT", `It timed out after ${timeoutMs} ms. Raise its timeoutMs if it needs longer.`),
      repeatable: true,
    };
  const setting = job.kind === "model" ? "limits.providerTimeoutMs" : "timeoutMs";
  const message = `The ${job.kind} call timed out after ${timeoutMs} ms. Raise ${setting} if it needs longer.`;
  const error = { code: `${job.kind.toUpperCase()}_TIMEOUT`, message, retryable: true };
  return { type: "failed", error, trouble: job.kind === "model" ? "outage" : undefined };
}

/** Users' code runs only in work and in a turn's hooks, and the store's trouble is none of its doing. */
function failedOn(task: Task, thrown: unknown): Outcome {
  const error = failureOf(thrown);
  const mayBeUsers = (isWork(task) || task.job.kind === "hooks") && !isDelay(error);
  return { type: "failed", error, stack: mayBeUsers ? stackOf(thrown) : undefined };
}

/** Resolves when the worker must give up: with an outcome when its time is up, with none when the task is no longer its own. */
async function supervise(assignment: Assignment, watch: Watch): Promise<Outcome | undefined> {
  const { engine, run: claimed, task, timer } = assignment;
  const { clock } = engine;
  for (let run: Run | undefined = claimed; run?.tasks.some(({ lease }) => lease?.token === task.lease?.token); ) {
    const [now, { end }] = [clock.now(), timer];
    const deadline: number = run.deadline ?? Number.POSITIVE_INFINITY;
    if (now >= end && now < deadline) return timedOut(assignment);
    const last: Run = run;
    const looked: Promise<Run | undefined> =
      now >= deadline ? send(engine, run, { type: "tick" }) : watch.next(Math.min(POLL_MS, end - now, deadline - now));
    // A store that cannot be read just now is no reason to drop work that is going well.
    run = await looked.catch(() => ({ ...last, deadline: undefined }));
  }
  return undefined;
}

/** Does a task's I/O. Undefined means that there is nothing to settle, because the lease is gone. */
async function outcomeOf(assignment: Assignment, control: AbortController): Promise<Outcome | undefined> {
  const { engine, run, task, signal, timer } = assignment;
  const watch = watchRun(engine, run);
  signal.addEventListener("abort", watch.close);
  engine.working.add(control);
  let finished = false;
  const work = performerOf(
    task.job.kind as Kind,
    run,
  )(assignment as Assignment<Kind>)
    .catch((error: unknown): Outcome => failedOn(task, error))
    .then((outcome) => {
      finished = true;
      if (signal.aborted) return undefined;
      const clean = wellFormed(withoutSecrets(engine.host, outcome));
      const error = "error" in clean ? clean.error : undefined;
      const left = timer.acted || clean.type === "result" ? undefined : leftIfLacking(engine, task, error);
      const said = "cause" in clean ? clean.cause : error?.message;
      if (clean.stack && !left)
        engine.log("warn", "Code threw.", { tenant: run.tenant, runId: run.runId, error: said, stack: clean.stack });
      return left ?? clean;
    });
  try {
    // A tool that ignores its signal is left behind rather than waited for.
    return await Promise.race([work, supervise(assignment, watch)]);
  } finally {
    if (!finished) control.abort();
    watch.close();
    engine.working.delete(control);
  }
}

export const leasedBy = (run: Run, token: string | undefined): Task | undefined =>
  token === undefined ? undefined : run.tasks.find(({ lease }) => lease?.token === token);

/** Gives the commit, with the task if there was one to claim. Undefined when the run is gone. */
export async function claimFor(
  engine: Engine,
  run: Run,
  input: Omit<Extract<Input, { type: "claim" }>, "type">,
  until?: number,
): Promise<(Committed & { task?: Task }) | undefined> {
  const claimed = await apply(engine, run, { type: "claim", ...input }, { known: run, until });
  const task = claimed && leasedBy(claimed.run, input.by.token);
  if (!claimed || !task) return claimed;
  // If the claim itself made this task ready, the one that the claimant came for still needs a driver.
  const wasReady = openTasks(run).some(({ id }) => id === task.id);
  // A model call that had no room here may have been counting on this driver.
  const isRest = (open: Task): boolean => task.job.kind === "model" && open.job.kind === "model" && !open.notBefore;
  const rest = openTasks(claimed.run).filter(
    (open) => !wasReady || isRest(open) || claimed.woken.some(({ id }) => id === open.id),
  );
  await startDrivers(engine, claimed.run, rest);
  return { ...claimed, task };
}

export interface Performing {
  held?: Assignment["held"];
  code?: Assignment["code"];
  /** Who claims the next model call in the settle's commit, if anyone. */
  next?(): Claimant | undefined;
}

/**
 * Performs a task that has been claimed, and settles it. The result is offered to the store until the lease ends.
 * Undefined when the lease or the run is gone. The caller must see to drivers for the woken tasks.
 */
export async function perform(
  engine: Engine,
  run: Run,
  task: Task,
  { held, code, next }: Performing = {},
): Promise<Committed | undefined> {
  const control = new AbortController();
  const { signal } = control;
  const plan = await patiently(engine, () => new LogReader(engine, run).plan(), task.lease?.until);
  const [timer, began] = [new Timer(engine, run, task), engine.clock.now()];
  const memory = new Share(engine.memory.tasks, signal, timer.inQueue);
  const log = new LogReader(engine, run, memory);
  const settled = outcomeOf({ engine, run, plan, log, task, signal, timer, held, code } as Assignment, control).then(
    async (outcome) => {
      if (!outcome) return undefined;
      if (run.places) await noteCall(engine, run, task, began, outcome);
      const isQuiet = outcome.type === "reply" ? !outcome.rest : run.function !== undefined;
      const alone = isQuiet && run.tasks.every((other) => other === task || other.job.kind === "replay");
      const ahead = outcome.type === "left" ? undefined : next?.();
      const input = { type: "settle", token: task.lease?.token ?? "", outcome, next: ahead } as const;
      const until = Math.max(timer.leaseEnd, engine.clock.now() + engine.patienceMs);
      return apply(engine, run, input, { known: alone ? run : undefined, until });
    },
  );
  if (isIrreversible(plan, task)) engine.irreversible.add(settled);
  try {
    return await settled;
  } finally {
    memory.release();
    engine.irreversible.delete(settled);
  }
}
