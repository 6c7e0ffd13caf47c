import { randomUUID } from "node:crypto";
import * as z from "zod";
import { StepwellError } from "../../../core/values/errors.ts";
import { digest } from "../../host/ids.ts";
import { CONFLICT } from "../../store/documents.ts";
import { type Keyed, once } from "../../store/receipts.ts";
import { type Event, sessionEvent, values } from "./event.ts";
import { readHistory } from "./history.ts";
import { hold, replace, valuesIn } from "./items.ts";
import { label, partition, type SessionKey, type Store, userKey } from "./keys.ts";
import { type Head, headKey } from "./session-head.ts";
import { readState, writeWithState } from "./state.ts";

export const session = z
  .object({
    id: z.string(),
    appName: z.string(),
    userId: z.string(),
    state: values,
    events: z.array(sessionEvent),
    lastUpdateTime: z.number(),
  })
  .meta({ id: "Session" });

export const createSessionRequest = z.strictObject({
  ...userKey.shape,
  sessionId: label.optional(),
  state: values.optional(),
});

export const sessionList = z.object({
  sessions: z.array(session),
  page: z.int(),
  limit: z.int(),
  totalItems: z.int(),
  totalPages: z.int(),
});

export type Session = z.infer<typeof session>;
export type CreateSessionRequest = z.infer<typeof createSessionRequest>;
export type SessionList = z.infer<typeof sessionList>;
export type GetSessionConfig = { numRecentEvents?: number; afterTimestamp?: number };
export type GetSessionRequest = SessionKey & { config?: GetSessionConfig };

export interface ListSessionsRequest {
  appName: string;
  userId?: string;
  limit?: number;
  offset?: number;
  /** From 1. With `limit`, it is used in place of `offset`. */
  page?: number;
  /** By last update. */
  order?: "asc" | "desc";
}

export const sessionOf = (head: Head, state: Session["state"] = {}, events: Event[] = []): Session => ({
  id: head.sessionId,
  appName: head.appName,
  userId: head.userId,
  state,
  events,
  lastUpdateTime: head.lastUpdateTime,
});

export async function createSession(store: Store, request: CreateSessionRequest, keyed?: Keyed): Promise<Session> {
  const { appName, userId, sessionId = randomUUID(), state = {} } = request;
  const home = partition(store, "session", randomUUID());
  const head: Head = { appName, userId, sessionId, home, count: 0, lastUpdateTime: store.clock.now() };
  const made = await once<Head>(store, keyed, async (receipt) => {
    const held = await hold<Head>(store, headKey(store, head));
    if (!held.value)
      return (await writeWithState(store, head, state, [replace(held, head), ...receipt(head)])) ? head : CONFLICT;
    const message = `The session "${sessionId}" already exists. Choose another id, or use getOrCreateSession.`;
    throw new StepwellError("conflict", "SESSION_EXISTS", message);
  });
  return sessionOf(made, await readState(store, made));
}

export const firstWanted = (head: Head, { numRecentEvents = head.count }: GetSessionConfig): number =>
  Math.max(0, head.count - numRecentEvents);

export const since = (events: Event[], { afterTimestamp }: GetSessionConfig): Event[] =>
  afterTimestamp === undefined ? events : events.filter((event) => event.timestamp >= afterTimestamp);

export async function getSession(
  store: Store,
  { config = {}, ...key }: GetSessionRequest,
): Promise<Session | undefined> {
  const { value: head } = await hold<Head>(store, headKey(store, key));
  if (!head) return undefined;
  const [state, events] = await Promise.all([
    readState(store, head),
    readHistory(store, head, firstWanted(head, config)),
  ]);
  return sessionOf(head, state, since(events, config));
}

export async function listSessions(store: Store, request: ListSessionsRequest): Promise<SessionList> {
  const user = request.userId === undefined ? undefined : digest(request.userId);
  const range = user === undefined ? {} : { from: `${user}/`, to: `${user}/~` };
  const heads = await valuesIn<Head>(store, { pk: partition(store, "sessions", request.appName), ...range });
  const sign = request.order === "desc" ? -1 : 1;
  heads.sort((a, b) => sign * (a.lastUpdateTime - b.lastUpdateTime) || (a.sessionId < b.sessionId ? -1 : 1));
  const limit = request.limit ?? heads.length;
  const offset = request.page && request.limit !== undefined ? (request.page - 1) * limit : (request.offset ?? 0);
  return {
    sessions: heads.slice(offset, offset + limit).map((head) => sessionOf(head)),
    page: request.limit ? Math.floor(offset / limit) + 1 : 1,
    limit,
    totalItems: heads.length,
    totalPages: limit && Math.ceil(heads.length / limit),
  };
}
