import * as z from "zod";
import { PROMPT_FIELDS, type PromptFields } from "../../../core/record/kept.ts";
import { isActive, type Run } from "../../../core/record/run.ts";
import type { Entry } from "../../../core/record/transcript.ts";
import { json } from "../../../core/schema/fields.ts";
import type { PromptStep } from "../../../core/schema/manifest.ts";
import { message } from "../../../core/schema/messages.ts";
import { calledNode, type Node, nodeAt } from "../../../core/schema/program.ts";
import { type Cursor, compareCursors, formatCursor, parseCursor, START } from "../../../core/values/cursor.ts";
import { StepwellError } from "../../../core/values/errors.ts";
import type { JsonObject } from "../../../core/values/json.ts";
import { own } from "../../../core/values/json.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import type { Slot } from "../../../core/values/slots.ts";
import { loadRun, runNotFound } from "../../runs/records.ts";
import { readTranscript } from "../../runs/transcript.ts";
import { showEvent, slotsShown } from "../../runs/views/events.ts";
import { type RunEvent, runEvent } from "../../runs/views/shapes.ts";
import { type Watch, watchRun } from "../../runs/watch.ts";
import { eventAt, eventsAfter } from "../../store/events.ts";
import { LogReader } from "../../store/log.ts";
import { isOperator } from "../../tenants/auth.ts";
import { type Call, NO_BODY, type Route, route } from "../api/route.ts";
import { streamedEvents } from "../api/streaming.ts";
import { keyOf, POLL_MS, runOf } from "./runs.ts";

const KEEP_ALIVE_MS = 15_000;
/** How soon an EventSource connects again. A suspended run may stay so for days, and each request is billed. */
const RETRY_MS = 500;
const SUSPENDED_RETRY_MS = 2000;
const CHUNK_LENGTH = 65_536;

export function cursorFrom(text: string | undefined): Cursor {
  const cursor = text ? parseCursor(text) : START;
  if (cursor) return cursor;
  throw new StepwellError(
    "invalid",
    "CURSOR_INVALID",
    `"${text?.slice(0, 40)}" is not a cursor. Write attempt:sequence, such as 1:20.`,
  );
}

async function* shownAfter({ engine, origin, caller }: Call, run: Run, after: Cursor): AsyncGenerator<RunEvent> {
  const { program } = await new LogReader(engine, run).plan();
  for await (const event of eventsAfter(engine, run, after))
    yield await showEvent(engine, run, program, event, { origin, isOperator: isOperator(caller) });
}

/** Ends once the run has stopped and every event is sent, or at the time limit, when the client asks again with its cursor. */
async function* follow(call: Call, watch: Watch, first: Run, from: Cursor, retryMs: number): AsyncGenerator<string> {
  const { clock, streamPollMs = POLL_MS } = call.engine;
  const end = clock.now() + (call.options.maxStreamMs ?? Number.POSITIVE_INFINITY);
  let [after, text, spokeAt] = [from, `retry: ${retryMs}\n\n`, clock.now()];
  try {
    for (let run: Run | undefined = first; run; run = await watch.next(streamPollMs)) {
      for await (const event of shownAfter(call, run, after)) {
        after = event;
        text += `id: ${formatCursor(event)}\ndata: ${JSON.stringify(event)}\n\n`;
        if (text.length < CHUNK_LENGTH) continue;
        yield text;
        text = "";
      }
      if (!text && clock.now() - spokeAt >= KEEP_ALIVE_MS) text = ":\n\n";
      if (text) spokeAt = clock.now();
      yield text;
      text = "";
      if (!isActive(run.status) || clock.now() >= end) return;
    }
  } finally {
    watch.close();
  }
}

export const eventRoutes: Route[] = [
  route({
    method: "GET",
    path: "/v1/runs/:id/events",
    token: "read",
    summary: "Read events after a cursor, as a page or, with Accept: text/event-stream, as they happen",
    headers: { "Last-Event-ID": "The cursor to go on from" },
    query: z.strictObject({
      after: z.string().optional().describe("attempt:sequence"),
      limit: z.coerce.number().int().min(1).max(10_000).default(1000),
    }),
    result: z.object({ events: z.array(runEvent), next: z.string().optional() }),
    async handle(call) {
      const { engine, context, query } = call;
      const lastEventId = context.req.header("last-event-id");
      const after = cursorFrom(lastEventId || query.after);
      const run = await runOf(call);
      if (context.req.header("accept")?.includes("text/event-stream")) {
        const isCaughtUp = lastEventId && !isActive(run.status) && compareCursors(after, run.cursor) >= 0;
        // Only this answer keeps an EventSource from connecting again.
        if (isCaughtUp && run.status !== "suspended")
          return context.body(null, 204, { ...NO_BODY, "cache-control": "no-store" });
        const watch = watchRun(engine, keyOf(call));
        const retryMs = isCaughtUp ? SUSPENDED_RETRY_MS : RETRY_MS;
        return streamedEvents(call, follow(call, watch, run, after, retryMs), watch.close);
      }
      const events: RunEvent[] = [];
      let length = 0;
      for await (const event of shownAfter(call, run, after)) {
        const last = events.at(-1);
        length += JSON.stringify(event).length;
        if (last && (events.length >= query.limit || length > LIMITS.requestBytes))
          return { events, next: formatCursor(last) };
        events.push(event);
      }
      return { events };
    },
  }),
  route({
    method: "GET",
    path: "/v1/runs/:id/events/:cursor/:field",
    token: "read",
    summary: "Get a value that was too large to show in its event",
    result: json,
    async handle(call) {
      const { engine, param } = call;
      // A deleted run's last callbacks can still point here.
      const run = await loadRun(engine.table, keyOf(call));
      if (!run) throw runNotFound(param("id"));
      const event = await eventAt(engine, run, cursorFrom(param("cursor")));
      const slot = own(slotsShown(event, isOperator(call.caller)), param("field"));
      if (!slot)
        throw new StepwellError(
          "not_found",
          "VALUE_NOT_FOUND",
          "The run has no such value. Use the URL that the event gives.",
        );
      return new LogReader(engine, run).read((values) => values.get(slot));
    },
  }),
  route({
    method: "GET",
    path: "/v1/runs/:id/transcripts/:cursor",
    summary: "Get the prompt and the messages of the prompt step whose step.started event has this cursor",
    result: z.object({ messages: z.array(message) }),
    async handle(call) {
      const { engine, param } = call;
      const run = await runOf(call);
      const log = new LogReader(engine, run);
      const plan = await log.plan();
      const cursor = cursorFrom(param("cursor"));
      const { type, owner } = (await eventAt(engine, run, cursor)) ?? {};
      const node = owner && nodeAt(plan.program, owner.step);
      if (type !== "step.started" || node?.step.type !== "prompt") {
        throw new StepwellError(
          "not_found",
          "TRANSCRIPT_NOT_FOUND",
          "No prompt step began there. Give the cursor of its step.started event.",
        );
      }
      const entries: Entry[] = [];
      let fields: Slot<JsonObject> | undefined;
      for await (const commit of log.commits(await log.seek({ ...cursor, sequence: cursor.sequence - 1 }))) {
        for (const [list, entry] of commit.entries) if (list === owner?.frame) entries.push(entry as Entry);
        for (const [list, entry] of commit.entries)
          if (list === PROMPT_FIELDS && (entry as PromptFields).frame === owner?.frame)
            ({ fields } = entry as PromptFields);
        if (commit.events.some((event) => event.type === "step.completed" && event.owner?.frame === owner?.frame))
          break;
      }
      const { opening, rounds } = await log.read((values) => {
        const whole = fields ? calledNode(plan.program, `${node.key}`, values.get(fields)) : node;
        return readTranscript(values, plan, whole as Node<PromptStep>, entries);
      });
      return { messages: [...opening, ...rounds.flat()] };
    },
  }),
];
