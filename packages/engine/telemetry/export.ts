import { type Attributes, type SpanContext, SpanKind, SpanStatusCode } from "#otel";
import { JsonTraceSerializer } from "#otlp";
import { failure, messageOf } from "../../core/values/errors.ts";
import { asText, copyOf, type JsonObject } from "../../core/values/json.ts";
import { readSetting } from "../host/config.ts";
import type { Assignment, Performer } from "../runs/assignment.ts";
import { leftIfLacking } from "../runs/leaving.ts";
import { isShown } from "../runs/views/events.ts";
import { spanIdOf, traceIdOf } from "./ids.ts";
import { type Span, spansOf } from "./spans.ts";

const BATCH = 500;
const MAX_CONTENT_BYTES = 16_000;
const MAX_ATTEMPTS = 5;

type Exported = Parameters<typeof JsonTraceSerializer.serializeRequest>[0][number];

const hrTime = (ms: number): [number, number] => [Math.floor(ms / 1000), Math.floor(ms % 1000) * 1e6];

/** An error's message can quote content, so only its code goes out unless content may. */
async function encode(
  { run, plan, log }: Assignment<"trace">,
  span: Span,
  withContent: boolean,
): Promise<Partial<Exported>> {
  const attributes: JsonObject = {
    ...span.attributes,
    "stepwell.run.id": run.runId,
    "stepwell.tenant": run.tenant,
    "error.type": span.error?.code,
  };
  for (const [key, slot] of Object.entries(withContent ? span.content : {})) {
    if (slot && isShown(slot, MAX_CONTENT_BYTES))
      attributes[key] = asText(await log.read((values) => values.get(slot)));
  }
  const context = (spanId: string): SpanContext => ({ traceId: traceIdOf(run, plan.settings), spanId, traceFlags: 1 });
  const parentId = span.parent ? spanIdOf(run, span.parent) : plan.settings.traceparent?.split("-")[2];
  return {
    spanContext: () => context(spanIdOf(run, span.id)),
    parentSpanContext: parentId ? context(parentId) : undefined,
    name: span.name,
    kind: span.client ? SpanKind.CLIENT : SpanKind.INTERNAL,
    startTime: hrTime(span.start),
    endTime: hrTime(span.end),
    attributes: copyOf(attributes) as Attributes,
    status: span.error
      ? { code: SpanStatusCode.ERROR, message: withContent ? span.error.message : span.error.code }
      : { code: SpanStatusCode.UNSET },
  };
}

async function post(assignment: Assignment<"trace">): Promise<void> {
  const { engine, run, plan, task, signal } = assignment;
  const { config, env } = engine.host;
  if (!config.telemetry) return;
  const { endpoint, headers = {}, serviceName = "stepwell", content = false } = config.telemetry;
  const url = `${readSetting(endpoint, env, "the address of an OTLP/HTTP collector").replace(/\/+$/, "")}/v1/traces`;
  const own = Object.entries(headers).map(([name, value]) => [
    name,
    readSetting(value, env, `the telemetry header ${name}`),
  ]);
  const all = await spansOf(engine, run, plan, task.job.stoppedAt);
  const resource = { attributes: { "service.name": serviceName } };
  const shared = { resource, instrumentationScope: { name: "stepwell" }, events: [], links: [] };
  for (let at = 0; at < all.length; at += BATCH) {
    const spans = await Promise.all(all.slice(at, at + BATCH).map((span) => encode(assignment, span, content)));
    const response = await fetch(url, {
      method: "POST",
      headers: { ...Object.fromEntries(own), "content-type": "application/json" },
      body: JsonTraceSerializer.serializeRequest(spans.map((span) => ({ ...shared, ...span }) as Exported)),
      signal,
      // The headers hold a key, and would follow a redirect to any host.
      redirect: "manual",
    });
    await response.body?.cancel();
    if (!response.ok) throw new Error(`The collector answered ${response.status}.`);
  }
}

/** Unlike other bookkeeping it gives up, so that a dead collector does not keep every finished run due. */
export const exportTrace: Performer<"trace"> = async (assignment) => {
  const { engine, run, task } = assignment;
  const lack = engine.host.config.telemetry
    ? undefined
    : failure("COLLECTOR_NOT_FOUND", "The config has no telemetry.");
  const left = leftIfLacking(engine, task, lack);
  if (left) return left;
  try {
    if (task.attempts <= MAX_ATTEMPTS) await post(assignment);
  } catch (error) {
    engine.log("warn", "A trace was not exported.", {
      runId: run.runId,
      attempt: task.attempts,
      error: messageOf(error),
    });
    throw error;
  }
  return { type: "done" };
};
