import * as z from "zod";
import { parseDocument } from "../../../core/schema/parse.ts";
import { eventDraft, sessionEvent } from "../../../core/sessions/event-schema.ts";
import type { SessionKey } from "../../../core/sessions/turn.ts";
import { formatCursor } from "../../../core/values/cursor.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { admit } from "../../admission/rate-limit.ts";
import { runView } from "../../runs/views/shapes.ts";
import { showRun } from "../../runs/views/view.ts";
import { appendEvent } from "../../sessions/store/append.ts";
import { readPage } from "../../sessions/store/history.ts";
import { label, type Store, sessionKey, storeOf } from "../../sessions/store/keys.ts";
import { holdHead } from "../../sessions/store/session-head.ts";
import {
  createSession,
  createSessionRequest,
  firstWanted,
  listSessions,
  session,
  sessionList,
  sessionOf,
} from "../../sessions/store/sessions.ts";
import { readState } from "../../sessions/store/state.ts";
import { deleteSession } from "../../sessions/turns/delete-session.ts";
import { submitTurn } from "../../sessions/turns/submit-turn.ts";
import { turnRequest } from "../../sessions/turns/turn-request.ts";
import { type Call, idempotencyKeyOf, keyed, ONCE, type Route, route } from "../api/route.ts";

export const SESSION = "/v1/sessions/:appName/:userId/:sessionId";

export const storeFor = ({ engine, caller }: Call): Store => storeOf(engine, caller.tenant);

export const keyOf = ({ param }: Call): SessionKey =>
  parseDocument(
    sessionKey,
    { appName: param("appName"), userId: param("userId"), sessionId: param("sessionId") },
    "REQUEST_INVALID",
  );

/** A schema reports every bad item of a list, so even a body within the size limit needs a bound on its nodes. */
export const roomy = (): { maxNodes: number } => ({ maxNodes: 3 * LIMITS.manifestNodes });

export const whole = z.coerce.number().int().min(0);
const next = z.int().optional().describe("Where the next page of events starts");

export const sessionRoutes: Route[] = [
  route({
    method: "POST",
    path: "/v1/sessions",
    summary: "Create a session. An id that exists is refused",
    headers: ONCE,
    body: createSessionRequest,
    bound: roomy,
    status: 201,
    result: session,
    handle: (call) => createSession(storeFor(call), call.body, keyed(call)),
  }),
  route({
    method: "GET",
    path: "/v1/sessions",
    summary: "List an app's sessions, without their events or state",
    query: z.strictObject({
      appName: label,
      userId: label.optional(),
      limit: whole.optional(),
      offset: whole.optional(),
      page: whole.min(1).optional(),
      order: z.enum(["asc", "desc"]).optional().describe("By last update"),
    }),
    result: sessionList,
    handle: (call) => listSessions(storeFor(call), call.query),
  }),
  route({
    method: "GET",
    path: SESSION,
    summary: "Get a session with its state and a first page of events",
    query: z.strictObject({ numRecentEvents: whole.optional() }),
    result: session.extend({ next }),
    async handle(call) {
      const store = storeFor(call);
      const { value: head } = await holdHead(store, keyOf(call));
      const [state, page] = await Promise.all([
        readState(store, head),
        readPage(store, head, firstWanted(head, call.query)),
      ]);
      return { ...sessionOf(head, state), ...page };
    },
  }),
  route({
    method: "DELETE",
    path: SESSION,
    summary: "Delete a session, its files and its turns' runs. What its user or app shares stays, and so does memory",
    status: 204,
    handle: (call) => deleteSession(call.engine, call.caller.tenant, keyOf(call)),
  }),
  route({
    method: "GET",
    path: `${SESSION}/events`,
    summary: "Read a page of a session's events",
    query: z.strictObject({ from: whole.default(0) }),
    result: z.object({ events: z.array(sessionEvent), next }),
    async handle(call) {
      const store = storeFor(call);
      return readPage(store, (await holdHead(store, keyOf(call))).value, call.query.from);
    },
  }),
  route({
    method: "POST",
    path: `${SESSION}/events`,
    summary: "Append an event, or replace the one with its id",
    headers: ONCE,
    body: eventDraft,
    bound: roomy,
    status: 201,
    result: sessionEvent,
    handle: (call) => appendEvent(storeFor(call), keyOf(call), call.body, keyed(call)),
  }),
  route({
    method: "POST",
    path: `${SESSION}/turns`,
    summary: "Send a message. Its events are the session.event events of the run, after the cursor `after`",
    headers: { "Idempotency-Key": "A repeat within 35 days gives the first turn" },
    body: turnRequest,
    status: 202,
    result: runView.extend({ after: z.string() }),
    async handle(call) {
      const { engine, caller, body: request, origin } = call;
      await admit(engine, caller.tenant, "submissions");
      const idempotencyKey = idempotencyKeyOf(call);
      const { run, after } = await submitTurn(engine, { ...caller, key: keyOf(call), request, idempotencyKey, origin });
      return { ...(await showRun(engine, run, { origin })), after: formatCursor(after) };
    },
  }),
];
