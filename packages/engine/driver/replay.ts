import type { Calls, Claimant, Outcome } from "../../core/record/inputs.ts";
import type { Run, Task } from "../../core/record/run.ts";
import { claimedWith, isBehind, isLeft, isWork, openTasks, readyWork } from "../../core/record/tasks.ts";
import { LEASE_MARGIN_MS } from "../../core/reducer/leases.ts";
import { lingersUntil, REPLAY_MS } from "../../core/reducer/replay.ts";
import { pathOfKey } from "../../core/schema/function-steps.ts";
import type { Plan } from "../../core/schema/program.ts";
import { type Failure, failureOf, isDelay, StepwellError } from "../../core/values/errors.ts";
import type { JsonObject } from "../../core/values/json.ts";
import { Execution } from "../functions/execution.ts";
import { type Planned, Planner } from "../functions/plan-calls.ts";
import { functionAgentNamed } from "../host/agents.ts";
import type { Engine } from "../host/engine.ts";
import type { Steps } from "../host/function-agent.ts";
import { apply } from "../runs/apply.ts";
import type { Committed } from "../runs/commit.ts";
import { startDrivers } from "../runs/drivers.ts";
import { leftIfLacking, standingOf } from "../runs/leaving.ts";
import { loadRun } from "../runs/records.ts";
import { LogReader } from "../store/log.ts";
import { patiently } from "../store/patience.ts";
import { inputOf } from "../submit/prepare.ts";
import { leasedBy, perform } from "./perform.ts";

/** How often it looks for what other processes have committed, such as the end of a wait. */
const POLL_MS = 1000;

/** The function as it is deployed now, with the run's input. */
async function functionOf(engine: Engine, run: Run, { settings }: Plan): Promise<(step: Steps) => unknown> {
  const name = settings.manifest.function?.name ?? "";
  const agent = functionAgentNamed(engine.host.module, name);
  if (!agent) {
    const message = `The run needs the function "${name}", which is not among the module's agents. Deploy it again, then resume the run.`;
    throw new StepwellError("invalid", "AGENT_NOT_FOUND", message);
  }
  const given = await new LogReader(engine, run).read((values) =>
    values.get<JsonObject>({ fields: values.get(run.function?.input ?? { is: {} }) }),
  );
  const input = await inputOf(engine.host, name, given).catch((error: unknown) => {
    if (!(error instanceof StepwellError) || error.code !== "VARIABLES_INVALID") throw error;
    const fix =
      "The input has changed since the run began. Give new fields a default and resume the run, or fork it with variables.";
    throw new StepwellError("invalid", error.code, `${error.message}\n${fix}`);
  });
  return (step) => agent.run({ input, step, runId: run.runId, tenant: run.tenant });
}

/** One invocation's hold on an agent's function. It runs the function, and performs the tasks of its steps. */
class Replay {
  readonly #engine: Engine;
  readonly #by: Omit<Claimant, "roomMs">;
  readonly #room: () => number;
  #run: Run;
  #batch = 0;

  /** The tokens of the leases that it has taken up, and the tasks that it has left to other drivers. */
  readonly #taken = new Set<string>();
  readonly #handedOn = new Set<string>();
  readonly #working = new Set<Promise<unknown>>();
  #trouble: { error: unknown } | undefined;
  #wake: (() => void) | undefined;
  #isWoken = false;

  constructor(engine: Engine, run: Run, by: Omit<Claimant, "roomMs">, room: () => number) {
    this.#engine = engine;
    this.#run = run;
    this.#by = by;
    this.#room = room;
  }

  get #lease(): Task["lease"] {
    return this.#engine.halted.signal.aborted || this.#run.deleting
      ? undefined
      : leasedBy(this.#run, this.#by.token)?.lease;
  }

  get #roomMs(): number {
    return this.#room();
  }

  /** Gives the run as it was last seen, and the tasks that still need a driver. */
  async hold(): Promise<Committed> {
    const { changes } = this.#engine;
    const unsubscribe = changes.subscribe(this.#run, (run) => this.#see(run));
    try {
      await this.#follow();
    } catch (error) {
      this.#trouble ??= { error };
    }
    // Whatever has gone wrong, the calls that are under way are settled first.
    while (this.#working.size) await Promise.all(this.#working);
    unsubscribe();
    if (this.#trouble) await this.#postpone(this.#trouble.error);
    return { run: this.#run, woken: openTasks(this.#run).filter((task) => !this.#handedOn.has(nameOf(task))) };
  }

  async #follow(): Promise<void> {
    const engine = this.#engine;
    const insist = <T>(work: () => Promise<T>): Promise<T> => patiently(engine, work, this.#lease?.until);
    const plan = await insist(() => new LogReader(engine, this.#run).plan());
    const code = await insist(() => functionOf(engine, this.#run, plan));
    const execution = new Execution(engine, code, () => this.#see(this.#run, true));
    const planner = new Planner(engine, execution, this.#run, plan);

    while (this.#lease && !this.#trouble) {
      const run = this.#run;
      this.#isWoken = false;
      await insist(() => execution.advance(run));
      // A function that has failed does so once its calls have settled, so that one resume deals with them all.
      const isHeldUp = !!execution.ending && !("returned" in execution.ending) && this.#working.size > 0;
      const planned = isHeldUp ? idle(run) : await insist(() => planner.plan(run));
      const mistake = planned.end && "stop" in planned.end && planned.end.stop.error;
      if (mistake && mistake.code === "STEP_INVALID" && this.#leaving(mistake))
        throw new StepwellError("invalid", mistake.code, mistake.message);
      const has = planned.has ?? (planned.end ? undefined : this.#whyDone(run, planned));
      if (has || this.#mustSend(run, planned, isHeldUp)) await this.#send({ ...planned, has }, execution, isHeldUp);
      else await this.#rest(isHeldUp);
    }
  }

  #fits({ timeoutMs }: Task): boolean {
    return timeoutMs + LEASE_MARGIN_MS <= this.#roomMs;
  }

  #claimable(run: Run, { runs }: Planned): Task[] {
    const now = this.#engine.clock.now();
    const hasCode = ({ job, owner }: Task): boolean => job.kind !== "run" || runs.includes(`${owner?.step}`);
    const by = standingOf(this.#engine, run);
    return readyWork(run).filter((task) => hasCode(task) && (task.notBefore ?? 0) <= now && !isLeft(task, by));
  }

  #mustSend(run: Run, planned: Planned, isHeldUp: boolean): boolean {
    const now = this.#engine.clock.now();
    if ((this.#lease?.until ?? 0) - now < LEASE_MARGIN_MS) return true;
    if (isHeldUp) return false;
    const isOver = (lingersUntil(run, now) ?? Number.POSITIVE_INFINITY) <= now;
    const closes = planned.close.some((key) => !run.tasks.some(({ owner, lease }) => owner?.step === key && lease));
    const hasNews = isBehind(run) || planned.begin.length > 0 || planned.failures.length > 0 || closes || !!planned.end;
    return hasNews || isOver || this.#claimable(run, planned).some((task) => this.#fits(task));
  }

  /** Why it lets go, if nothing is left for it to do. */
  #whyDone(run: Run, planned: Planned): Calls["has"] {
    if (this.#working.size || claimedWith(run, this.#by.token).length) return undefined;
    const isLate = this.#roomMs < REPLAY_MS;
    const claimable = this.#claimable(run, planned);
    const hasMore =
      isBehind(run) || planned.begin.length > 0 || lingersUntil(run, this.#engine.clock.now()) !== undefined;
    if (!isLate && (hasMore || claimable.some((task) => this.#fits(task)))) return undefined;
    // It was called for a step's code, and took so long to get there that the next invocation would fare no better.
    const isStuck = !this.#batch && !hasMore && !this.#engine.isClosing;
    return isStuck && claimable.some(({ job }) => job.kind === "run") ? "too late" : "nothing";
  }

  async #send(planned: Planned, execution: Execution, isHeldUp: boolean): Promise<void> {
    const by = { ...this.#by, ...standingOf(this.#engine, this.#run), roomMs: isHeldUp ? 0 : this.#roomMs };
    const input = { type: "calls", by, batch: ++this.#batch, ...planned } as const;
    const committed = await apply(this.#engine, this.#run, input, { known: this.#run, until: this.#lease?.until });
    this.#see(committed?.run);
    const run = this.#run;
    for (const task of claimedWith(run, by.token)) this.#perform(run, task, execution);
    if (this.#lease) await this.#handOn(run, isHeldUp);
  }

  /** Chores, and work that it has no time for, go to other drivers. What is due in a moment it sees to itself. */
  async #handOn(run: Run, isHeldUp: boolean): Promise<void> {
    const lingers = lingersUntil(run, this.#engine.clock.now());
    const isOwn = (task: Task): boolean =>
      isWork(task) ? isHeldUp || this.#fits(task) : task.job.kind === "timer" && lingers !== undefined;
    const tasks = openTasks(run).filter((task) => !isOwn(task) && !this.#handedOn.has(nameOf(task)));
    for (const task of tasks) this.#handedOn.add(nameOf(task));
    await startDrivers(this.#engine, run, tasks);
  }

  #perform(run: Run, task: Task, execution: Execution): void {
    const token = task.lease?.token ?? "";
    if (this.#taken.has(token)) return;
    this.#taken.add(token);

    const call = execution.open.get(pathOfKey(`${task.owner?.step}`));
    const work: Promise<unknown> = perform(this.#engine, run, task, {
      code: call && ((context) => execution.runCode(call, context)),
    })
      .then((settled) => settled?.run ?? loadRun(this.#engine.table, run))
      .then(
        (latest) => this.#see(latest),
        (error: unknown) => {
          this.#trouble ??= { error };
        },
      )
      .finally(() => {
        this.#working.delete(work);
        this.#see(this.#run, true);
      });
    this.#working.add(work);
  }

  /** Undefined says that the run is gone. */
  #see(run: Run | undefined, wakes = false): void {
    const latest =
      run?.uid === this.#run.uid ? run : { ...this.#run, version: Number.POSITIVE_INFINITY, deleting: true };
    if (latest.version <= this.#run.version && !wakes) return;
    if (latest.version > this.#run.version) this.#run = latest;
    this.#isWoken = true;
    this.#wake?.();
  }

  async #rest(isHeldUp: boolean): Promise<void> {
    const { clock, table } = this.#engine;
    if (this.#lease) await this.#handOn(this.#run, isHeldUp);
    if (this.#isWoken) return;
    const now = clock.now();
    const ms = Math.min(POLL_MS, (lingersUntil(this.#run, now) ?? Number.POSITIVE_INFINITY) - now);
    await new Promise<void>((resolve) => {
      const cancel = clock.after(ms, resolve);
      this.#wake = () => resolve(cancel());
    });
    this.#wake = undefined;
    // A store that cannot be read just now is no reason to drop work that is going well.
    if (!this.#isWoken && this.#lease) this.#see(await loadRun(table, this.#run).catch(() => this.#run));
  }

  #leaving(error: Failure): Outcome | undefined {
    const task = leasedBy(this.#run, this.#by.token);
    return task && leftIfLacking(this.#engine, task, error);
  }

  /** The store's trouble only delays the function, and another process may have the code that this one lacks. */
  async #postpone(thrown: unknown): Promise<void> {
    const [{ token }, error] = [this.#by, failureOf(thrown)];
    const left = this.#leaving(error);
    if (!(left || isDelay(error)) || claimedWith(this.#run, token).length) throw thrown;
    const outcome = left ?? ({ type: "failed", error } as const);
    this.#see((await apply(this.#engine, this.#run, { type: "settle", token, outcome }))?.run);
  }
}

const nameOf = ({ id, attempts }: Task): string => `${id}/${attempts}`;

/** Says nothing new, and so only keeps the lease. */
const idle = (run: Run): Planned => ({
  seen: run.function?.seen ?? 0,
  failures: [],
  begin: [],
  close: [],
  idle: [],
  runs: [],
});

/** Performs a replay that `by` has claimed. `room` gives the longest task that it may begin. Undefined when the run or the engine is gone. */
export async function replay(
  engine: Engine,
  run: Run,
  by: Claimant,
  room: () => number,
): Promise<Committed | undefined> {
  const held = await new Replay(engine, run, by, room).hold();
  return held.run.deleting || engine.halted.signal.aborted ? undefined : held;
}
