import { type Failure, failureOf, StepwellError } from "../../../core/values/errors.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { CONFLICT, untilWritten } from "../../store/documents.ts";
import { findPlugins } from "../agents/check-agent.ts";
import type { InvocationContext } from "../agents/context.ts";
import { firstAnswer, implementsHook, type Plugin } from "../agents/plugin.ts";
import { checkDraft, createEvent, type Event } from "../store/event.ts";
import { asStored, EVENTS_PER_WRITE, findEvent, tryAppend } from "../store/history.ts";
import type { Store } from "../store/keys.ts";
import { type HeldHead, holdSession } from "../store/session-head.ts";
import { tempOf } from "../store/state.ts";
import type { Memo } from "../turns/memo.ts";
import { hasSession } from "../turns/queue.ts";
import { agentNamed, invocationOf, storeOf, turnOf } from "../turns/scene.ts";

/** Writes a turn's events to the session that the turn holds. An event that is there already stays as it is. */
export class Recorder {
  /** The events for the run's readers. */
  readonly announced: Event[] = [];
  /** The first thing that went wrong in the user's code. */
  error: Failure | undefined;
  readonly store: Store;
  readonly memo: Memo;
  readonly #assignment: Assignment<"session">;
  #held: HeldHead;

  constructor(assignment: Assignment<"session">, held: HeldHead, memo: Memo) {
    this.#assignment = assignment;
    this.#held = held;
    this.memo = memo;
    this.store = storeOf(assignment.engine, assignment.run.tenant);
  }

  get plugins(): Plugin[] {
    return findPlugins(this.#assignment.engine.host, turnOf(this.#assignment.plan).plugins);
  }

  invocation(author?: string): Promise<InvocationContext> {
    return invocationOf(this.#assignment, this.#held.value, this.memo, agentNamed(this.#assignment.plan, author));
  }

  find(id: string): Promise<Event | undefined> {
    return findEvent(this.store, this.#held.value, id);
  }

  /** Keeps an error that trying again would not cure, so that the turn can still be closed. */
  async guard<T>(work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof StepwellError) || error.retryable) throw error;
      this.error ??= failureOf(error);
      return undefined;
    }
  }

  /** An event that a plugin threw on is left out, since the plugin may be there to hide something in it. */
  async record(events: Event[], { hooks = true } = {}): Promise<void> {
    let fresh: Event[] = [];
    const flush = async (): Promise<void> => {
      await this.#write(fresh);
      fresh = [];
    };
    for (const event of events) {
      const stored = await this.find(event.id);
      const watched =
        !stored &&
        hooks &&
        event.author !== "user" &&
        (await this.guard(async () => implementsHook(this.plugins, "onEventCallback")));
      if (watched || fresh.length === EVENTS_PER_WRITE) await flush();
      const final = stored ?? (watched ? await this.#screen(event) : event);
      if (!final) continue;
      Object.assign(this.memo.temp, tempOf(event.actions.stateDelta), tempOf(final.actions.stateDelta));
      if (!stored) fresh.push(final);
      if (event.author !== "user") this.announced.push(asStored(final));
    }
    await flush();
  }

  async #screen(event: Event): Promise<Event | undefined> {
    const { id, invocationId, timestamp, author, errorCode } = event;
    const invocationContext = await this.invocation(author);
    const screened = await this.guard(async () => {
      const copy = structuredClone(event);
      const answer = (await firstAnswer(this.plugins, "onEventCallback", { invocationContext, event: copy })) ?? copy;
      return createEvent({ author, ...checkDraft(answer), id, invocationId, timestamp, partial: undefined });
    });
    return screened ?? (errorCode ? event : undefined);
  }

  async #write(events: Event[]): Promise<void> {
    if (!events.length) return;
    const { run, plan, signal } = this.#assignment;
    await untilWritten(this.store, async (tries) => {
      if (tries) this.#held = await holdSession(this.store, turnOf(plan));
      signal.throwIfAborted();
      if (!hasSession(this.#held.value, run))
        throw new StepwellError("unavailable", "SESSION_LOST", "Another worker has the session.");
      const written = await tryAppend(this.store, this.#held, events);
      this.#held = written ?? this.#held;
      return written ?? CONFLICT;
    });
  }
}
