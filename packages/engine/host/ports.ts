import type { Json, JsonObject } from "../../core/values/json.ts";
import type { Outgoing, Sent } from "../net/egress.ts";
import type { InQueue } from "./capacity.ts";
import type { Invocation } from "./machine.ts";

export interface Key {
  pk: string;
  sk: string;
}

export interface Item extends Key {
  /** JSON text, at most `MAX_ITEM_BYTES`. No adapter looks inside. */
  data: string;
  version: number;
  /** Epoch ms. Puts the item in the due index, which the sweeper reads. */
  dueAt?: number;
  /** Puts the item in the list index, under a second key. */
  listed?: Key;
}

export const MAX_ITEM_BYTES = 350_000;
export const MAX_WRITES = 100;

/** `ifVersion` is the version that the stored item must have; 0 means that there must be none. */
export type Write = { put: Item; ifVersion?: number } | { delete: Key; ifVersion?: number };

/** Sort keys compare by their UTF-8 bytes. Both bounds are inclusive. */
export interface Range {
  pk: string;
  from?: string;
  to?: string;
  reverse?: boolean;
  limit: number;
}

/** The one database port. Runs, tenants, credit and sessions are all built on it. */
export interface Table {
  /** Strongly consistent. While a write is in progress, its items may show one by one: see `untilVisible`. */
  get(key: Key): Promise<Item | undefined>;
  /** Strongly consistent. Gives fewer than `limit` items only at the end of the range. */
  query(range: Range): Promise<Item[]>;
  /**
   * All or nothing, and durable once it resolves true. False means that nothing was written, because a condition
   * failed or another write overlapped. After a throw the write may have landed, unless the error is a
   * StepwellError of kind "invalid", which no retry can cure.
   *
   * `isFollowed` says that another write comes at once, before anything acts on this one. It must then outlast the
   * process, and need outlast a power cut only once that one does.
   */
  write(writes: Write[], isFollowed?: boolean): Promise<boolean>;
  /** The items due by `now`, earliest first. May be stale: an index nominates, and a conditional write decides. */
  due(now: number, limit: number): Promise<Key[]>;
  /** A range of the list index: each item's own key with its `listed.sk`. May be stale. */
  list(range: Range): Promise<{ key: Key; position: string }[]>;
}

/** Keys are segments of [A-Za-z0-9_-] joined by "/". */
export interface Blobs {
  /** Durable once it resolves. */
  put(key: string, bytes: Uint8Array): Promise<void>;
  get(key: string): Promise<Uint8Array | undefined>;
  /** Removes every blob whose key starts with `folder` and a slash. */
  clear(folder: string): Promise<void>;
}

export interface Drivers {
  /** Starts an execution named `hop.driver` on `hop.lane`. A name that is taken counts as started. */
  start(hop: Invocation["hop"]): Promise<void>;
  /** The longest that a driver waits for a timer. Later timers are left to the sweeper. */
  readonly maxWaitMs: number;
  /** Names this process in leases, where the adapter can tell that a process is gone. */
  readonly host?: string;
  /** True only when the holder of a lease can no longer be working. */
  isGone?(holder: { host?: string; driver: string }): boolean;
  /** The other live processes that sweep the store, where those may have other code. */
  peers?(): string[];
}

export interface Clock {
  now(): number;
  /** Calls `fire` after `ms`, unless the function that it returns is called first. Cheaper than an abort signal. */
  after(ms: number, fire: () => void): () => void;
  /** Resolves after `ms`, or as soon as the signal aborts. Never rejects. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;
}

export interface CodeRequest {
  language: "javascript" | "python";
  code: string;
  variables: JsonObject;
  /** The step's own `environment`, never the host's. */
  environment: Record<string, string>;
  timeoutMs: number;
  memoryMb: number;
  maxOutputBytes: number;
}

export type CodeResult =
  | { ok: true; output: Json; stdout: string }
  | { ok: false; code: "CODE_FAILED" | "CODE_TIMEOUT" | "CODE_MEMORY_LIMIT" | "CODE_OUTPUT_LIMIT"; message: string };

/** Whatever the code does comes back as a result. A throw means that the sandbox itself could not be reached. */
export type Sandbox = (request: CodeRequest, signal: AbortSignal, inQueue?: InQueue) => Promise<CodeResult>;

/** One request to a destination that a tenant chose. It never throws. */
export type Egress = (outgoing: Outgoing) => Promise<Sent>;

export type Log = (level: "info" | "warn" | "error", message: string, fields?: JsonObject) => void;

/** Everything that differs between AWS and a laptop. */
export interface Ports {
  table: Table;
  blobs: Blobs;
  drivers: Drivers;
  sandbox: Sandbox;
  /** Carries callbacks and webhook steps. The guarded HTTP client by default. */
  egress?: Egress;
  /** This process cannot reach the private network that tasks run in, so it asks no MCP server about a submission. */
  isApart?: boolean;
  /** How often a run's streamed text is committed, after its first piece. 250 ms by default. */
  deltaIntervalMs?: number;
  /** How often a stream of events looks for another process's commits. 250 ms by default. */
  streamPollMs?: number;
  /** Calls `work` when no promise job is waiting. `setImmediate` by default. */
  nextTurn?(work: () => void): void;
  clock: Clock;
  log: Log;
  /** A long random secret that lasts as long as the store. Signing and encryption keys are derived from it. */
  masterKey: string;
}
