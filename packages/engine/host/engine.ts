import { getHeapStatistics } from "node:v8";
import { LRUCache } from "lru-cache";
import type { Program } from "../../core/schema/program.ts";
import type { Json } from "../../core/values/json.ts";
import { send } from "../net/egress.ts";
import { Capacity } from "./capacity.ts";
import { Changes } from "./changes.ts";
import type { Host } from "./host.ts";
import { Locks } from "./locks.ts";
import type { Egress, Ports } from "./ports.ts";

/** The ports, the host, and what one process may remember. Losing that memory at any moment loses nothing. */
export interface Engine extends Ports {
  egress: Egress;
  host: Host;
  changes: Changes;
  locks: Locks;
  /** Commits and blobs, which never change once written. */
  stored: LRUCache<string, object>;
  /** Blobs that are being read, or are too large for `stored`. Readers share one for as long as any of them has it. */
  shared: LRUCache<string, WeakRef<Promise<Json>>>;
  /** Room for large values. A task waits for a commit and never the other way round, so each has its own. */
  memory: { tasks: Capacity; commits: Capacity };
  /** How long a commit keeps trying while the store fails, unless it holds a task's result. */
  patienceMs: number;
  /** By manifest hash. */
  programs: LRUCache<string, Program>;
  /** Submissions that this process may still accept, by tenant. */
  permits: LRUCache<string, { left: number; until: number }>;
  /** By id, when each schedule of the config must next be read. */
  scheduleLooks: Map<string, number>;
  /** The tasks that this process is performing. */
  working: Set<AbortController>;
  /** Each ends when an irreversible call of this process has been made and settled. */
  irreversible: Set<Promise<unknown>>;
  /** The process is about to end, so a function begins no more work in it. */
  isClosing?: boolean;
  halted: AbortController;
}

/** A value is in memory several times over on its way: parsed, as JSON, and inside a request. */
const valueRoom = (): Capacity => new Capacity(getHeapStatistics().heap_size_limit / 16, 256 * 1024);

export const createEngine = (ports: Ports, host: Host): Engine => ({
  ...ports,
  egress: ports.egress ?? send,
  host,
  changes: new Changes(),
  locks: new Locks(),
  stored: new LRUCache({ maxSize: 8_000_000 }),
  programs: new LRUCache({ maxSize: 50_000, sizeCalculation: ({ nodes }) => nodes.length + 200 }),
  permits: new LRUCache({ maxSize: 10_000, sizeCalculation: () => 1 }),
  shared: new LRUCache({ max: 64 }),
  memory: { tasks: valueRoom(), commits: valueRoom() },
  patienceMs: 5000,
  scheduleLooks: new Map(),
  working: new Set(),
  irreversible: new Set(),
  halted: new AbortController(),
});

/** Aborts the tasks in progress without settling them, as the death of the process would. */
export function halt(engine: Engine): void {
  engine.halted.abort();
  for (const task of engine.working) task.abort(new Error("The engine is closing."));
}
