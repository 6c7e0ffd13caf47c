import { type Cursor, formatCursor, parseCursor, START } from "./cursor.ts";
import { StepwellError } from "./errors.ts";
import { asText, byteLength, type Json } from "./json.ts";
import { LIMITS } from "./limits.ts";
/** A commit's address: the cursor of the last event before it, as text. In a fork's own log, the generation leads. */
export type Position = string;

export const positionOf = (generation: number, after: Cursor): Position =>
  `${generation ? `${generation}~` : ""}${formatCursor(after)}`;

export function readPosition(position: Position): { generation: number; after: Cursor } {
  const [cursor = "", generation = 0] = position.split("~").reverse();
  return { generation: Number(generation), after: parseCursor(cursor) ?? START };
}

/** A value in the log: `position/index`. */
export type Ref = string;

/**
 * An append-only list whose entries lie in the commits `from` to `to`. A copy is a snapshot: it keeps meaning the
 * first `count` entries.
 */
export type List = { list: number; count: number; from: Position; to: Position };

/** A value as the record holds it: a small one in place, any other by reference. `holds` exists only as a type. */
export type Slot<T = Json> = (
  | { is: Json }
  | { ref: Ref; bytes: number; at?: number }
  | { fields: Record<string, Slot> }
  | { items: List; bytes: number; join?: string }
) & { holds?: T };

/** A user's pattern can take any time, and the core has no clock. So the caller looks for it, under a deadline. */
export type Search = { matches: (string | { pattern: string; flags?: string })[]; text: string };

export type Need = Ref | List | Search;

/** The part of the log that the caller has loaded. Each gives undefined for what it has not. */
export interface Stored {
  value(ref: Ref): Json | undefined;
  /** The entries that are already committed, up to `list.count`. */
  entries(list: List): Json[] | undefined;
  found(search: Search): boolean[] | "too slow" | undefined;
}

/** Unwinds a pure computation so that its caller can load these and run it again. */
export class Missing {
  readonly needs: Need[];
  /** How much the computation has read so far, these included. */
  readonly bytes: number;
  constructor(needs: Need[], bytes: number) {
    this.needs = needs;
    this.bytes = bytes;
  }
}

const INLINE_BYTES = 48;

const tooMuch = (verb: string, bytes: number): StepwellError =>
  new StepwellError(
    "too_large",
    "VALUE_TOO_LARGE",
    `One step would ${verb} more than the limit of ${bytes / 2 ** 20} MB of the run's values at once. Keep fewer large ones, or move the step to a sub-run that gets only what it needs.`,
  );

/** A value in place, whatever its size. The reducer moves a large one to the log before the commit. */
export const inPlace = <T>(value: T): Slot<T> => ({ is: value as Json });

export function sizeOf(slot: Slot): number {
  if ("is" in slot) return byteLength(slot.is);
  if ("fields" in slot) return Object.values(slot.fields).reduce((sum, field) => sum + sizeOf(field), 0);
  return slot.bytes;
}

/** Reads the log, and gathers what the next commit adds to it. Values are shared with caches: never change one. */
export class Values {
  readonly added: Json[] = [];
  readonly appended: [list: number, entry: Json][] = [];
  readonly #stored: Stored;
  readonly #position: Position;
  readonly #slots = new Map<Json, Slot>();
  readonly #read = new Set<Ref>();
  readonly #lists = new WeakMap<Slot<unknown>, Json>();
  #readBytes = 0;
  #addedBytes = 0;

  constructor(stored: Stored, position: Position = "") {
    this.#stored = stored;
    this.#position = position;
  }

  /** About how much memory the values take. They are counted before they are loaded. */
  get bytes(): number {
    return this.#readBytes + this.#addedBytes;
  }

  /** Counts something that has been made from the values, and is kept with them. */
  count(bytes: number): void {
    this.#addedBytes += bytes;
    if (this.#addedBytes > LIMITS.commitBytes) throw tooMuch("store", LIMITS.commitBytes);
  }

  /** The same text or object put twice in one commit is stored once. */
  put<T>(given: T): Slot<T> {
    const value = given as Json;
    const known = this.#slots.get(value) as Slot<T> | undefined;
    if (known) return known;
    const bytes = byteLength(value);
    if (bytes <= INLINE_BYTES) return { is: value };
    const slot = { ref: this.store(value, bytes), bytes };
    this.#slots.set(value, slot);
    return slot;
  }

  store(value: Json, bytes: number = byteLength(value)): Ref {
    this.count(bytes);
    const ref = `${this.#position}/${this.added.push(value) - 1}`;
    this.#read.add(ref);
    return ref;
  }

  newList(id: number): List {
    return { list: id, count: 0, from: this.#position, to: this.#position };
  }

  append(list: List, entry: Json): List {
    this.appended.push([list.list, entry]);
    return { ...list, count: list.count + 1, from: list.count ? list.from : this.#position, to: this.#position };
  }

  get<T = Json>(slot: Slot<T>): NoInfer<T> {
    return this.#all((needs) => this.#resolve(slot, needs)) as T;
  }

  /** Asks for everything that the slots lack at once, rather than one value a round. */
  getAll(slots: Slot<unknown>[]): Json[] {
    return this.#all((needs) => slots.map((slot) => this.#resolve(slot, needs)));
  }

  load<T>(ref: Ref): T {
    return this.#all((needs) => this.#value(ref, needs)) as T;
  }

  entries<T>(list: List): T[] {
    return this.#all((needs) => this.#entries(list, needs)) as T[];
  }

  /** Whether the text holds each of the matches. */
  search(search: Search): boolean[] {
    const found = search.matches.length ? this.#stored.found(search) : [];
    if (!found) throw new Missing([search], this.bytes);
    if (found !== "too slow") return found;
    const message = "The contract's patterns took too long. Look for a repeat inside a repeat, such as (a+)+.";
    throw new StepwellError("too_large", "PATTERN_TOO_SLOW", message);
  }

  #all<T>(read: (needs: Need[]) => T): T {
    const needs: Need[] = [];
    const result = read(needs);
    if (needs.length) throw new Missing(needs, this.bytes);
    return result;
  }

  #value(ref: Ref, needs: Need[]): Json {
    const [position, index] = ref.split("/");
    const value = position === this.#position ? this.added[Number(index)] : this.#stored.value(ref);
    if (value === undefined) needs.push(ref);
    return value ?? null;
  }

  #entries(list: List, needs: Need[]): Json[] {
    const fresh = list.to === this.#position ? this.appended.filter(([id]) => id === list.list) : [];
    const earlier = list.count === 0 || list.from === this.#position ? [] : this.#stored.entries(list);
    if (earlier) return [...earlier, ...fresh.map(([, entry]) => entry)].slice(0, list.count);
    needs.push(list);
    return [];
  }

  #resolve(slot: Slot<unknown>, needs: Need[]): Json {
    if ("is" in slot) return slot.is;
    if ("ref" in slot) {
      if (this.#read.size < this.#read.add(slot.ref).size) this.#readBytes += slot.bytes;
      if (this.#readBytes > LIMITS.readBytes) throw tooMuch("read", LIMITS.readBytes);
      const value = this.#value(slot.ref, needs);
      return slot.at === undefined ? value : ((value as Json[] | null)?.[slot.at] ?? null);
    }
    if ("fields" in slot) {
      return Object.fromEntries(Object.entries(slot.fields).map(([key, field]) => [key, this.#resolve(field, needs)]));
    }
    const known = this.#lists.get(slot);
    if (known !== undefined) return known;
    const items = this.#entries(slot.items, needs).map((item) => this.#resolve(item as Slot, needs));
    const whole = slot.join === undefined ? items : items.map(asText).join(slot.join);
    if (!needs.length) this.#lists.set(slot, whole);
    return whole;
  }
}
