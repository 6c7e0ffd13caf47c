import { AsyncLocalStorage } from "node:async_hooks";
import * as z from "zod";
import { isSettled } from "../../core/functions/journal.ts";
import type { Run } from "../../core/record/run.ts";
import { isWaitType, keyOfCall, pathOfCall, pathOfKey, typeOfKey } from "../../core/schema/function-steps.ts";
import type { Step } from "../../core/schema/manifest.ts";
import { isZod } from "../../core/schema/written.ts";
import { type Failure, failure, messageOf } from "../../core/values/errors.ts";
import { copyOf } from "../../core/values/json.ts";
import type { Engine } from "../host/engine.ts";
import type { StepContext, Steps } from "../host/function-agent.ts";
import { CALLS, type Described, type Method, methodOf } from "./describe.ts";
import { Nested } from "./run-step.ts";
import { StepError } from "./step-error.ts";
import { combining, StepPromise } from "./step-promise.ts";
import { type Known, Told } from "./told.ts";
import { inTurn, runJobs, TURN_MS, type Watching } from "./turn.ts";

/** One call of a method of `step`. */
export type Call = {
  id: string;
  path: string;
  key: string;
  type: Step["type"];
  /** How many calls came before it, and how much of the journal the function had then been told. */
  serial: number;
  after: number;
  promise: StepPromise;
  resolve(value: unknown): void;
  reject(error: unknown): void;
  /** The first argument after the id. */
  given: unknown;
  /** Only for a step that had not settled. */
  described?: Described;
};

export type Ending = { returned: unknown } | { threw: unknown } | { mistake: Failure };

/** A long replay lets the rest of the process go on after this long. */
const SLICE_MS = 20;

/** Set in the code of a `step.run`. */
const inside = new AsyncLocalStorage<{ execution: Execution; call: Call; fail(error: Nested): void }>();

const never = (): StepPromise => new StepPromise(new Promise(() => {}));

const PUT_IN_STEP = "Put a timer in step.sleep, and any other wait, such as a request or an import, in step.run.";

export const stepInvalid = (path: string, error: unknown): Failure =>
  failure("STEP_INVALID", `The step "${path}" cannot be run. ${messageOf(error)}`);

/** JSON Schema cannot say all that zod can, and a prompt's type promises zod's own result. */
function resultOf({ id, path, type, given }: Call, value: unknown): unknown {
  const schema = type === "prompt" && (given as { outputSchema?: unknown } | undefined)?.outputSchema;
  if (!isZod(schema)) return value;
  return schema.safeParseAsync(value).then(({ success, data, error }) => {
    if (success) return data;
    const message = `The answer of the step "${path}" does not fit its schema. Fork from that step to ask again.\n${z.prettifyError(error)}`;
    throw new StepError(id, failure("MODEL_OUTPUT_INVALID", message));
  });
}

/**
 * One run of an agent's function, from its first line. It is told of settled steps one at a time, each in a turn: always
 * of the earliest in the journal that it has called. So the same code goes the same way, and changed code goes on.
 */
export class Execution {
  readonly told = new Told();
  /** The calls that it has not been told of, by path. */
  readonly open = new Map<string, Call>();
  /** The calls that had not settled when they were made, in order. Whoever begins them takes them out. */
  readonly fresh: Call[] = [];
  /** The errors that it has been given. */
  readonly failures = new Map<unknown, Known>();
  ending: Ending | undefined;
  readonly #engine: Engine;
  readonly #onEnd: () => void;
  readonly #occurrences = new Map<string, number>();
  readonly #unused = new Set<Call>();
  /** The open calls that have settled, by their index in the journal. None is below `#next`. */
  readonly #ready = new Map<number, Call>();
  #next = Number.POSITIVE_INFINITY;
  #after = 0;
  #calls = 0;
  #last: string | undefined;
  #underWay = new Map<string, string>();
  #start: (() => void) | undefined;
  #isInTurn = false;
  #hasLooseEnds = false;
  /** How many branches of a failed `Promise.all` are still going, and the return that waits for them. */
  #going = 0;
  #returned: Ending | undefined;
  readonly #watching: Watching = {
    unhandled: new Map(),
    combine: combining({
      onLost: () => {
        this.#hasLooseEnds = true;
      },
      onGoing: (member) => {
        const leave = (): unknown => !--this.#going && this.#returned && this.#end(this.#returned);
        this.#going += 1;
        member.then(leave, leave);
      },
    }),
  };

  constructor(engine: Engine, run: (step: Steps) => unknown, onEnd: () => void) {
    this.#engine = engine;
    this.#onEnd = onEnd;
    const methods = (Object.keys(CALLS) as Method[]).map((method) => [
      method,
      (id: unknown, ...given: unknown[]) => this.#call(method, id, given),
    ]);
    this.#start = () =>
      void (async () => run(Object.fromEntries(methods)))().then(
        (returned) => this.#end({ returned }),
        (threw) => this.#end({ threw }),
      );
  }

  /** Takes the function as far as the record allows. */
  async advance(run: Run): Promise<void> {
    this.#underWay = new Map(run.root.branches.map(({ step }) => [pathOfKey(`${step}`), `${step}`]));
    for (const path of await this.told.catchUp(this.#engine, run)) this.#offer(this.open.get(path));
    while (!this.ending && (this.#start || this.#ready.size)) {
      const inTime = await inTurn(this.#engine, this.#watching, () => this.#takeTurn());
      this.#isInTurn = false;
      if (!inTime)
        this.fail(
          "FUNCTION_STALLED",
          `The function computed for ${TURN_MS / 1000} s ${this.where} without calling a step. Look for a loop that never ends, and put long work in step.run.`,
        );
    }
    if (!this.ending && !this.#isWaiting()) this.#failAsStalled();
    if (this.ending && "returned" in this.ending) this.ending = this.#unheard() ?? this.ending;
  }

  /** A branch that nothing awaits, such as a callback of `forEach`, has failed. */
  #unheard(): Ending | undefined {
    for (const threw of this.#watching.unhandled.values()) {
      const known = this.failures.get(threw);
      if (!known) return { threw };
      const message = `The step "${pathOfKey(known.step)}" failed in a part of the function that nothing awaits: ${messageOf(threw)}. Await that part, as Promise.all does with items.map in place of forEach.`;
      return { mistake: failure("STEP_NOT_AWAITED", message) };
    }
    return undefined;
  }

  /** Calls the code of a `step.run`. */
  runCode(call: Call, context: StepContext): Promise<unknown> {
    const code = call.given as (context: StepContext) => unknown;
    return new Promise((resolve, fail) =>
      inside.run({ execution: this, call, fail }, async () => code(context)).then(resolve, fail),
    );
  }

  fail(code: string, message: string): void {
    this.ending ??= { mistake: failure(code, message) };
    this.#onEnd();
  }

  get where(): string {
    return this.#last === undefined ? "before its first step" : `after the step "${this.#last}"`;
  }

  #isWaiting(): boolean {
    for (const { promise } of this.open.values()) if (promise.isWanted) return true;
    return false;
  }

  #failAsStalled(): void {
    this.fail("FUNCTION_STALLED", `The function waits for something that is no step, ${this.where}. ${PUT_IN_STEP}`);
  }

  #takeTurn(): void {
    this.#isInTurn = true;
    const [until, start] = [performance.now() + SLICE_MS, this.#start];
    this.#start = undefined;
    start?.();
    runJobs();
    while (!this.ending && this.#ready.size && performance.now() < until) {
      while (!this.#ready.has(this.#next)) this.#next += 1;
      this.#tell(this.#ready.get(this.#next) as Call);
      runJobs();
    }
    this.#isInTurn = false;
  }

  #offer(call: Call | undefined): void {
    const known = call && this.told.steps.get(call.path);
    if (!known || !isSettled(known)) return;
    this.#next = this.#ready.size ? Math.min(this.#next, known.index) : known.index;
    this.#ready.set(known.index, call);
  }

  #tell(call: Call): void {
    const known = this.told.steps.get(call.path) as Known;
    this.#ready.delete(known.index);
    this.open.delete(call.path);
    this.#after = Math.max(this.#after, known.index + 1);
    this.#last = call.path;
    if (call.promise.isUsed) this.#unused.delete(call);
    if (known.stop) {
      const error = new StepError(call.id, known.failure?.error as Failure);
      this.failures.set(error, known);
      call.reject(error);
    } else call.resolve(resultOf(call, copyOf(known.value)));
  }

  #end(ending: Ending): void {
    if (!this.#isInTurn) this.#failAsStalled();
    if ("returned" in ending && this.#going) {
      this.#returned = ending;
      return;
    }
    const left =
      "returned" in ending &&
      ([...this.#unused].find(({ promise }) => !promise.isUsed) ??
        (!this.#hasLooseEnds && [...this.open.values()].find(({ promise }) => promise.isWanted)));
    if (left)
      this.fail(
        "STEP_NOT_AWAITED",
        `The function returned without waiting for the step "${left.path}". Await it, alone or in Promise.all or Promise.race. To leave work running, use step.agent with detach.`,
      );
    this.ending ??= ending;
  }

  /** Why a call must not be made at this moment, which has then been dealt with. */
  #isOutOfTurn(id: unknown): boolean {
    const outer = inside.getStore();
    if (outer?.execution === this) {
      const message = `The step "${id}" was called inside the step "${outer.call.path}". Call it from the function itself, before or after that one.`;
      outer.fail(new Nested(message));
      this.fail("STEP_NESTED", message);
    } else if (!this.#isInTurn) {
      this.fail(
        "FUNCTION_STALLED",
        `The step "${id}" was called after a wait for something that is no step. ${PUT_IN_STEP}`,
      );
    }
    return this.ending !== undefined;
  }

  #call(method: Method, id: unknown, given: unknown[]): StepPromise {
    if (this.#isOutOfTurn(id)) return never();
    if (typeof id !== "string" || !id || id.length > 200 || !id.isWellFormed()) {
      this.fail(
        "STEP_INVALID",
        `The function called step.${method} ${this.where} with ${typeof id === "string" && id.length > 200 ? `an id of ${id.length} characters` : "no usable id"}. Give it first a text of up to 200 characters.`,
      );
      return never();
    }
    const { type, describe } = CALLS[method];
    const occurrence = (this.#occurrences.get(id) ?? 0) + 1;
    this.#occurrences.set(id, occurrence);
    const path = pathOfCall(id, occurrence);
    const known = this.told.steps.get(path);
    const [key, was] = [keyOfCall(type, path), this.#underWay.get(path) ?? known?.step];
    if (was !== undefined && was !== key) {
      this.fail(
        "STEP_KIND_CHANGED",
        `The run has "${path}" as a ${methodOf(typeOfKey(was))}, and the code now makes it a ${methodOf(type)}. Deploy it as it was or with a new id, then resume the run.`,
      );
      return never();
    }

    const call = { id, path, key, type, serial: this.#calls++, after: this.#after, given: given[0] } as Call;
    call.promise = new StepPromise(
      new Promise((resolve, reject) => Object.assign(call, { resolve, reject })),
      isWaitType(type),
    );
    this.open.set(path, call);
    this.#unused.add(call);
    this.#offer(call);
    if (known && isSettled(known)) return call.promise;
    try {
      call.described = (describe as (...all: unknown[]) => Described)(...given);
      this.fresh.push(call);
    } catch (error) {
      this.ending = { mistake: stepInvalid(path, error) };
    }
    return call.promise;
  }
}
