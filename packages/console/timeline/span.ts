import type { Status } from "../../core/record/run.ts";
import type { Failure } from "../../core/values/errors.ts";
import type { Json } from "../../core/values/json.ts";
import type { Usage } from "../../core/values/usage.ts";

export type State = "running" | "waiting" | "done" | "failed" | "stopped";

export const STATE_OF: Record<Status, State> = {
  queued: "running",
  running: "running",
  suspended: "waiting",
  completed: "done",
  failed: "failed",
  cancelled: "stopped",
};

export type Kind = "run" | "step" | "loop" | "iteration" | "model" | "tool" | "webhook" | "code" | "approval";

/** A value, or where to get one that was too large to be in its event. */
export type Shown = { value?: Json; url?: string };

export type Note = { at: number; text: string; retry?: boolean };

/** One row of the waterfall. Times are in milliseconds since 1970. */
export interface Span {
  /** Unique among all runs: the id of the event that began it. */
  key: string;
  kind: Kind;
  label: string;
  hint?: string;
  state: State;
  /** A better word for its state. */
  outcome?: string;
  start: number;
  /** A tool call starts when the model asks for it, and may wait for long before it is made. */
  calledAt?: number;
  end?: number;
  parent?: Span;
  children: Span[];
  /** The run that a span of the kind "run" stands for. */
  runId?: string;
  /** Where a prompt step's transcript is. */
  transcript?: { runId: string; cursor: string };
  input?: Shown;
  output?: Shown;
  text?: string;
  reasoning?: string;
  error?: Failure;
  /** Where the host's code threw. Only the operator is sent it. */
  stack?: string;
  usage?: Usage;
  notes: Note[];
}

/** A span that never ended is at rest for as long as something around it is. */
function restingAround(span: Span): Span | undefined {
  let around: Span | undefined = span;
  while (around && around.end === undefined) around = around.parent;
  return around;
}

export function stateOf(span: Span): State {
  const resting = restingAround(span);
  if (!resting || resting === span) return span.state;
  return resting.state === "waiting" ? "waiting" : "stopped";
}

export const endOf = (span: Span, now: number): number =>
  Math.max(span.start, stateOf(span) === "waiting" ? now : (restingAround(span)?.end ?? now));

/** When the span stopped waiting and began its work. Undefined for a tool call that has not been made. */
export const workOf = (span: Span): number | undefined => (span.kind === "tool" ? span.calledAt : span.start);

export type Row = { span: Span; depth: number; open?: boolean };

/** A sub-run's events are read only once it is opened, so it starts closed, and all else starts open. */
export function rowsOf(root: Span, toggled: ReadonlySet<string>): Row[] {
  const rows: Row[] = [];
  function visit(span: Span, depth: number): void {
    const isSubRun = span.kind === "run" && depth > 0;
    const open = isSubRun || span.children.length ? toggled.has(span.key) === isSubRun : undefined;
    rows.push({ span, depth, open });
    if (open) for (const child of span.children) visit(child, depth + 1);
  }
  visit(root, 0);
  return rows;
}
