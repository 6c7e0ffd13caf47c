import { StepwellError } from "../../packages/core/values/errors.ts";
import { createEngine, type Engine } from "../../packages/engine/host/engine.ts";
import type { Key, Ports } from "../../packages/engine/host/ports.ts";
import type { Site } from "./faults.ts";
import { HOUR, MINUTE, SECOND } from "./timeline.ts";
import type { World } from "./world.ts";

const NEVER = () => new Promise<never>(() => {});

const unavailable = (why: string) => new StepwellError("unavailable", "STORE_UNAVAILABLE", why);

/** One operating-system process: an engine with its caches and its clock. Each call that it makes can go wrong. */
export class Process {
  readonly name: string;
  readonly engine: Engine;
  /** Those who wait for this process, and must be told when it is given up for dead. */
  readonly callers = new Set<(error: Error) => void>();
  dead = false;
  readonly #world: World;
  #frozenUntil = 0;
  #skewMs = 0;
  #racesToLose = 0;

  constructor(world: World, name: string) {
    this.#world = world;
    this.name = name;
    const { host, ...outside } = world.outside(this);
    this.engine = createEngine({ ...this.#ports(), ...outside }, host);
  }

  get frozen(): boolean {
    return this.#frozenUntil > this.#world.timeline.now;
  }

  /** Never ends in a dead process, and ends late in a frozen one. */
  sleep = (ms: number, signal?: AbortSignal): Promise<void> =>
    new Promise((resolve) => {
      if (signal?.aborted) return resolve();
      const { timeline } = this.#world;
      const wake = () => {
        timeline.cancel(timer);
        signal?.removeEventListener("abort", wake);
        if (this.frozen) timer = timeline.after(this.#frozenUntil - timeline.now, wake);
        else if (!this.dead) resolve();
      };
      let timer = timeline.after(ms, wake);
      signal?.addEventListener("abort", wake);
    });

  after = (ms: number, fire: () => void): (() => void) => {
    const cancel = new AbortController();
    void this.sleep(ms, cancel.signal).then(() => cancel.signal.aborted || fire());
    return () => cancel.abort(null);
  };

  /** Something that the outside sees. The process may die or freeze on either side of it. */
  async act<T>(site: Site, effect: () => T | Promise<T>): Promise<T> {
    await this.#approach(site);
    const result = await effect();
    if (this.#world.strikes("crashAfter", site)) return this.crash();
    if (this.#world.strikes("zombie", { ...site, call: `after ${site.call}` })) await this.#freeze();
    return result;
  }

  crash(): Promise<never> {
    this.dead = true;
    this.#abandon();
    this.#world.platform.bury(this);
    return NEVER();
  }

  #abandon(): void {
    for (const reject of this.callers) reject(new Error(`The process ${this.name} was lost.`));
  }

  #freeze(): Promise<void> {
    const { timeline, random, platform, zombieMs } = this.#world;
    const ms = random.pick([30 * SECOND, 90 * SECOND, 4 * MINUTE, 20 * MINUTE]) + random.int(0, 2000);
    this.#frozenUntil = timeline.now + (zombieMs ?? ms);
    if (platform.kind === "lambda" && !zombieMs && random.chance(0.5)) this.#abandon();
    return this.sleep(0);
  }

  async #approach(site: Site): Promise<void> {
    const { random, timeline } = this.#world;
    await this.sleep(this.#world.latency());
    if (this.#world.strikes("crashBefore", site)) await this.crash();
    if (this.#world.strikes("zombie", site)) await this.#freeze();
    if (this.#world.strikes("clockJump", site)) timeline.now += random.pick([10 * SECOND, 3 * MINUTE, HOUR]);
    if (this.#world.strikes("clockSkew", site))
      this.#skewMs = random.pick([-1, 1]) * random.pick([SECOND, 40 * SECOND, 3 * MINUTE]);
  }

  async #read<T>(call: string, read: () => Promise<T>): Promise<T> {
    const site = { call };
    await this.#approach(site);
    if (this.#world.isStoreDown(site)) throw unavailable("Throttled.");
    return read();
  }

  #write<T>(site: Site, write: () => Promise<T>): Promise<T> {
    const world = this.#world;
    return this.act(site, async () => {
      if (world.isStoreDown(site)) throw unavailable("Throttled.");
      if (site.writes && world.strikes("lateWrite", site)) {
        world.timeline.after(world.random.pick([3, 30, 3000]), write);
        throw unavailable("Timed out.");
      }
      const result = await write();
      if (world.strikes("unacknowledged", site)) throw unavailable("Timed out.");
      return result;
    });
  }

  #losesRace(site: Site): boolean {
    if (!site.writes?.some((write) => "put" in write && /^(app|user)-state/.test(write.put.pk))) return false;
    if (!this.#racesToLose && this.#world.strikes("contention", site)) this.#racesToLose = 4;
    return this.#racesToLose > 0 && this.#racesToLose-- > 0;
  }

  #ports(): Omit<Ports, "sandbox"> {
    const world = this.#world;
    const { table, blobs } = world.store;
    const due = async (now: number, limit: number): Promise<Key[]> => {
      if (!world.strikes("staleIndex", { call: "due" })) return table.due(now, limit);
      return [...world.store.items.values()].filter(({ pk }) => !pk.startsWith("ledger#") && world.random.chance(0.5));
    };
    return {
      table: {
        get: (key) => this.#read("get", () => table.get(key)),
        query: (range) => this.#read("query", () => table.query(range)),
        list: (range) => this.#read("list", () => table.list(range)),
        due: (now, limit) => this.#read("due", () => due(now, limit)),
        write: (writes) => {
          const site = { call: "write", writes };
          return this.#write(
            site,
            async () => !world.strikes("conflict", site) && !this.#losesRace(site) && table.write(writes),
          );
        },
      },
      blobs: {
        get: (key) => this.#read("get blob", () => blobs.get(key)),
        put: (key, bytes) => this.#write({ call: "put blob" }, () => blobs.put(key, bytes)),
        clear: (folder) => this.#write({ call: "clear blobs" }, () => blobs.clear(folder)),
      },
      drivers: {
        ...world.platform.driversOf(this),
        start: (hop) => this.#write({ call: "start" }, async () => world.platform.start(hop, this)),
      },
      nextTurn: world.timeline.turn,
      clock: { now: () => world.timeline.now + this.#skewMs, sleep: this.sleep, after: this.after },
      log: (level, message, fields) => world.logs.push({ level, message, ...fields }),
      masterKey: "simulated",
    };
  }
}
