import assert from "node:assert/strict";
import type { Config } from "../../packages/engine/host/config.ts";
import * as checks from "./checks.ts";
import type { Fault } from "./faults.ts";
import { type History, readHistories } from "./history.ts";
import { Operator, STEP_PRICE } from "./operator.ts";
import { type Code, outsideOf, Seen } from "./outside.ts";
import { World, type WorldOptions } from "./world.ts";

/** Far more than any workload needs. A world that is still busy after so many timers is going in circles. */
const MAX_TIMERS = 60_000;

/** A world with its outside and its operator, and the checks that hold for any run. */
export class Trial {
  readonly seen = new Seen();
  readonly world: World;
  readonly operator: Operator;
  readonly #problems: string[] = [];

  constructor(options: Omit<WorldOptions, "outside">, more?: Config, code?: Code) {
    const config: Config = { code: { languages: ["javascript"] }, pricing: { stepMicroUsd: STEP_PRICE }, ...more };
    this.world = new World({ ...options, outside: outsideOf(() => this.world, config, this.seen, code) });
    this.operator = new Operator(this.world, this.seen);
    this.world.store.observers.push((item, replaced) => this.note(checks.problemWith(item, replaced)));
  }

  /** A problem ends the trial at once. */
  note(problem: string | undefined): void {
    if (problem) this.#problems.push(problem);
  }

  /** Runs until nothing more can happen, or until all that is left is for finished runs to expire. */
  async settle(expire = false): Promise<void> {
    const { world, operator } = this;
    const isOver = () =>
      [...world.store.runs.values()].every(({ stop, dueAt, expiresAt }) => stop && dueAt === expiresAt);
    let timers = 0;
    await world.timeline.run(
      () => ++timers > MAX_TIMERS || this.#problems.length > 0 || (!expire && world.idle && isOver()),
    );
    assert(!this.#problems.length, this.#problems[0]);
    assert(!operator.refusals.length, `requests: ${operator.refusals[0]}`);
    const crash = world.logs
      .map((line) => JSON.stringify(line))
      .find((line) => /INTERNAL_ERROR|REDUCER_FAILED/.test(line));
    assert(!crash, `errors: ${crash}`);
    assert(timers <= MAX_TIMERS, "progress: the world never comes to rest");
  }

  /** `gone` are the runs that have been deleted, as they last were. */
  async check(gone: History[] = []): Promise<History[]> {
    const { world, seen, operator } = this;
    const byId = new Map([...gone, ...(await readHistories(world))].map((history) => [history.run.runId, history]));
    const histories = [...byId.values()];
    for (const history of histories) checks.checkFinished(history);
    assert(!seen.brokenHistories.length, `history: ${seen.brokenHistories[0]}`);
    checks.checkEffects(histories, seen, operator);
    await checks.checkNothingHidden(world, histories, seen, operator);
    await checks.checkBill(world, histories, operator);
    for (const history of histories) {
      checks.checkEvents(history, seen);
      checks.checkCallbacks(history, seen);
    }
    return histories;
  }
}

/** `compared` says that the result was held against the fault-free one. `digest` stands for the whole history. */
export type Report = { struck: Fault[]; compared: boolean; tasks: number; digest: string };
