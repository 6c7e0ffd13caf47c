import type { Run } from "../../core/record/run.ts";
import { nodeAt, type Plan } from "../../core/schema/program.ts";
import { formatCursor, START } from "../../core/values/cursor.ts";
import type { Failure } from "../../core/values/errors.ts";
import type { JsonObject } from "../../core/values/json.ts";
import type { Slot } from "../../core/values/slots.ts";
import type { Usage } from "../../core/values/usage.ts";
import type { Engine } from "../host/engine.ts";
import { eventsAfter, type PlacedEvent } from "../store/events.ts";
import { attemptName } from "./ids.ts";

/** `id` and `parent` are names, from which span ids are derived. `content` is exported only where the config asks. */
export interface Span {
  id: string;
  parent?: string;
  name: string;
  client?: boolean;
  start: number;
  end: number;
  attributes: JsonObject;
  content: Record<string, Slot | undefined>;
  error?: Failure;
}

type Open = Pick<Span, "id" | "parent" | "name" | "client" | "start" | "attributes">;

const RUN_ENDS = ["run.completed", "run.failed", "run.cancelled"];

const usageAttributes = (usage: Usage | undefined): JsonObject => ({
  "gen_ai.usage.input_tokens": usage?.inputTokens,
  "gen_ai.usage.output_tokens": usage?.outputTokens,
});

/** The name and attributes, after OpenTelemetry's GenAI conventions, of the span that a task's first event opens. */
function taskSpan({ type, data = {} }: PlacedEvent): Pick<Span, "name" | "client" | "attributes"> | undefined {
  switch (type) {
    case "model.started": {
      const attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": data.provider,
        "gen_ai.request.model": data.model,
      };
      return { name: `chat ${data.model}`, client: true, attributes };
    }
    case "model.tool.started": {
      const attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": data.toolName,
        "gen_ai.tool.call.id": data.toolCallId,
      };
      return { name: `execute_tool ${data.toolName}`, attributes };
    }
    case "webhook.attempt.started":
      return { name: String(data.method), client: true, attributes: { "http.request.method": data.method } };
    case "code.execution.started":
      return { name: `code ${data.language}`, attributes: {} };
    default:
      return undefined;
  }
}

/** The key under which a span stays open: a task's, a sub-run's or a step's. */
function keyOf({ type, data, owner }: PlacedEvent): string | undefined {
  if (data?.taskId !== undefined) return type.endsWith(".delta") ? undefined : `task ${data.taskId}`;
  if (type.startsWith("sub-run.")) return `child ${data?.childRunId}`;
  return type.startsWith("step.") && type !== "step.skipped" && type !== "step.kept"
    ? `step ${owner?.frame}`
    : undefined;
}

/**
 * Spans are read off the log, so they cost a step nothing and no crash can leave one unfinished. A run has one
 * span from its start, or its resume after a failure, to each end. This gives the spans of the stretch that ends at
 * `stoppedAt`.
 */
export async function spansOf(engine: Engine, run: Run, { program }: Plan, stoppedAt: string): Promise<Span[]> {
  const open = new Map<string, Open>();
  const inputs = new Map<unknown, Slot | undefined>();
  let root: Open | undefined;
  let finished: Span[] = [];
  for await (const event of eventsAfter(engine, run, START)) {
    const { type, at, owner, data = {}, slots } = event;
    const agent = { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": run.agent };
    root ??= {
      id: `run ${formatCursor(event)}`,
      name: `invoke_agent ${run.agent ?? ""}`.trim(),
      start: at,
      attributes: agent,
    };
    const close = (span: Open, attributes: JsonObject, content: Span["content"] = {}): number =>
      finished.push({
        ...span,
        end: at,
        attributes: { ...span.attributes, ...attributes },
        content,
        error: data.error as Failure | undefined,
      });

    if (type === "model.tool.requested") inputs.set(data.toolCallId, slots?.input);
    const key = keyOf(event);
    const span = key === undefined ? undefined : open.get(key);
    if (key !== undefined && type.endsWith(".started")) {
      const parent = open.get(`step ${type === "step.started" ? data.parentFrameId : owner?.frame}`)?.id ?? root.id;
      const node = owner && nodeAt(program, owner.step);
      const task = taskSpan(event);
      const other =
        type === "step.started"
          ? { name: `step ${node?.step.id}`, attributes: { "stepwell.step.type": node?.step.type } }
          : { name: "sub-run", attributes: {} };
      open.set(key, { id: task ? attemptName(data.taskId, data.attempt) : key, parent, start: at, ...(task ?? other) });
    } else if (key !== undefined && span) {
      const attributes = {
        ...usageAttributes(data.usage as Usage),
        "gen_ai.response.finish_reasons": data.finishReason && [data.finishReason],
      };
      const content = data.toolCallId
        ? { "gen_ai.tool.call.arguments": inputs.get(data.toolCallId), "gen_ai.tool.call.result": slots?.output }
        : { "stepwell.output": slots?.output };
      close(span, attributes, content);
      open.delete(key);
      inputs.delete(data.toolCallId);
    }

    if (!RUN_ENDS.includes(type)) continue;
    for (const unfinished of open.values()) close(unfinished, {});
    close(
      root,
      { ...usageAttributes(data.usage as Usage), "stepwell.stop_reason": data.stopReason },
      { "stepwell.output": slots?.output },
    );
    if (formatCursor(event) === stoppedAt) return finished;
    [root, finished] = [undefined, []];
    open.clear();
  }
  return [];
}
