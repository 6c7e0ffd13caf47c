import pMap from "p-map";
import { withSteps } from "../../core/functions/plan.ts";
import { type EarlierLog, generationOf } from "../../core/record/kept.ts";
import type { Run } from "../../core/record/run.ts";
import { compile, type Plan, type Settings } from "../../core/schema/program.ts";
import { type Cursor, compareCursors, START } from "../../core/values/cursor.ts";
import type { Json } from "../../core/values/json.ts";
import {
  type List,
  Missing,
  type Need,
  type Position,
  positionOf,
  type Ref,
  readPosition,
  type Search,
  type Stored,
  Values,
} from "../../core/values/slots.ts";
import type { Share } from "../host/capacity.ts";
import { TOO_SLOW, withinDeadline } from "../host/deadline.ts";
import type { Engine } from "../host/engine.ts";
import type { Item, Key } from "../host/ports.ts";
import { untilVisible } from "./documents.ts";
import { type Commit, commitKey, logPartition, partMissing, readBlob, readCommit } from "./log-items.ts";

/** Remembering where a commit ends saves a reader who has caught up the search for the next. */
const endOf = ({ uid }: Run, position: Position): string => `${uid}/${position}/end`;

export function remember(engine: Engine, run: Run, commit: Commit, size: number, generation = generationOf(run)): void {
  engine.stored.set(`${run.uid}/${positionOf(generation, commit.after)}`, commit, { size });
}

function findAll({ matches, text }: Search): boolean[] {
  let lower: string | undefined;
  return matches.map((match) => {
    if (typeof match !== "string") return new RegExp(match.pattern, match.flags).test(text);
    lower ??= text.toLowerCase();
    return lower.includes(match.toLowerCase());
  });
}

/** Reads one run's log, as far as the record that it was made with. It keeps what it has loaded, so keep it briefly. */
export class LogReader implements Stored {
  readonly #engine: Engine;
  readonly #run: Run;
  readonly #values = new Map<Ref, Json>();
  readonly #lists = new Map<string, Json[]>();
  readonly #searches: (Search & { found: boolean[] | "too slow" })[] = [];
  readonly #blobs: Promise<Json>[] = [];
  readonly #memory: Share | undefined;

  /** With `memory`, a read of large values first waits for room. */
  constructor(engine: Engine, run: Run, memory?: Share) {
    this.#memory = memory;
    this.#engine = engine;
    this.#run = run;
  }

  value(ref: Ref): Json | undefined {
    if (this.#values.has(ref)) return this.#values.get(ref);
    const [position = "", index] = ref.split("/");
    const commit = this.#cached(position);
    const blob = commit?.blobs?.[Number(index)];
    if (blob === undefined) return commit?.values[Number(index)];
    return (this.#engine.stored.get(`${this.#run.uid}/${blob}`) as [Json] | undefined)?.[0];
  }

  entries(list: List): Json[] | undefined {
    return this.#lists.get(`${list.list}/${list.to}`);
  }

  found({ matches, text }: Search): boolean[] | "too slow" | undefined {
    return this.#searches.find((one) => one.text === text && JSON.stringify(one.matches) === JSON.stringify(matches))
      ?.found;
  }

  /** Lets go of the values that it has loaded. */
  forget(): void {
    this.#values.clear();
    this.#blobs.length = 0;
  }

  async load(needs: Need[]): Promise<void> {
    const indexes = new Map<Position, Set<number>>();
    for (const need of needs) {
      if (typeof need !== "string") {
        await ("list" in need ? this.#loadList(need) : this.#search(need));
        continue;
      }
      const [position = "", index] = need.split("/");
      indexes.set(position, (indexes.get(position) ?? new Set<number>()).add(Number(index)));
    }
    await pMap(
      [...indexes],
      async ([position, wanted]) => {
        const commit = this.#cached(position) ?? (await this.#fetch(position));
        for (const index of wanted) this.#values.set(`${position}/${index}`, await this.#valueIn(commit, index));
      },
      { concurrency: 32 },
    );
  }

  /** Runs a pure read, loading whatever it turns out to need. */
  async read<T>(pure: (values: Values) => T): Promise<T> {
    for (;;) {
      const tried = this.#try(pure);
      if ("result" in tried) return tried.result;
      if (!this.#memory || this.#memory.tryHold(tried.bytes)) {
        await this.load(tried.needs);
      } else {
        this.forget();
        await this.#memory.hold(tried.bytes);
      }
    }
  }

  /** A result for which there is no room is dropped here, and made again after the wait. */
  #try<T>(pure: (values: Values) => T): { result: T } | Missing {
    const values = new Values(this);
    try {
      const result = pure(values);
      return !this.#memory || this.#memory.tryHold(values.bytes) ? { result } : new Missing([], values.bytes);
    } catch (error) {
      if (error instanceof Missing) return error;
      throw error;
    }
  }

  /** The run's own, or that of a run which it was forked from. */
  async plan(generation?: number): Promise<Plan> {
    const { programs } = this.#engine;
    const { settings: ref, manifestHash } = this.#logOf(generation);
    const settings = await this.read((values) => values.load<Settings>(ref));
    const program = programs.get(manifestHash) ?? compile(settings.manifest);
    programs.set(manifestHash, program);
    const plan = { program, settings };
    const isOwn = (generation ?? generationOf(this.#run)) === generationOf(this.#run);
    return this.#run.function && isOwn ? this.read((values) => withSteps(plan, this.#run, values)) : plan;
  }

  /** The commits from the one at `from` up to the one at `to`. Each names the next, so a gap cannot pass unseen. */
  async *commits(from: Cursor, last?: Cursor, generation = generationOf(this.#run)): AsyncGenerator<Commit> {
    const { cursor } = this.#logOf(generation);
    const to = last ?? cursor;
    let page: Item[] = [];
    for (let at = from; compareCursors(at, to) <= 0 && compareCursors(at, cursor) < 0; ) {
      const position = positionOf(generation, at);
      let commit = page.length ? undefined : this.#cached(position);
      if (!commit) {
        const { pk, sk } = this.#keyOf(position);
        const range = { pk, from: sk, to: this.#keyOf(positionOf(generation, to)).sk, limit: 100 };
        if (!page.length) page = await this.#engine.table.query(range);
        commit = await (page[0]?.sk === sk ? this.#open(page.shift(), position) : this.#fetch(position));
      }
      yield commit;
      at = commit.last;
    }
  }

  /** The commits of the runs that it was forked from, and then its own. Each comes with the plan that its steps are of. */
  async *everyCommit(): AsyncGenerator<Commit & { plan: Plan; isOwn: boolean }> {
    const own = generationOf(this.#run);
    for (let generation = 0; generation <= own; generation++) {
      const plan = await this.plan(generation);
      for await (const commit of this.commits(START, undefined, generation))
        yield { ...commit, plan, isOwn: generation === own };
    }
  }

  /** The address of the commit that holds the first event after a cursor. */
  async seek(after: Cursor): Promise<Cursor> {
    const { uid, cursor } = this.#run;
    if (compareCursors(after, cursor) >= 0) return cursor;
    if (compareCursors(after, START) <= 0) return START;
    const position = positionOf(generationOf(this.#run), after);
    if (this.#cached(position) || this.#engine.stored.has(endOf(this.#run, position))) return after;
    const [item] = await this.#engine.table.query({
      pk: logPartition(uid),
      to: commitKey(uid, after).sk,
      reverse: true,
      limit: 1,
    });
    return item ? (await this.#open(item, position)).after : START;
  }

  #logOf(generation = generationOf(this.#run)): EarlierLog {
    return this.#run.fork?.logs[generation] ?? this.#run;
  }

  #keyOf(position: Position): Key {
    const { generation, after } = readPosition(position);
    return commitKey(this.#run.uid, after, generation < generationOf(this.#run) ? generation : undefined);
  }

  #cached(position: Position): Commit | undefined {
    return this.#engine.stored.get(`${this.#run.uid}/${position}`) as Commit | undefined;
  }

  async #fetch(position: Position): Promise<Commit> {
    const key = this.#keyOf(position);
    return this.#open(await untilVisible(this.#engine, () => this.#engine.table.get(key), Boolean), position);
  }

  async #open(item: Item | undefined, position: Position): Promise<Commit> {
    if (!item) throw partMissing(`The log of ${this.#run.runId} after ${position}`);
    const { commit, size } = await readCommit(this.#engine.blobs, this.#run.uid, item);
    const { generation } = readPosition(position);
    remember(this.#engine, this.#run, commit, size, generation);
    this.#engine.stored.set(endOf(this.#run, positionOf(generation, commit.last)), {}, { size: 200 });
    return commit;
  }

  async #valueIn({ values, blobs }: Commit, index: number): Promise<Json> {
    const name = blobs?.[index];
    if (name === undefined) return values[index] ?? null;
    const { blobs: store, stored, shared } = this.#engine;
    const key = `${this.#run.uid}/${name}`;
    const fetch = async (): Promise<Json> => {
      try {
        const text = await readBlob(store, this.#run.uid, name);
        const value = JSON.parse(text) as Json;
        if (stored.set(key, [value], { size: text.length }).has(key)) shared.delete(key);
        return value;
      } catch (error) {
        shared.delete(key);
        throw error;
      }
    };
    const loading = shared.get(key)?.deref() ?? fetch();
    shared.set(key, new WeakRef(loading));
    this.#blobs.push(loading);
    return loading;
  }

  async #search(search: Search): Promise<void> {
    const found = await withinDeadline(() => findAll(search), search.text.length);
    this.#searches.push({ ...search, found: found === TOO_SLOW ? "too slow" : found });
  }

  async #loadList({ list, from, to }: List): Promise<void> {
    const found: Json[] = [];
    const [first, last] = [readPosition(from), readPosition(to)];
    for (let { generation, after } = first; generation <= last.generation; generation++, after = START) {
      const commits = this.commits(after, generation === last.generation ? last.after : undefined, generation);
      for await (const { entries } of commits) for (const [id, entry] of entries) if (id === list) found.push(entry);
    }
    this.#lists.set(`${list}/${to}`, found);
  }
}
