import type { Event } from "../../core/sessions/event-schema.ts";
import type { SessionKey } from "../../core/sessions/turn.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { HistoryPage } from "../../engine/sessions/store/history.ts";
import {
  type CreateSessionRequest,
  type GetSessionRequest,
  type ListSessionsRequest,
  type Session,
  type SessionList,
  since,
} from "../../engine/sessions/store/sessions.ts";
import { Service, sessionPath, unlessMissing } from "./service.ts";

export class SessionService extends Service {
  createSession(request: CreateSessionRequest): Promise<Session> {
    return this.api.request("POST", "/v1/sessions", { body: request });
  }

  async getSession({ config = {}, ...key }: GetSessionRequest): Promise<Session | undefined> {
    const query = { numRecentEvents: config.numRecentEvents };
    const first = this.api.request<Session & HistoryPage>("GET", sessionPath(key), { query });
    const found = await unlessMissing("SESSION_NOT_FOUND", first);
    if (!found) return undefined;
    let { next, ...session } = found;
    while (next !== undefined) {
      const page = await this.listEvents({ ...key, from: next });
      session.events.push(...page.events);
      next = page.next;
    }
    return { ...session, events: since(session.events, config) };
  }

  /** One page of the history, from a position that counts from 0. */
  listEvents({ from, ...key }: SessionKey & { from?: number }): Promise<HistoryPage> {
    return this.api.request("GET", `${sessionPath(key)}/events`, { query: { from } });
  }

  async getOrCreateSession(request: CreateSessionRequest): Promise<Session> {
    try {
      return await this.createSession(request);
    } catch (error) {
      if (!(error instanceof StepwellError && error.code === "SESSION_EXISTS")) throw error;
      return (await this.getSession(request as SessionKey)) ?? this.getOrCreateSession(request);
    }
  }

  listSessions(request: ListSessionsRequest): Promise<SessionList> {
    return this.api.request("GET", "/v1/sessions", { query: { ...request } });
  }

  async deleteSession(key: SessionKey): Promise<void> {
    await this.api.request("DELETE", sessionPath(key));
  }

  /** Stores the event, and brings `session` up to date with it. */
  async appendEvent({ session, event }: { session: Session; event: Event }): Promise<Event> {
    if (event.partial) return event;
    const path = sessionPath({ ...session, sessionId: session.id });
    const stored = await this.api.request<Event>("POST", `${path}/events`, { body: event });
    const at = session.events.findIndex(({ id }) => id === stored.id);
    session.events[at < 0 ? session.events.length : at] = stored;
    session.state = { ...session.state, ...stored.actions.stateDelta };
    session.lastUpdateTime = stored.timestamp;
    return stored;
  }
}

export class InMemorySessionService extends SessionService {}
