import type { JsonObject } from "../../packages/core/values/json.ts";
import { sweep } from "../../packages/engine/driver/sweep.ts";
import type { Engine } from "../../packages/engine/host/engine.ts";
import type { Host } from "../../packages/engine/host/host.ts";
import { compileSchema } from "../../packages/engine/host/json-schema.ts";
import type { Ports } from "../../packages/engine/host/ports.ts";
import { type Fault, type Faults, NO_FAULTS, type Site } from "./faults.ts";
import { Platform, type PlatformKind } from "./platform.ts";
import { Process } from "./process.ts";
import { Random, seedProcess } from "./random.ts";
import { Store } from "./store.ts";
import { MINUTE, Timeline, type Timer } from "./timeline.ts";

// The validator is loaded by the first schema, and that takes real time.
await compileSchema({});

/** Models, tools, the sandbox and the web, as one process reaches them. */
export type Outside = (process: Process) => { host: Host } & Pick<Ports, "sandbox" | "egress">;

export interface WorldOptions {
  seed: number;
  outside: Outside;
  platform?: PlatformKind;
  sweeps?: boolean;
  /** The longest that one call to the store takes. */
  latencyMs?: number;
}

/** The real engine in simulated surroundings. The same seed and the same calls always give the same history. */
export class World {
  readonly timeline = new Timeline();
  readonly store = new Store();
  readonly logs: JsonObject[] = [];
  readonly random: Random;
  readonly platform: Platform;
  readonly outside: Outside;
  readonly sweeps: boolean;
  faults: Faults = NO_FAULTS;
  /** Some worker may have outlived its lease. */
  hasStalled = false;
  /** How long a zombie stands still, where nothing must be left to chance. Its caller then waits for it. */
  zombieMs?: number;
  onFault?: (fault: Fault, site: Site) => void;
  readonly #latencyMs: number;
  #nextSweep: Timer | undefined;
  #outageEnd = 0;

  constructor({ seed, outside, platform = "lambda", sweeps = true, latencyMs = 10 }: WorldOptions) {
    seedProcess(seed);
    this.random = new Random("world", seed);
    this.outside = outside;
    this.sweeps = sweeps;
    this.#latencyMs = latencyMs;
    this.platform = new Platform(this, platform);
    this.store.observers.push(({ dueAt }) => this.#sweepBy(dueAt));
  }

  strikes(fault: Fault, site: Site): boolean {
    if (!this.faults(fault, site)) return false;
    this.hasStalled ||= fault === "zombie" || fault === "clockJump" || fault === "clockSkew";
    this.onFault?.(fault, site);
    return true;
  }

  /** Makes every call to the store fail for a while. */
  beginOutage(ms: number): void {
    this.#outageEnd = this.timeline.now + ms;
  }

  /** Outages are a minute apart, since two in a row would outlast a lease. */
  isStoreDown(site: Site): boolean {
    const { now } = this.timeline;
    if (now > this.#outageEnd + MINUTE && this.strikes("outage", site))
      this.beginOutage(this.random.pick([1000, 4000, 12_000]));
    return now < this.#outageEnd || this.strikes("throttle", site);
  }

  latency(): number {
    return this.random.int(0, this.#latencyMs);
  }

  /** Nothing is going on, and only the sweeper could change that. */
  get idle(): boolean {
    return this.timeline.pending === (this.#nextSweep ? 1 : 0);
  }

  /** An engine for looking at the store from outside: it has empty caches, takes no time and meets no faults. */
  inspector(): Engine {
    const { table, blobs } = this.store;
    return { ...new Process(this, "inspector").engine, table, blobs };
  }

  /** Lets time pass. */
  async pass(ms: number): Promise<void> {
    const end = this.timeline.now + ms;
    await this.timeline.run(() => false, end);
    this.timeline.now = Math.max(this.timeline.now, end);
  }

  /** The sweeper runs on a schedule. The turns on which nothing is due are left out, so that days cost nothing. */
  #sweepBy(dueAt: number | undefined): void {
    if (dueAt === undefined || !this.sweeps) return;
    const { timeline } = this;
    const periodMs = this.platform.kind === "lambda" ? MINUTE : 5000;
    const at = Math.ceil(Math.max(dueAt, timeline.now + 1) / periodMs) * periodMs;
    if (this.#nextSweep && this.#nextSweep.at <= at) return;
    if (this.#nextSweep) timeline.cancel(this.#nextSweep);
    this.#nextSweep = timeline.after(at - timeline.now, () => {
      this.#nextSweep = undefined;
      const dueTimes = [...this.store.items.values()].flatMap((item) => item.dueAt ?? []);
      if (dueTimes.some((time) => time <= timeline.now)) this.platform.invoke(sweep).catch(() => {});
      for (const time of dueTimes) this.#sweepBy(time);
    });
  }
}
