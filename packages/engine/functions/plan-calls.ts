import { isSettled } from "../../core/functions/journal.ts";
import { workingBranches } from "../../core/functions/poll.ts";
import type { Branch } from "../../core/record/frames.ts";
import type { CalledStep, Calls, FunctionEnd } from "../../core/record/inputs.ts";
import type { Run } from "../../core/record/run.ts";
import { widthOf } from "../../core/record/tree-limits.ts";
import { isWaitType, pathOfKey, typeOfKey } from "../../core/schema/function-steps.ts";
import type { Plan } from "../../core/schema/program.ts";
import { failure, StepwellError } from "../../core/values/errors.ts";
import { byteLength } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";
import { wellFormed } from "../../core/values/whole.ts";
import type { Engine } from "../host/engine.ts";
import { stackOf } from "../net/stack.ts";
import { withoutSecrets } from "../tasks/secrets.ts";
import { callChecker } from "./check-call.ts";
import { type Call, type Execution, stepInvalid } from "./execution.ts";
import { RETURN_DATA, storable } from "./result.ts";
import { messageThrown } from "./run-step.ts";
import type { Known } from "./told.ts";

/** What one commit is to say of a function. */
export type Planned = Pick<Calls, "seen" | "failures" | "begin" | "close" | "idle" | "runs" | "end" | "has">;

/** One commit begins no more steps once they have this much to store. */
const BATCH_BYTES = 8 * 1024 * 1024;

/** An approver may be looking at an approval that has lost a race and is about to enter the next. So a few stay open. */
const IDLE_APPROVALS = 8;

const MAX_CAUSES = 8;

/** Works out, from where an execution stands, what the run must be told. */
export class Planner {
  readonly #engine: Engine;
  readonly #execution: Execution;
  readonly #width: number;
  readonly #check: (call: Call) => Promise<CalledStep>;
  /** The work that has been called, of which the first `#begun` have had their turn. */
  readonly #work: Call[] = [];
  #begun = 0;
  readonly #waits = new Set<Call>();
  #reported = 0;

  constructor(engine: Engine, execution: Execution, run: Run, plan: Plan) {
    this.#engine = engine;
    this.#execution = execution;
    this.#width = Math.min(widthOf(run), plan.settings.width ?? LIMITS.branches);
    this.#check = callChecker(engine, run, plan);
  }

  async plan(run: Run): Promise<Planned> {
    const execution = this.#execution;
    for (const call of execution.fresh.splice(0)) {
      if (isWaitType(call.type)) this.#waits.add(call);
      else this.#work.push(call);
    }
    const { begin = [], has } = execution.ending ? {} : await this.#toBegin(run);
    const seen = execution.told.count;
    if (execution.ending) return { seen, begin: [], close: [], idle: [], runs: [], ...this.#end(run) };

    const underWay = run.root.branches.map(({ step }) => `${step}`);
    const callOf = (key: string): Call | undefined => execution.open.get(pathOfKey(key));
    const unwanted = underWay.filter((key) => isWaitType(typeOfKey(key)) && !callOf(key)?.promise.isWanted);
    const idle = unwanted.filter((key) => typeOfKey(key) === "approval").slice(-IDLE_APPROVALS);
    // After a deploy, the code of a step that has not run may be gone, or may come later.
    const runs = [...underWay, ...begin.map(({ step }) => step)].filter((key) => typeOfKey(key) === "run");
    const close = [...unwanted.filter((key) => !idle.includes(key)), ...runs.filter((key) => !callOf(key))];
    return { seen, failures: this.#failures(run), begin, close, idle, runs: runs.filter(callOf), has };
  }

  async #toBegin(run: Run): Promise<Partial<Pick<Planned, "begin" | "has">>> {
    const { told, open } = this.#execution;
    const underWay = new Set(run.root.branches.map(({ step }) => step));
    const begin: CalledStep[] = [];
    // This commit closes a step whose code a deploy has removed, and nothing else would begin the next in its place.
    const isDropped = ({ step }: Branch): boolean =>
      typeOfKey(`${step}`) === "run" &&
      !open.has(pathOfKey(`${step}`)) &&
      !run.tasks.some(({ owner, lease, result }) => owner?.step === step && (lease || result));
    let [bytes, room] = [0, this.#width - workingBranches(run).filter((branch) => !isDropped(branch)).length];
    const add = async (call: Call): Promise<boolean> => {
      const known = told.steps.get(call.path);
      if (underWay.has(call.key) || (known && isSettled(known))) return false;
      try {
        begin.push({ ...(await this.#check(call)), shelved: known?.shelved });
      } catch (error) {
        if (!(error instanceof StepwellError) || error.retryable) throw error;
        this.#execution.ending ??= { mistake: stepInvalid(call.path, error) };
      }
      bytes += byteLength(call.described);
      return true;
    };

    for (const call of this.#waits) if (!open.has(call.path)) this.#waits.delete(call);
    const wanted = [...this.#waits].filter(({ promise }) => promise.isWanted);
    const extra = wanted[LIMITS.branches];
    if (extra) {
      const message = `At the step "${extra.path}", the function waits for more than the limit of ${LIMITS.branches} things at once. Wait in batches, or give each to a sub-run.`;
      this.#execution.fail("STEP_LIMIT_EXCEEDED", message);
      return {};
    }
    for (const call of wanted) await add(call);
    for (; this.#begun < this.#work.length && room > 0 && bytes < BATCH_BYTES; this.#begun++) {
      const call = this.#work[this.#begun] as Call;
      if (await add(call)) room -= 1;
      call.described = undefined;
    }
    // A fork keeps the steps whose frames come first, so frames go in the order of the calls.
    const order = (called: CalledStep): number => open.get(pathOfKey(called.step))?.serial ?? 0;
    return { begin: begin.sort((a, b) => order(a) - order(b)), has: bytes < BATCH_BYTES ? undefined : "more" };
  }

  /** The failures that no event has told of yet, and those that the run now ends on. */
  #failures(run: Run, isUncaught: (known: Known) => boolean = () => false): Calls["failures"] {
    const all = this.#execution.failures;
    const from = this.#execution.ending ? 0 : this.#reported;
    const isNew = ({ index }: Known, at: number): boolean =>
      from + at >= this.#reported && index >= (run.function?.seen ?? 0);
    const listed =
      all.size > from ? [...all.values()].slice(from).filter((known, at) => isNew(known, at) || isUncaught(known)) : [];
    this.#reported = all.size;
    return listed.flatMap((known) => {
      const { step, frame, failure: stop } = known;
      return stop?.error ? { owner: { step, frame }, error: stop.error, handled: !isUncaught(known) } : [];
    });
  }

  #end(run: Run): Pick<Planned, "end" | "failures"> {
    const { ending = { returned: undefined } } = this.#execution;
    const actedOn = run.function?.actedOn ?? 0;
    const end = "threw" in ending ? this.#thrown(run, ending.threw, actedOn) : this.#returned(ending);
    const retries = "stop" in end && end.retries === true;
    return { end, failures: this.#failures(run, ({ index }) => retries && index >= actedOn) };
  }

  #returned(ending: NonNullable<Execution["ending"]>): FunctionEnd {
    if ("mistake" in ending) return { stop: { reason: "error", error: wellFormed(ending.mistake) } };
    const result = storable("returned" in ending ? ending.returned : undefined);
    if ("problem" in result) {
      const message = `What the function returned cannot be stored: ${result.problem}. ${RETURN_DATA}`;
      return { stop: { reason: "error", error: failure("STEP_RESULT_INVALID", message) } };
    }
    const clean = wellFormed(withoutSecrets(this.#engine.host, { type: "result", ...result }));
    return { output: "output" in clean ? clean.output : undefined };
  }

  /** A step's failure is tried again only if the function has begun nothing since, which might have made up for it. */
  #thrown({ tenant, runId }: Run, thrown: unknown, actedOn: number): FunctionEnd {
    const { failures } = this.#execution;
    let cause = thrown;
    for (let depth = 0; depth < MAX_CAUSES && cause && !failures.has(cause); depth++)
      cause = (cause as Error).cause ?? (cause as AggregateError).errors?.[0];
    const known = failures.get(cause);
    const text = messageThrown(this.#engine, thrown);
    if (!known?.failure?.error) {
      const error = failure("FUNCTION_FAILED", `The function threw ${this.#execution.where}: ${text}`);
      const stack = stackOf(thrown);
      if (stack) this.#engine.log("warn", "Code threw.", { tenant, runId, error: error.message, stack });
      return { stop: { reason: "error", error }, stack };
    }

    const [path, retries] = [pathOfKey(known.step), known.index >= actedOn];
    const advice = retries
      ? ""
      : ` (The function went on from that, so a resume does not try it again. Fork from "${path}".)`;
    const { reason, error } = known.failure;
    const message = `The step "${path}" failed: ${text}${advice}`;
    const details = { ...error.details, stepId: path, forkFrom: retries ? undefined : path };
    return { stop: { reason, error: { ...error, message, details } }, retries };
  }
}
