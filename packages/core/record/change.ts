import type { Plan } from "../schema/program.ts";
import type { Json } from "../values/json.ts";
import { positionOf, type Slot, type Stored, Values } from "../values/slots.ts";
import type { DataOf, EventType, LoggedEvent, SlotsOf } from "./events.ts";
import { generationOf } from "./kept.ts";
import type { Owner, Run } from "./run.ts";

/** What one commit adds to the log. Its events end at the record's new cursor. */
export type Addition = { events: LoggedEvent[]; values: Json[]; entries: [list: number, entry: Json][] };

/** How many steps and iterations one commit may begin. A run that needs more asks for another commit. */
const FUEL = 500;

/** Nor does it begin more once those that it has begun have read or added this much, or their conditions cost this much. */
const FULL_BYTES = 8 * 1024 * 1024;
const FULL_OPERATIONS = 1_000_000;

/** One commit in the making: a private copy of the record, and what it adds to the log. */
export class Change {
  readonly run: Run;
  /** Replaced when a function calls steps. */
  plan: Plan;
  readonly now: number;
  readonly values: Values;
  readonly events: LoggedEvent[] = [];
  /** This commit continues a failed run. */
  resuming = false;
  /** A step has ended the run early, so nothing more begins. */
  ending = false;
  /** The reducer has more to do and must be called again. */
  unfinished = false;
  /** The store cannot take or give what the run needs. */
  faulted = false;
  /** What this commit's conditions have cost. */
  readonly cost = { operations: 0 };
  #fuel = FUEL;
  #atFirstBegin?: { bytes: number; operations: number };

  constructor(run: Run, plan: Plan, stored: Stored, now: number) {
    this.run = run;
    this.plan = plan;
    this.now = now;
    this.values = new Values(stored, positionOf(generationOf(run), run.cursor));
  }

  nextId(): number {
    this.run.serial += 1;
    return this.run.serial;
  }

  emit<T extends EventType>(type: T, owner?: Owner, data?: DataOf<T>, slots?: SlotsOf<T>): void {
    const present = Object.entries(slots ?? {}).filter((entry): entry is [string, Slot] => entry[1] !== undefined);
    this.events.push({ type, owner, data, slots: present.length ? Object.fromEntries(present) : undefined });
  }

  mayBegin(): boolean {
    if (this.ending) return false;
    const [{ bytes }, { operations }] = [this.values, this.cost];
    this.#atFirstBegin ??= { bytes, operations };
    const first = this.#atFirstBegin;
    const isFull = bytes - first.bytes > FULL_BYTES || operations - first.operations > FULL_OPERATIONS;
    this.#fuel = isFull ? -1 : this.#fuel - 1;
    this.unfinished ||= this.#fuel < 0;
    return this.#fuel >= 0;
  }
}
