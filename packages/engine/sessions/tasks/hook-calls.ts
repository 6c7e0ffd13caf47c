import type { Event } from "../../../core/sessions/event-schema.ts";
import { asStored } from "../../../core/sessions/events.ts";
import { deltaOf } from "../../../core/sessions/state.ts";
import { agentNamed, turnOf } from "../../../core/sessions/turn.ts";
import { eventId } from "../../../core/turns/values.ts";
import type { Failure } from "../../../core/values/errors.ts";
import { failureOf, StepwellError } from "../../../core/values/errors.ts";
import { stackOf } from "../../net/stack.ts";
import type { Assignment } from "../../runs/assignment.ts";
import { findPlugins } from "../agents/check-agent.ts";
import type { Given, Hooks, Params } from "../agents/plugin.ts";
import { firstAnswer, implementsHook } from "../agents/plugin.ts";
import type { Session } from "../store/sessions.ts";
import { invocationOf, sessionSeenBy } from "./invocation.ts";

/** One attempt at a turn's hooks. Each sees the session as it will be, with the events that came before its own. */
export class HookCalls {
  readonly events: Event[] = [];
  /** The first thing that went wrong. */
  error: Failure | undefined;
  stack: string | undefined;
  readonly assignment: Assignment<"hooks">;
  #session: Promise<Session> | undefined;

  constructor(assignment: Assignment<"hooks">) {
    this.assignment = assignment;
  }

  /** Keeps an error that trying again would not cure, so that the turn can still be closed. */
  async guard<T>(work: () => Promise<T>): Promise<T | undefined> {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof StepwellError) || error.retryable) throw error;
      if (!this.error) [this.error, this.stack] = [failureOf(error), stackOf(error)];
      return undefined;
    }
  }

  /** Undefined, with no read of the session, when no plugin has the hook. */
  async ask<Hook extends keyof Hooks>(
    hook: Hook,
    params: Omit<Params<Hook>, "invocationContext">,
    author?: string,
  ): Promise<Given<Hook>> {
    const { engine, plan } = this.assignment;
    const plugins = findPlugins(engine.host, turnOf(plan).plugins);
    if (!implementsHook(plugins, hook)) return undefined;
    this.#session ??= sessionSeenBy(this.assignment);
    const { state, events, ...session } = await this.#session;
    const ahead = {
      ...session,
      state: { ...state, ...deltaOf(this.events) },
      events: [...events, ...this.events.map(asStored)],
    };
    const invocationContext = await invocationOf(this.assignment, ahead, agentNamed(plan, author));
    const message = this.events.find(({ id }) => id === eventId(this.assignment.run, "message"));
    invocationContext.userContent = message?.content ?? invocationContext.userContent;
    return firstAnswer(plugins, hook, { ...params, invocationContext } as unknown as Params<Hook>);
  }
}
