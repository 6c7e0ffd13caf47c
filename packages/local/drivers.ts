import { setImmediate as nextTurn } from "node:timers/promises";
import type { StateMachine } from "aws-local-stepfunctions";
import { systemClock } from "../engine/clock.ts";
import { type Hop, type Invocation, machineDefinition, type Reply } from "../engine/machine.ts";
import type { Drivers, Log } from "../engine/ports.ts";
import type { Presence } from "./presence.ts";

export interface DriverOptions {
  invoke(invocation: Invocation): Promise<Reply>;
  /** A driver has given up, and may have left a lease behind. */
  onLost(): void;
  presence: Presence;
  maxWaitMs: number;
  log: Log;
}

const STOP: Reply = { next: "stop" };

type Execution = ReturnType<StateMachine["run"]>;
type RunOptions = Parameters<StateMachine["run"]>[1];

let loaded: Promise<StateMachine> | undefined;

/** Loaded by the first driver, so that a command that only reads never pays for it. */
async function loadMachine(): Promise<StateMachine> {
  const { StateMachine } = await import("aws-local-stepfunctions");
  // The library needs it, and Node 20 lacks it.
  if (!("withResolvers" in Promise))
    Object.defineProperty(Promise, "withResolvers", { value: withResolvers, writable: true, configurable: true });
  const definition = machineDefinition("step") as unknown as ConstructorParameters<typeof StateMachine>[0];
  return new StateMachine(definition, { validationOptions: { noValidate: true } });
}

function withResolvers(): object {
  const settlers = {};
  const promise = new Promise((resolve, reject) => Object.assign(settlers, { resolve, reject }));
  return { promise, ...settlers };
}

async function within(ms: number, work: Promise<unknown>): Promise<void> {
  const done = new AbortController();
  void work.then(() => done.abort());
  await systemClock.sleep(ms, done.signal);
}

/** Runs the deployed state-machine definition in this process. A name is taken only while its execution runs. */
export class EmbeddedDrivers implements Drivers {
  readonly maxWaitMs: number;
  readonly host: string;
  readonly #options: DriverOptions;
  readonly #runOptions: RunOptions;
  readonly #executions = new Map<string, Execution>();
  /** Each invocation in progress, by the function that gives up on it. */
  readonly #invocations = new Map<(reply: Reply) => void, Promise<Reply>>();
  #stopped = false;

  constructor(options: DriverOptions) {
    this.#options = options;
    this.maxWaitMs = options.maxWaitMs;
    this.host = options.presence.host;
    const invoke = (input: unknown): Promise<never> => this.#invoke(input as Invocation) as Promise<never>;
    this.#runOptions = {
      noThrowOnAbort: true,
      overrides: { taskResourceLocalHandlers: { Step: invoke, Recover: invoke } },
    };
  }

  async start(hop: Hop): Promise<void> {
    loaded ??= loadMachine();
    const machine = await loaded;
    if (this.#stopped || this.#executions.has(hop.driver)) return;
    const execution = machine.run({ hop: { ...hop } }, this.#runOptions);
    this.#executions.set(hop.driver, execution);
    void this.#follow(hop, execution);
  }

  isGone = ({ host, driver }: { host?: string; driver: string }): boolean =>
    host === this.host ? !this.#executions.has(driver) : host !== undefined && this.#options.presence.isGone(host);

  /** Lets drivers go on for up to `ms`, until all have ended or are sitting out a timer. */
  drain(ms: number): Promise<void> {
    return within(ms, this.#idle());
  }

  /** Takes no more hops, and gives the work in progress `graceMs` to end, and then until `last` has. Says whether any driver was cut off. */
  async stop(graceMs: number, alongside?: Promise<unknown>, last?: () => Promise<void>): Promise<boolean> {
    this.#stopped = true;
    const wereRunning = this.#executions.size > 0;
    await within(graceMs, Promise.allSettled([this.#idle(), alongside]));
    await last?.();
    for (const execution of this.#executions.values()) execution.abort();
    // An abort leaves a Task's time-out running, and that timer would keep the process alive.
    for (const abandon of this.#invocations.keys()) abandon(STOP);
    return wereRunning;
  }

  /** One hop leads to the next within a turn of the event loop, so a turn that begins with none means idle. */
  async #idle(): Promise<void> {
    do {
      await Promise.allSettled(this.#invocations.values());
      await nextTurn();
    } while (this.#invocations.size > 0);
  }

  async #follow({ driver, tenant, runId }: Hop, execution: Execution): Promise<void> {
    const ended = execution.result.then(
      () => true,
      () => false,
    );
    // The library keeps an execution's whole history until it is read.
    for await (const _ of execution.eventLogs);
    const succeeded = await ended;
    this.#executions.delete(driver);
    if (succeeded) return;
    this.#options.log("error", "A driver gave up. Another will be started.", { tenant, runId });
    this.#options.onLost();
  }

  #invoke(invocation: Invocation): Promise<Reply> {
    // A run that does no real I/O would otherwise starve timers, sockets and every other run.
    const invoked = nextTurn().then(() => (this.#stopped ? STOP : this.#options.invoke(invocation)));
    let abandon!: (reply: Reply) => void;
    const reply = new Promise<Reply>((resolve, reject) => {
      abandon = resolve;
      invoked.then(resolve, reject);
    }).finally(() => this.#invocations.delete(abandon));
    this.#invocations.set(abandon, reply);
    return reply;
  }
}
