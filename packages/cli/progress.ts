import type { Failure } from "../core/values/errors.ts";
import { asText, type JsonObject } from "../core/values/json.ts";
import type { RunEvent } from "../engine/runs/views/shapes.ts";
import type { Screen } from "./screen.ts";
import { framesOf } from "./summary.ts";
import { plural, type Style } from "./terminal.ts";

type Line = [text: string, style?: Style];

const PREVIEW_LENGTH = 100;
const preview = (text: string): string => (text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH)}…` : text);

/** The events that a person watching wants a line for. */
function lineFor({ type, runId, stepPath, data = {} }: RunEvent): Line | undefined {
  const why = (data.error as Failure | undefined)?.message ?? asText(data.reason);
  switch (type) {
    case "run.started":
      return [`${runId} started`, "dim"];
    case "step.completed":
      return [`✓ ${stepPath}`, "green"];
    case "step.kept":
      return [`✓ ${stepPath} kept`, "dim"];
    case "step.skipped":
      return [`- ${stepPath} skipped`, "dim"];
    case "step.closed":
      return [`- ${stepPath} closed`, "dim"];
    case "step.failed":
      return data.handled ? [`✗ ${stepPath} failed, and the run goes on: ${why}`, "yellow"] : [`✗ ${stepPath}`, "red"];
    case "model.tool.requested":
      return [`  → ${data.toolName} ${preview(asText(data.input))}`, "dim"];
    case "model.tool.completed":
      return data.error ? [`  ✗ ${data.toolName}: ${why}`, "yellow"] : [`  ← ${preview(asText(data.output))}`, "dim"];
    case "function.completed":
      return data.stack ? [`  ✗ ${stepPath}: ${why}`, "yellow"] : undefined;
    case "model.retry":
    case "model.tool.retry":
    case "function.retry":
    case "webhook.retry.scheduled":
    case "code.execution.retry": {
      const seconds = Math.round(Number(data.delayMs) / 1000);
      return [`  ↻ ${stepPath} is tried again${seconds > 5 ? ` in ${seconds} s` : ""}: ${why}`, "yellow"];
    }
    case "approval.resolved":
      return [`  ${data.approved ? "approved" : data.expired ? "not decided in time" : "refused"}`, "dim"];
    case "wait.started": {
      const what = data.kind === "sleep" ? "sleeps" : `waits for ${[data.signal].flat().join(" or ")}`;
      return [`  ${stepPath} ${what}${data.until ? ` until ${data.until}` : ""}`, "dim"];
    }
    case "signal.received":
      return [`  ← ${data.name}`, "dim"];
    case "loop.iteration.failed":
      return [`  ! ${stepPath} skips index ${data.sourceIndex}: ${why}`, "yellow"];
    case "sub-run.started":
      return [`  → sub-run ${asText(data.childRunId)}`, "dim"];
    case "agent.loop.stage":
      return [`  ${data.stage} ${data.iteration}${data.score === undefined ? "" : `: scored ${data.score}`}`, "dim"];
    case "diagnostic":
      return data.message ? [`  ! ${data.message}`, "yellow"] : undefined;
    default:
      return undefined;
  }
}

function statusFor({ type, stepPath, data = {} }: RunEvent): string | undefined {
  if (type === "step.started") return stepPath;
  if (type === "model.started") return `${stepPath} · ${data.provider}/${data.model}`;
  if (type === "model.tool.started") return `${stepPath} · ${data.toolName}`;
  return undefined;
}

/** One model call's text. `held` is what is waiting for an earlier call to finish with the screen. */
type Answer = { task: unknown; text: string; held: string; ended: boolean };

/** Turns a run's events into what a person sees. */
export class Progress {
  readonly #screen: Screen;
  readonly #shows: { stream?: boolean; showReasoning?: boolean };
  readonly #answers: Answer[] = [];
  readonly #failedCalls = new Map<number | undefined, number>();
  /** The text that stdout ends with, so that an answer that was streamed is not printed again. */
  lastText: string | undefined;

  constructor(screen: Screen, shows: { stream?: boolean; showReasoning?: boolean }) {
    this.#screen = screen;
    this.#shows = shows;
  }

  show(event: RunEvent): void {
    const { type, data = {} } = event;
    if (type === "model.reasoning.delta" && this.#shows.showReasoning) this.#screen.aside(asText(data.delta));
    if (this.#shows.stream) this.#stream(type, data);
    const [line, status] = [this.#lineFor(event), statusFor(event)];
    if (line) this.#screen.line(...line);
    for (const frame of framesOf(data.stack)) this.#screen.line(frame, "dim");
    if (status) this.#screen.status(status);
  }

  /** A model goes on after a tool has failed, so its step completes. A plain tick would hide that. */
  #lineFor(event: RunEvent): Line | undefined {
    const { type, frameId, stepPath, data } = event;
    const failed = this.#failedCalls.get(frameId) ?? 0;
    if (type === "model.tool.completed" && data.errorCode === "TOOL_FAILED") this.#failedCalls.set(frameId, failed + 1);
    const isMarred = type === "step.completed" && this.#failedCalls.delete(frameId);
    return isMarred
      ? [`! ${stepPath} completed after ${plural(failed, "failed tool call")}`, "yellow"]
      : lineFor(event);
  }

  /** Parallel calls take turns on stdout, so that their words are never mixed. */
  #stream(type: string, { taskId, delta }: JsonObject): void {
    const answer = this.#answers.find(({ task, ended }) => task === taskId && !ended);
    if (type === "model.text.delta") {
      if (answer) answer.held += asText(delta);
      else this.#answers.push({ task: taskId, text: "", held: asText(delta), ended: false });
    } else if (answer && ["model.completed", "model.failed", "model.retry"].includes(type)) {
      answer.ended = true;
      if (type !== "model.completed") answer.held = "";
    }
    for (let first = this.#answers[0]; first; first = this.#answers[0]) {
      this.#screen.text(first.held);
      first.text += first.held;
      first.held = "";
      if (!first.ended) return;
      this.#screen.endText();
      this.lastText = this.#answers.shift()?.text;
    }
  }
}
