import { setMaxListeners } from "node:events";
import { setImmediate as nextTurn } from "node:timers/promises";
import { systemClock } from "../engine/host/clock.ts";
import type { Hop, Invocation, Reply } from "../engine/host/machine.ts";
import type { Clock, Drivers, Log } from "../engine/host/ports.ts";
import { execute } from "./machine.ts";
import type { Presence } from "./presence.ts";

export interface DriverOptions {
  invoke(invocation: Invocation): Promise<Reply>;
  /** A driver has given up, and may have left a lease behind. */
  onLost(): void;
  presence: Presence;
  maxWaitMs: number;
  log: Log;
  clock?: Clock;
}

const STOP: Reply = { next: "stop" };

/** Those of this process, by host. */
const running = new Map<string, WeakRef<EmbeddedDrivers>>();

async function within(ms: number, work: Promise<unknown>): Promise<void> {
  const done = new AbortController();
  void work.then(() => done.abort());
  await systemClock.sleep(ms, done.signal);
}

/** Runs the state machine in this process. A name is taken only while its execution runs. */
export class EmbeddedDrivers implements Drivers {
  readonly maxWaitMs: number;
  readonly host: string;
  /** How many executions there have been. */
  started = 0;
  readonly #options: DriverOptions;
  readonly #executions = new Map<string, Invocation["hop"]>();
  readonly #invocations = new Set<Promise<Reply>>();
  readonly #ended = new AbortController();
  #stopped = false;

  constructor(options: DriverOptions) {
    this.#options = options;
    this.maxWaitMs = options.maxWaitMs;
    this.host = options.presence.host;
    running.set(this.host, new WeakRef(this));
    // Each driver that sits out a timer listens for it.
    setMaxListeners(0, this.#ended.signal);
  }

  async start(hop: Invocation["hop"]): Promise<void> {
    const owner = "host" in hop && hop.host !== this.host && running.get(hop.host ?? "")?.deref();
    if (owner) return owner.start(hop);
    const name = ("purpose" in hop && hop.purpose) || hop.driver;
    if (this.#stopped || this.#executions.has(name)) return;
    this.#executions.set(name, hop);
    this.started += 1;
    void this.#follow(name, hop);
  }

  isGone = ({ host, driver }: { host?: string; driver: string }): boolean =>
    host === this.host ? !this.#executions.has(driver) : host !== undefined && this.#options.presence.isGone(host);

  peers = (): string[] => this.#options.presence.peers();

  /** The runs that have a driver here. */
  runs(): Hop[] {
    return [...this.#executions.values()].filter((hop) => "runId" in hop);
  }

  /** Lets drivers go on for up to `ms`, until all have ended or are sitting out a timer. */
  drain(ms: number): Promise<void> {
    return within(ms, this.idle());
  }

  /** Takes no more hops, and gives the work in progress `graceMs` to end, and then until `last` has. Says whether any driver was cut off. */
  async stop(graceMs: number, alongside?: Promise<unknown>, last?: () => Promise<void>): Promise<boolean> {
    this.#stopped = true;
    running.delete(this.host);
    const wereRunning = this.#executions.size > 0;
    await within(graceMs, Promise.allSettled([this.idle(), alongside]));
    await last?.();
    this.#ended.abort();
    this.#executions.clear();
    return wereRunning;
  }

  /** One hop leads to the next within a turn of the event loop, so a turn that begins with none means idle. */
  async idle(): Promise<void> {
    do {
      await Promise.allSettled(this.#invocations.values());
      await nextTurn();
    } while (this.#invocations.size > 0);
  }

  async #follow(name: string, hop: Invocation["hop"]): Promise<void> {
    const succeeded = await execute(
      hop,
      (invocation) => this.#invoke(invocation),
      this.#ended.signal,
      this.#options.clock?.sleep,
    ).then(
      () => true,
      () => false,
    );
    this.#executions.delete(name);
    if (succeeded) return;
    const about = "runId" in hop ? { tenant: hop.tenant, runId: hop.runId } : {};
    this.#options.log("error", "A driver gave up. Another will be started.", about);
    this.#options.onLost();
  }

  #invoke(invocation: Invocation): Promise<Reply> {
    // A run that does no real I/O would otherwise starve timers, sockets and every other run.
    const reply: Promise<Reply> = nextTurn()
      .then(() => (this.#stopped ? STOP : this.#options.invoke(invocation)))
      .finally(() => this.#invocations.delete(reply));
    this.#invocations.add(reply);
    return reply;
  }
}
