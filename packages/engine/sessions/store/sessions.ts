import { randomUUID } from "node:crypto";
import * as z from "zod";
import { FORMAT } from "../../../core/record/run.ts";
import { type Event, sessionEvent, values } from "../../../core/sessions/event-schema.ts";
import type { SessionKey } from "../../../core/sessions/turn.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import type { Write } from "../../host/ports.ts";
import { CONFLICT } from "../../store/documents.ts";
import { type Keyed, once } from "../../store/receipts.ts";
import { hold } from "./items.ts";
import { label, partition, type Store, userKey } from "./keys.ts";
import { counting, headWrites, listHeads } from "./listing.ts";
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
  const now = store.clock.now();
  const head: Head = { appName, userId, sessionId, home, count: 0, lastUpdateTime: now, listedAt: now, format: FORMAT };
  const made = await once<Head>(store, keyed, async (receipt) => {
    const held = await hold<Head>(store, headKey(store, head));
    const write = (counts: Write[]): Promise<boolean> =>
      writeWithState(store, head, state, (more) =>
        store.table.write([...headWrites(store, held, head), ...counts, ...receipt(head), ...more]),
      );
    if (!held.value) return (await counting(store, head, 1, write)) ? head : CONFLICT;
    const message = `The session "${sessionId}" already exists. Choose another id, or use getOrCreateSession.`;
    throw new StepwellError("conflict", "SESSION_EXISTS", message);
  });
  return sessionOf(made, await readState(store, made));
}

export const firstWanted = (head: Head, { numRecentEvents = head.count }: GetSessionConfig): number =>
  Math.max(0, head.count - numRecentEvents);

export const since = (events: Event[], { afterTimestamp }: GetSessionConfig): Event[] =>
  afterTimestamp === undefined ? events : events.filter((event) => event.timestamp >= afterTimestamp);

export async function listSessions(store: Store, request: ListSessionsRequest): Promise<SessionList> {
  const { appName, userId, page, limit: asked } = request;
  const offset = page && asked !== undefined ? (page - 1) * asked : (request.offset ?? 0);
  const part = { offset, limit: asked, reverse: request.order === "desc" };
  const { heads, total } = await listHeads(store, { appName, userId }, part);
  const limit = asked ?? total;
  return {
    sessions: heads.map((head) => sessionOf(head)),
    page: asked ? Math.floor(offset / limit) + 1 : 1,
    limit,
    totalItems: total,
    totalPages: limit && Math.ceil(total / limit),
  };
}
