import { isActive } from "../../core/record/run.ts";
import { hasSession } from "../../core/record/waits.ts";
import type { Event } from "../../core/sessions/event-schema.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Engine } from "../host/engine.ts";
import { loadRun } from "../runs/records.ts";
import { createEvent } from "../sessions/store/drafts.ts";
import { readHistory } from "../sessions/store/history.ts";
import type { Store } from "../sessions/store/keys.ts";
import { storeOf } from "../sessions/store/keys.ts";
import { headWrites } from "../sessions/store/listing.ts";
import { type Head, holdHead } from "../sessions/store/session-head.ts";
import { createSession } from "../sessions/store/sessions.ts";
import { CONFLICT, untilWritten } from "../store/documents.ts";
import { readQueue } from "../store/queue.ts";
import { answer, type Holder } from "./answer.ts";
import { handleAt, positionOf } from "./handle.ts";
import type { ServerMessage, Setup } from "./socket/protocol.ts";

const BUSY_POLL_MS = 25;
const IDLE_POLL_MS = 1000;

/** Makes `holder` the session's one live holder, and gives where in the history its client is. */
export async function takeSession(
  store: Store,
  setup: Setup,
  holder: string,
): Promise<{ head: Head; position: number }> {
  const { appName, userId, sessionId, handle } = setup;
  if (handle === undefined) {
    await createSession(store, { appName, userId, sessionId }).catch((error: unknown) => {
      if (!(error instanceof StepwellError && error.code === "SESSION_EXISTS")) throw error;
    });
  }
  return untilWritten(store, async () => {
    const held = await holdHead(store, setup);
    const head = { ...held.value, holder };
    const position = handle === undefined ? head.count : positionOf(head, handle);
    return (await store.table.write(headWrites(store, held, head))) ? { head, position } : CONFLICT;
  });
}

/** Follows a session for its holder: passes on each event once it is stored, and answers for the turn in front. */
export class SessionFollower {
  /** Runs that this connection has started or answered, and that have not been seen to stop since. */
  readonly awaited = new Map<string, symbol>();
  readonly #engine: Engine;
  readonly #store: Store;
  readonly #holder: Holder;
  readonly #send: (message: ServerMessage) => void;
  #head: Head;
  #position: number;
  #nudged = new AbortController();

  constructor(
    engine: Engine,
    tenant: string,
    holder: Holder,
    { head, position }: { head: Head; position: number },
    send: (message: ServerMessage) => void,
  ) {
    this.#engine = engine;
    this.#store = storeOf(engine, tenant);
    this.#holder = holder;
    this.#send = send;
    this.#head = head;
    this.#position = position;
  }

  get handle(): string {
    return handleAt(this.#head, this.#position);
  }

  /** The runs of the turns that are under way or waiting. */
  async turns(): Promise<string[]> {
    const { holders, waiters } = await readQueue(this.#engine.table, { name: this.#head.home });
    return [...new Set([...[...holders, ...waiters].map(({ runId }) => runId), ...this.awaited.keys()])];
  }

  pass(event: Event): void {
    this.#send({ event, handle: this.handle });
  }

  offerHandle(): void {
    const liveSessionResumptionUpdate = { newHandle: this.handle, resumable: true };
    this.pass(createEvent({ partial: true, timestamp: this.#engine.clock.now(), liveSessionResumptionUpdate }));
  }

  expect(runId: string): void {
    this.awaited.set(runId, Symbol());
    this.nudge();
  }

  nudge(): void {
    this.#nudged.abort();
  }

  /** Goes on until `wish` says to leave, or to finish and no turn is left. */
  async follow(wish: () => "stay" | "finish" | "leave"): Promise<void> {
    const { table, clock } = this.#engine;
    let runId: string | undefined;
    for (let wished = wish(); wished !== "leave"; wished = wish()) {
      this.#nudged = new AbortController();
      const expectation = this.awaited.get(runId ?? "");
      // The run is read before the session. One that has stopped is wholly in its session, so no event is missed.
      const run = runId ? await loadRun(table, { tenant: this.#store.tenant, runId }) : undefined;
      await this.#catchUp();
      const isGoing = run !== undefined && isActive(run.status);
      if (isGoing && (await answer(this.#engine, run, this.#holder))) continue;
      if (runId && !isGoing && this.awaited.get(runId) === expectation) this.awaited.delete(runId);

      const front = run && hasSession(run) ? runId : (await this.turns())[0];
      const isIdle = !isGoing && !this.awaited.size;
      if (front !== runId) runId = front;
      else if (isIdle && wished === "finish") return;
      else await clock.sleep(isIdle && wished === "stay" ? IDLE_POLL_MS : BUSY_POLL_MS, this.#nudged.signal);
    }
  }

  async #catchUp(): Promise<void> {
    const { value: head } = await holdHead(this.#store, this.#head);
    if (head.holder !== this.#holder.id) {
      const message = "Another live connection has taken this session. Use one at a time.";
      throw new StepwellError("conflict", "LIVE_REPLACED", message);
    }
    this.#head = head;
    for (const event of await readHistory(this.#store, head, this.#position)) {
      this.#position += 1;
      this.pass(event);
      if (event.turnComplete) this.offerHandle();
    }
  }
}
