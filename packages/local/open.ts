import { isActive } from "../core/record/run.ts";
import { messageOf } from "../core/values/errors.ts";
import { step } from "../engine/driver/step.ts";
import { recover, sweep } from "../engine/driver/sweep.ts";
import { systemClock } from "../engine/host/clock.ts";
import { createEngine, type Engine, halt } from "../engine/host/engine.ts";
import type { Host } from "../engine/host/host.ts";
import type { Clock, Egress, Log } from "../engine/host/ports.ts";
import { loadRun, type RunKey } from "../engine/runs/records.ts";
import { createSandbox } from "../engine/sandbox/index.ts";
import { EmbeddedDrivers } from "./drivers.ts";
import { quietLog } from "./log.ts";
import { diskStore, memoryStore, type Store } from "./store.ts";
import type { TestClock } from "./test-clock.ts";

export interface LocalOptions {
  /** With none, everything stays in memory. */
  storeDirectory?: string;
  /** A store that several engines share, in place of a directory. Whoever opened it closes it. */
  store?: Store;
  host: Host;
  /** Warnings and errors go to stderr by default. */
  log?: Log;
  clock?: Clock;
  /** Carries webhook steps and callbacks in place of the network. */
  egress?: Egress;
  /** False works only on the runs that this engine is asked to start or resume. */
  background?: boolean;
}

export interface LocalEngine {
  engine: Engine;
  /** Irreversible calls get their own time-outs to end. Other work that outlasts the grace is left in the store, for the next engine that opens it. */
  close(): Promise<void>;
  /** Resolves once no run that this engine drives is queued or running, or the signal aborts. */
  finish(signal: AbortSignal): Promise<void>;
}

const SWEEP_MS = 500;
/** Something that stays due would keep a test clock sweeping for ever. */
const MAX_CATCH_UP = 100;
const DRAIN_MS = 2000;
const GRACE_MS = 3000;
const MAX_WAIT_MS = 2000;
/** With no sweeper, a driver has to sit out its run's timers itself. */
const MAX_UNSWEPT_WAIT_MS = 24 * 60 * 60 * 1000;

async function nextDue({ table, clock, scheduleLooks }: Engine, by: number): Promise<number | undefined> {
  const [key] = await table.due(by, 1);
  const stored = key && (await table.get(key))?.dueAt;
  const first = Math.min(stored ?? by, ...scheduleLooks.values());
  // Something that stays due must not hold the clock still.
  return first > clock.now() ? first : clock.now() + (first < clock.now() - SWEEP_MS ? 60_000 : 0);
}

export function openLocal(options: LocalOptions): LocalEngine {
  const { storeDirectory, host, log = quietLog, clock = systemClock, egress, background = true } = options;
  const store = options.store ?? (storeDirectory === undefined ? memoryStore() : diskStore(storeDirectory));
  const { table, blobs, masterKey } = store;
  const presence = store.join(background);
  const { follow } = clock as Partial<TestClock>;
  let mayHaveOrphans = true;
  let sweeping: Promise<void> | undefined;
  let closing: Promise<void> | undefined;

  const drivers = new EmbeddedDrivers({
    invoke: (invocation) => step(engine, invocation),
    onLost() {
      mayHaveOrphans = true;
    },
    presence,
    // A test clock stops for what is due, and knows nothing of what a driver waits for.
    maxWaitMs: !background ? MAX_UNSWEPT_WAIT_MS : follow ? 0 : MAX_WAIT_MS,
    log,
    clock,
  });
  const engine: Engine = createEngine(
    { table, blobs, drivers, sandbox: createSandbox(), egress, clock, log, masterKey },
    host,
  );

  async function sweepOnce(): Promise<void> {
    try {
      if (presence.noticeDeaths() || mayHaveOrphans) {
        mayHaveOrphans = false;
        if (await recover(engine)) mayHaveOrphans = true;
      }
      await sweep(engine);
    } catch (error) {
      mayHaveOrphans = true;
      log("warn", "A sweep failed.", { error: messageOf(error) });
    }
  }

  function tick(): void {
    sweeping ??= sweepOnce().finally(() => {
      sweeping = undefined;
    });
  }

  const timer = background ? setInterval(tick, SWEEP_MS).unref() : undefined;
  if (background) tick();

  async function catchUp(): Promise<void> {
    for (let [seen, sweeps] = [-1, 0]; seen !== drivers.started && !closing && sweeps < MAX_CATCH_UP; sweeps++) {
      await Promise.all([drivers.idle(), sweeping]);
      seen = drivers.started;
      tick();
      await sweeping;
    }
  }

  const unfollow = follow?.({ catchUp, nextDue: (by) => nextDue(engine, by) });

  async function finishIrreversible(): Promise<void> {
    const { irreversible } = engine;
    if (irreversible.size) log("info", "Waiting for irreversible calls to end.", { calls: irreversible.size });
    while (irreversible.size) await Promise.allSettled(irreversible);
  }

  async function close(): Promise<void> {
    clearInterval(timer);
    unfollow?.();
    // Nothing else may be there to send the callbacks and the cancels that this engine's last commits left owing.
    if (!background) await drivers.drain(DRAIN_MS);
    engine.isClosing = true;
    const leftWork = await drivers.stop(GRACE_MS, sweeping, finishIrreversible);
    halt(engine);
    if (!options.store) store.close();
    presence.leave(leftWork);
  }

  async function finish(signal: AbortSignal): Promise<void> {
    const isWorking = async (key: RunKey): Promise<boolean> =>
      isActive((await loadRun(table, key))?.status ?? "completed");
    while (!signal.aborted && (await Promise.all(drivers.runs().map(isWorking))).includes(true))
      await clock.sleep(SWEEP_MS, signal);
  }

  return { engine, finish, close: () => (closing ??= close()) };
}
