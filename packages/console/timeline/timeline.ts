import type { Status } from "../../core/record/run.ts";
import { type Cursor, compareCursors, formatCursor, START } from "../../core/values/cursor.ts";
import { addUsage, emptyMeter } from "../../core/values/usage.ts";
import type { RunEvent } from "../../engine/runs/views/shapes.ts";
import { type Data, describeDecision, describeEvent, describeRetry, REFUSALS } from "./notes.ts";
import type { Rest } from "./scale.ts";
import { type Kind, type Shown, type Span, STATE_OF, type State } from "./span.ts";

type Fact = Omit<RunEvent, "data"> & { data: Data; at: number };

/** By the first word of an event's type. */
const TASK_KINDS: Record<string, Kind> = { model: "model", webhook: "webhook", code: "code", function: "code" };

function shown(data: Data, field: string): Shown | undefined {
  const [value, url] = [data[field], data[`${field}Url`] as string | undefined];
  return value === undefined && !url ? undefined : { value, url };
}

function end(span: Span, { at, data }: Fact, state: State = data.error ? "failed" : "done"): void {
  Object.assign(span, { state, end: at, error: data.error, output: shown(data, "output") ?? span.output });
  span.outcome = REFUSALS[data.error?.code ?? ""];
  span.stack = data.stack ?? span.stack;
}

function reopen(span: Span): void {
  Object.assign(span, { state: "running", end: undefined, error: undefined, outcome: undefined });
}

/** Folds one run's events into a tree of spans under `root`. An event that was seen before changes nothing. */
export class Timeline {
  readonly root: Span;
  readonly rests: Rest[] = [];
  cursor: Cursor = START;
  completed = false;
  /** The span that began last, or that the run failed in. */
  latest: Span;
  readonly #named = new Map<string, Span>();
  /** The steps that failed the run. A resume continues them without starting them again. */
  #halted: Span[] = [];

  constructor(root: Span) {
    this.root = root;
    this.latest = root;
  }

  add(event: RunEvent): void {
    if (compareCursors(event, this.cursor) <= 0) return;
    this.cursor = { attempt: event.attempt, sequence: event.sequence };
    const fact = { ...event, data: event.data as Data, at: Date.parse(event.timestamp) };
    const step = this.#named.get(`frame ${fact.frameId}`) ?? this.root;
    const { type, data } = fact;
    const taskKind = TASK_KINDS[type.slice(0, type.indexOf("."))];
    if (type.startsWith("run.")) this.#run(fact);
    else if (type.startsWith("step.")) this.#step(fact, step);
    else if (type.startsWith("loop.iteration.")) this.#iteration(fact, step);
    else if (type.startsWith("approval.")) this.#approval(fact, step);
    else if (type.startsWith("sub-run.")) this.#subRun(fact, step);
    else if (type.startsWith("model.tool.")) this.#tool(fact, step);
    else if (taskKind && data.taskId !== undefined) this.#task(fact, step, taskKind);
    else this.#note(fact, this.#callOf(fact) ?? step);
  }

  #begin(name: string, parent: Span, { id, at }: Fact, kind: Kind, label = "", hint?: string): Span {
    const span: Span = { key: id, kind, label, hint, state: "running", start: at, parent, children: [], notes: [] };
    parent.children.push(span);
    this.#named.set(name, span);
    this.latest = span;
    return span;
  }

  #callOf({ frameId, data }: Fact): Span | undefined {
    return this.#named.get(`call ${frameId} ${data.toolCallId}`);
  }

  #note({ type, data, at }: Fact, span: Span): void {
    const retry = type.includes(".retry");
    const text = retry ? describeRetry(data) : describeEvent(type, data);
    if (text) span.notes.push({ at, text, retry });
    span.stack = data.stack ?? span.stack;
  }

  #run(fact: Fact): void {
    const { root, rests } = this;
    const status = fact.type.slice("run.".length);
    if (status === "started") {
      root.label = fact.data.manifestId ?? root.label;
      return;
    }
    const rest = rests.at(-1);
    if (rest) rest.to ??= fact.at;
    if (status === "resumed") {
      const steps = this.#halted.splice(0);
      const below = steps.flatMap(({ children }) => children.flatMap((one) => (one.end ? one : one.children)));
      const subRuns = below.filter(({ runId, state }) => runId && state === "failed");
      for (const span of [root, ...steps, ...subRuns]) reopen(span);
    } else if (status in STATE_OF) {
      end(root, fact, STATE_OF[status as Status]);
      this.completed = status === "completed";
      root.usage = fact.data.usage;
      rests.push({ from: fact.at });
    }
  }

  #step(fact: Fact, step: Span): void {
    const { type, data, runId } = fact;
    // A function's step starts again under its frame, after a resume or in another race.
    if (type === "step.started" && step !== this.root) {
      reopen(Object.assign(step, { hint: data.stepType }));
      return;
    }
    if (type === "step.started" || type === "step.skipped" || type === "step.kept") {
      const { parentFrameId, iteration, stepType } = data;
      const parent =
        this.#named.get(`iteration ${parentFrameId} ${iteration}`) ?? this.#named.get(`frame ${parentFrameId}`);
      const kind = stepType === "loop" ? "loop" : "step";
      const span = this.#begin(`frame ${fact.frameId}`, parent ?? this.root, fact, kind, fact.stepId, stepType);
      if (type === "step.skipped") Object.assign(span, { state: "stopped", end: fact.at, hint: "skipped" });
      else if (type === "step.kept") end(Object.assign(span, { hint: "kept" }), fact);
      else if (stepType === "prompt") span.transcript = { runId, cursor: formatCursor(fact) };
      return;
    }
    if (type === "step.closed") end(Object.assign(step, { hint: "closed" }), fact, "stopped");
    else end(step, fact);
    if (type !== "step.failed" || data.handled) return;
    if (!this.#halted.length) this.latest = step;
    this.#halted.push(step);
  }

  #iteration(fact: Fact, loop: Span): void {
    const name = `iteration ${fact.frameId} ${fact.data.iteration}`;
    const span =
      this.#named.get(name) ?? this.#begin(name, loop, fact, "iteration", `Iteration ${fact.data.iteration}`);
    span.input ??= shown(fact.data, "item");
    if (/completed|failed/.test(fact.type)) end(span, fact);
    // An iteration is reported only once those before it have ended, and that wait is not its own time.
    if (fact.type.endsWith("completed") && span.children.length)
      span.end = span.children.reduce((last, { end = fact.at }) => Math.max(last, end), span.start);
    if (fact.type.endsWith("failed")) this.#halted = [];
    if (fact.type.endsWith("skipped")) Object.assign(span, { state: "stopped", end: fact.at, hint: "skipped" });
  }

  #approval(fact: Fact, step: Span): void {
    const { data } = fact;
    const name = `approval ${data.approvalId}`;
    const span = this.#named.get(name);
    if (span) {
      end(span, fact, data.approved ? "done" : "failed");
      const decision = describeDecision(data);
      span.hint = decision.replace(/^./, (first) => first.toLowerCase());
      if (!data.approved) [span.outcome] = decision.split(" ");
      span.output = shown(data, "input") ?? shown(data, "response");
    } else if (data.runId === fact.runId) {
      // A sub-run's request is repeated in its parent's log, but its decision is not.
      const asked = this.#begin(name, this.#callOf(fact) ?? step, fact, "approval", "Approval");
      Object.assign(asked, { state: "waiting", input: shown(data, "prompt") ?? shown(data, "input") });
    }
  }

  #subRun(fact: Fact, step: Span): void {
    const { childRunId, status } = fact.data;
    const name = `run ${childRunId}`;
    const span = this.#named.get(name) ?? this.#begin(name, this.#callOf(fact) ?? step, fact, "run", "Sub-run");
    span.runId = childRunId;
    if (fact.data.detached) Object.assign(span, { state: "done", end: fact.at, hint: "detached" });
    if (span.parent?.kind === "tool") span.parent.calledAt ??= fact.at;
    if (status) Object.assign(span, { state: STATE_OF[status as Status], end: fact.at });
  }

  #tool(fact: Fact, step: Span): void {
    const { type, data } = fact;
    // A model may give two calls the same id, in different turns.
    const known = type.endsWith("requested") ? undefined : this.#callOf(fact);
    const span = known ?? this.#begin(`call ${fact.frameId} ${data.toolCallId}`, step, fact, "tool", data.toolName);
    span.input ??= shown(data, "input");
    if (type.endsWith("started")) {
      span.calledAt ??= fact.at;
      this.latest = span;
    }
    if (type.endsWith("retry")) this.#note(fact, span);
    if (type.endsWith("completed")) end(span, fact);
  }

  #task(fact: Fact, step: Span, kind: Kind): void {
    const { type, data } = fact;
    const name = `task ${data.taskId}`;
    const label = data.model ? `${data.provider}/${data.model}` : (data.method ?? data.language ?? "function");
    const span = this.#named.get(name) ?? this.#begin(name, step, fact, kind, label, data.purpose);
    if (type.endsWith(".started")) reopen(span);
    else if (type.endsWith(".delta")) {
      const field = type === "model.text.delta" ? "text" : "reasoning";
      span[field] = (span[field] ?? "") + (data.delta ?? "");
      span.output = data.deltaUrl ? { url: data.deltaUrl } : span.output;
    } else if (type.includes(".retry")) {
      Object.assign(span, { state: "waiting", text: undefined, reasoning: undefined });
      this.#note(fact, span);
    } else {
      end(span, fact);
      span.text ??= data.text;
      if (data.status) span.hint = String(data.status);
      for (let around: Span | undefined = span; data.usage && around; around = around.parent) {
        around.usage = addUsage({ ...emptyMeter(), ...around.usage }, data.usage);
        if (around === this.root) break;
      }
    }
  }
}
