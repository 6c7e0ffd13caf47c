import type { Place, Run } from "../record/run.ts";
import type { Entry, QueueWait } from "../record/waits.ts";
import { dropWait, waitIn } from "../record/waits.ts";
import type { Queue } from "../schema/flow.ts";
import { copyOf } from "../values/json.ts";
import type { QueueState } from "./queue.ts";
import { judge, nextEntry, rankOf } from "./queue.ts";
import type { Bucket } from "./window.ts";
import { spend } from "./window.ts";

/** What one commit does to one queue. Each part is written on a condition, so a move made from an old state fails. */
export type QueueMove = {
  takes: number[];
  leaves: number[];
  drops: Entry[];
  joins?: Entry & { queue: Queue; evicts?: boolean; isTimed?: boolean };
  /** The windows of its rate that have changed. */
  spends?: { perMs: number; windows: Record<number, Bucket[]> };
  /** Null removes it. */
  latest?: QueueState["latest"] | null;
};

/** Thrown for a queue that the caller has not read. It reads it, and reduces again. */
export class NeedsQueue {
  readonly queue: Queue;
  readonly rank: number;

  constructor(queue: Queue, rank: number) {
    this.queue = queue;
    this.rank = rank;
  }
}

export type Asking = { priority?: number; tokens?: number; evicts?: boolean };

/** One run's dealings with queues, in one reduction. */
export class Queues {
  readonly moves = new Map<string, QueueMove>();
  readonly #states = new Map<string, QueueState>();
  readonly #run: Run;
  readonly #now: number;
  readonly #read: ReadonlyMap<string, QueueState>;
  readonly #wokenBy: string | undefined;

  constructor(run: Run, now: number, read: ReadonlyMap<string, QueueState> = new Map(), wokenBy?: string) {
    this.#run = run;
    this.#now = now;
    this.#read = read;
    this.#wokenBy = wokenBy;
  }

  moveIn(name: string): QueueMove {
    const move = this.moves.get(name) ?? { takes: [], leaves: [], drops: [] };
    this.moves.set(name, move);
    return move;
  }

  /** The queue as this reduction has left it so far. */
  stateOf(queue: Queue, priority?: number): QueueState {
    const read = this.#read.get(queue.name);
    if (!read) throw new NeedsQueue(queue, rankOf(priority));
    const state = this.#states.get(queue.name) ?? copyOf(read);
    this.#states.set(queue.name, state);
    const { takes = [], leaves = [] } = this.moves.get(queue.name) ?? {};
    state.taken = [...read.taken, ...takes].filter((number) => !leaves.includes(number));
    return state;
  }

  /** A run that waits looks at the queue again only when it is woken, or its time has come. */
  isResting(name: string): boolean {
    const wait = waitIn(this.#run, name);
    if (!wait) return false;
    const isDue = this.#wokenBy === name || (wait.deadline ?? Number.POSITIVE_INFINITY) <= this.#now;
    return !isDue || this.moves.get(name)?.joins !== undefined;
  }

  /** Gives the run's place if it can go on. Otherwise the run has a wait, and an entry among the queue's waiters. */
  enter(queue: Queue, { priority, tokens = 0, evicts }: Asking = {}): Place | undefined {
    const [run, now, { name, rate }] = [this.#run, this.#now, queue];
    if (this.isResting(name)) return undefined;
    const [state, wait] = [this.stateOf(queue, priority), waitIn(run, name)];
    const own = state.waiters.findIndex(({ tenant, runId }) => tenant === run.tenant && runId === run.runId);
    const isBehindAll = own < 0 && (wait !== undefined || state.more);
    const ahead = isBehindAll ? Number.POSITIVE_INFINITY : own < 0 ? state.waiters.length : own;
    const verdict = judge(queue, state, { ahead, isWaiting: own >= 0, tokens, now });
    if (!verdict.goes) {
      if (wait) wait.deadline = verdict.until;
      else this.#join(queue, nextEntry(state, rankOf(priority)), verdict.until, evicts);
      return undefined;
    }

    const move = this.moveIn(name);
    if (wait) this.giveUp(wait);
    // A turn of format 1 has an entry that its record does not know of.
    for (const { rank, number } of own < 0 ? [] : state.waiters.splice(own, 1))
      if (number !== wait?.entry?.number) move.drops.push({ rank, number });
    const { place: number, window } = verdict;
    if (number !== undefined && move.leaves.includes(number)) move.leaves.splice(move.leaves.indexOf(number), 1);
    else if (number !== undefined) move.takes.push(number);
    if (rate && window !== undefined) {
      const buckets = spend(state.windows[window] ?? [], rate.perMs, now, 1, tokens);
      state.windows[window] = buckets;
      move.spends = { perMs: rate.perMs, windows: { ...move.spends?.windows, [window]: buckets } };
    }
    return { queue: name, number, counted: tokens && window !== undefined ? { window, at: now, tokens } : undefined };
  }

  /** As `enter`, for a place that the whole run holds. */
  take(queue: Queue, asking?: Asking): boolean {
    if (placeIn(this.#run, queue.name)) return true;
    const place = this.enter(queue, asking);
    if (place) this.keep(place);
    return place !== undefined;
  }

  keep(place: Place): void {
    this.#run.places = [...(this.#run.places ?? []), place];
  }

  leave(place: Place): void {
    const rest = this.#run.places?.filter((other) => other !== place);
    this.#run.places = rest?.length ? rest : undefined;
    if (place.number !== undefined) this.moveIn(place.queue).leaves.push(place.number);
  }

  giveUp(wait: QueueWait): void {
    dropWait(this.#run, wait);
    if (!wait.entry) return;
    const move = this.moveIn(wait.queue);
    if (move.joins) delete move.joins;
    else move.drops.push(wait.entry);
  }

  /** Gives up the run's place in a queue, or its wait for one. */
  quit(name: string): void {
    const [place, wait] = [placeIn(this.#run, name), waitIn(this.#run, name)];
    if (place) this.leave(place);
    if (wait) this.giveUp(wait);
  }

  #join(queue: Queue, entry: Entry, deadline: number | undefined, evicts: boolean | undefined): void {
    this.#run.waits.push({ kind: "queue", queue: queue.name, entry, deadline });
    this.moveIn(queue.name).joins = { ...entry, queue, evicts, isTimed: deadline !== undefined };
  }
}

const placeIn = ({ places }: Run, name: string): Place | undefined => places?.find(({ queue }) => queue === name);
