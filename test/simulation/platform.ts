import { step } from "../../packages/engine/driver/step.ts";
import { recover } from "../../packages/engine/driver/sweep.ts";
import type { Engine } from "../../packages/engine/host/engine.ts";
import type { Invocation } from "../../packages/engine/host/machine.ts";
import type { Drivers } from "../../packages/engine/host/ports.ts";
import { Process } from "./process.ts";
import { MINUTE, SECOND } from "./timeline.ts";
import type { World } from "./world.ts";

/** On "lambda" each invocation has a process to itself. On "laptop" two processes share a store and hold the drivers. */
export type PlatformKind = "lambda" | "laptop";

const EXPRESS_LIFE_MS = 5 * MINUTE;
const RECOVERY_ATTEMPTS = 6;

/** Processes and drivers, as Lambda with Step Functions or the embedded engine provides them. */
export class Platform {
  readonly kind: PlatformKind;
  /** Every payload that a driver has passed to the step function. */
  readonly invocations: Invocation[] = [];
  /** How many invocations are under way. */
  busy = 0;
  /** On a laptop, a third process that has no code and no config gets some of the drivers. */
  hasScript = false;
  #script: Process | undefined;
  readonly #world: World;
  readonly #names = new Set<string>();
  readonly #buried = new Set<string>();
  #ready: Process[] = [];
  #born = 0;

  constructor(world: World, kind: PlatformKind) {
    this.#world = world;
    this.kind = kind;
  }

  driversOf(process: Process): Omit<Drivers, "start"> {
    const maxWaitMs = !this.#world.sweeps ? Number.POSITIVE_INFINITY : this.kind === "lambda" ? 15 * MINUTE : 2000;
    if (this.kind === "lambda") return { maxWaitMs };
    const isGone: Drivers["isGone"] = ({ host = "", driver }) =>
      host === process.name ? !this.#names.has(`${host} ${driver}`) : this.#buried.has(host);
    return {
      maxWaitMs,
      host: process.name,
      isGone,
      peers: () => (process.name.startsWith("script") ? ["server"] : []),
    };
  }

  /** Rejects if the process is lost first. */
  async invoke<T>(work: (engine: Engine) => Promise<T>, process = this.#take()): Promise<T> {
    let caller = (_: Error) => {};
    this.busy += 1;
    try {
      return await new Promise<T>((resolve, reject) => {
        caller = reject;
        process.callers.add(caller);
        (process.frozen ? process.sleep(0).then(() => work(process.engine)) : work(process.engine)).then(
          resolve,
          reject,
        );
      });
    } finally {
      this.busy -= 1;
      process.callers.delete(caller);
      if (this.kind === "lambda" && !process.dead && !process.frozen) this.#ready.push(process);
    }
  }

  start(hop: Invocation["hop"], starter: Process): void {
    const isScripts = this.hasScript && "runId" in hop && this.#world.random.chance(0.4);
    const home = isScripts ? this.#liveScript() : this.kind === "laptop" ? starter : undefined;
    const name = `${home?.name} ${hop.driver}`;
    if (this.#names.has(name)) return;
    this.#names.add(name);
    void this.#drive(hop, home).then(() => home && this.#names.delete(name));
  }

  bury(process: Process): void {
    this.#buried.add(process.name);
    this.#ready = this.#ready.filter((other) => other !== process);
    if (this.kind === "laptop") this.#world.timeline.after(SECOND, () => this.invoke(recover).catch(() => {}));
  }

  /** From now on, work goes to new processes with empty caches. */
  redeploy(): void {
    this.#ready = [];
  }

  #liveScript(): Process {
    if (this.#script && !this.#script.dead) return this.#script;
    this.#script = new Process(this.#world, `script${++this.#born}`);
    const { engine } = this.#script;
    engine.host = { config: { pricing: engine.host.config.pricing }, env: {}, agents: {}, module: {} };
    return this.#script;
  }

  #take(): Process {
    const { random } = this.#world;
    const fresh = () => new Process(this.#world, `p${++this.#born}`);
    if (this.kind === "lambda") return this.#ready.splice(random.int(0, this.#ready.length - 1), 1)[0] ?? fresh();
    if (this.#ready.length < 2) this.#ready.push(fresh());
    return random.pick(this.#ready);
  }

  /** What machineDefinition says, with the limit on the life of an Express execution. */
  async #drive(first: Invocation["hop"], home: Process | undefined): Promise<void> {
    const world = this.#world;
    const { timeline } = world;
    const end = !home && first.lane === "express" ? timeline.now + EXPRESS_LIFE_MS : Number.POSITIVE_INFINITY;
    for (let [hop, failures] = [first, 0]; failures <= RECOVERY_ATTEMPTS; ) {
      await timeline.sleep(world.latency() + (failures > 1 ? world.random.int(0, SECOND * 2 ** (failures - 2)) : 0));
      if (home?.dead || timeline.now > end || world.strikes("lostDriver", { call: "hop" })) return;
      // A second execution starts from the input, so it never holds a ticket.
      if (world.strikes("duplicateDriver", { call: "hop" })) void this.#drive(first, home);
      const invocation = { hop, retried: failures > 0 };
      this.invocations.push(invocation);
      const reply = await this.invoke((engine) => step(engine, invocation), home).catch(() => undefined);
      failures = reply ? 0 : failures + 1;
      if (reply?.next === "stop") return;
      if (reply?.next === "wait") await timeline.sleep(reply.seconds * SECOND);
      hop = reply?.hop ?? hop;
    }
  }
}
