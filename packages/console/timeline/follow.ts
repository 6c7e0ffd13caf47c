import { EventSourceParserStream } from "eventsource-parser/stream";
import { useEffect, useMemo, useState } from "preact/hooks";
import { isActive } from "../../core/record/run.ts";
import { formatCursor } from "../../core/values/cursor.ts";
import type { RunEvent, RunView } from "../../engine/runs/views/shapes.ts";
import { type Api, route } from "../../sdk/engines/api.ts";
import { pause, useVisible } from "../browser.ts";
import { asError, RETRY_MS, refresh } from "../requests.ts";
import { useSession } from "../session.ts";
import { type Row, rowsOf, type Span } from "./span.ts";
import { Timeline } from "./timeline.ts";

const SUB_RUN_POLL_MS = 1000;

type Reader = { api: Api; signal: AbortSignal; onChange(): void };

async function stream(timeline: Timeline, { api, signal, onChange }: Reader): Promise<void> {
  const { body } = await api.send("GET", route`/v1/runs/${timeline.root.runId ?? ""}/events`, {
    headers: { accept: "text/event-stream", "last-event-id": formatCursor(timeline.cursor) },
    signal,
  });
  const frames = body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader();
  for (let frame = await frames?.read(); frame?.value; frame = await frames?.read()) {
    timeline.add(JSON.parse(frame.value.data) as RunEvent);
    onChange();
  }
}

/** The server ends a stream when the run stops, and on AWS every minute. A break is reported by the run's own poll. */
async function follow(timeline: Timeline, reader: Reader): Promise<void> {
  while (!reader.signal.aborted) {
    try {
      await stream(timeline, reader);
      if (timeline.root.end !== undefined) return;
    } catch {
      await pause(RETRY_MS);
    }
  }
}

/** Sub-runs are read by the page, since a stream for each would use up the browser's connections to the server. */
async function catchUp(timeline: Timeline, { api, signal, onChange }: Reader): Promise<void> {
  const path = route`/v1/runs/${timeline.root.runId ?? ""}/events`;
  for (let after: string | undefined = formatCursor(timeline.cursor); after; ) {
    const page: { events: RunEvent[]; next?: string } = await api.request("GET", path, { query: { after }, signal });
    for (const event of page.events) timeline.add(event);
    if (page.events.length) onChange();
    after = page.next;
  }
}

/** Asks for a render, at most once a frame however many events arrive. */
function useRedraw(): () => void {
  const [, setFrame] = useState(0);
  return useMemo(() => {
    let asked = false;
    return () => {
      if (asked) return;
      asked = true;
      requestAnimationFrame((time) => {
        asked = false;
        setFrame(time);
      });
    };
  }, []);
}

/** The run's timeline and its rows, kept up to date. `toggled` has the keys of the rows that the user has opened or closed. */
export function useTimeline(run: RunView, toggled: ReadonlySet<string>): { timeline: Timeline; rows: Row[] } {
  const { api } = useSession();
  const visible = useVisible();
  const onChange = useRedraw();
  const subRuns = useMemo(() => new Map<Span, Timeline>(), []);
  const timeline = useMemo(() => {
    const { runId, agent = "Run", createdAt } = run;
    const start = Date.parse(createdAt);
    return new Timeline({
      key: runId,
      kind: "run",
      label: agent,
      state: "running",
      start,
      runId,
      children: [],
      notes: [],
    });
  }, []);
  const rows = rowsOf(timeline.root, toggled);
  const opened = rows.flatMap(({ span, open }) => (open && span.runId && span.parent ? span : []));
  const active = isActive(run.status);
  const phase = active ? `attempt ${run.attempt}` : formatCursor(run.lastEventCursor);

  useEffect(() => {
    if (!visible) return;
    const stop = new AbortController();
    void follow(timeline, { api, signal: stop.signal, onChange }).then(() => {
      if (active && !stop.signal.aborted) refresh();
    });
    return () => stop.abort();
  }, [phase, visible]);

  useEffect(() => {
    if (!visible) return;
    const stop = new AbortController();
    const { signal } = stop;
    async function poll(span: Span): Promise<void> {
      const subRun = subRuns.get(span) ?? new Timeline(span);
      subRuns.set(span, subRun);
      while (!signal.aborted) {
        const failure = await catchUp(subRun, { api, signal, onChange }).then(() => undefined, asError);
        if (!failure && (subRun.completed || !active)) return;
        await pause(SUB_RUN_POLL_MS);
      }
    }
    for (const span of opened) void poll(span);
    return () => stop.abort();
  }, [phase, visible, opened.map(({ key }) => key).join()]);

  return { timeline, rows };
}
