import { messageOf } from "../../core/values/errors.ts";
import { asText, type Json, type JsonObject } from "../../core/values/json.ts";
import { readSetting } from "../host/config.ts";
import type { Assignment, Performer } from "../runs/assignment.ts";
import { isShown } from "../runs/views/events.ts";
import { spanIdOf, traceIdOf } from "./ids.ts";
import { type Span, spansOf } from "./spans.ts";

const BATCH = 500;
const MAX_CONTENT_BYTES = 16_000;
const MAX_ATTEMPTS = 5;

const [INTERNAL, CLIENT, ERROR] = [1, 3, 2];

const anyValue = (value: Json): JsonObject =>
  Array.isArray(value)
    ? { arrayValue: { values: value.map(anyValue) } }
    : typeof value === "number"
      ? { intValue: String(value) }
      : { stringValue: asText(value) };

const keyValues = (attributes: JsonObject): JsonObject[] =>
  Object.entries(attributes).flatMap(([key, value]) => (value === undefined ? [] : [{ key, value: anyValue(value) }]));

/** OTLP's JSON encoding. An error's message can quote content, so only its code goes out unless content may. */
async function encode({ run, plan, log }: Assignment<"trace">, span: Span, withContent: boolean): Promise<JsonObject> {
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
  return {
    traceId: traceIdOf(run, plan.settings),
    spanId: spanIdOf(run, span.id),
    parentSpanId: span.parent ? spanIdOf(run, span.parent) : plan.settings.traceparent?.split("-")[2],
    name: span.name,
    kind: span.client ? CLIENT : INTERNAL,
    startTimeUnixNano: `${Math.round(span.start)}000000`,
    endTimeUnixNano: `${Math.round(span.end)}000000`,
    attributes: keyValues(attributes),
    status: span.error && { code: ERROR, message: withContent ? span.error.message : span.error.code },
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
  for (let at = 0; at < all.length; at += BATCH) {
    const spans = await Promise.all(all.slice(at, at + BATCH).map((span) => encode(assignment, span, content)));
    const resourceSpans = [
      {
        resource: { attributes: keyValues({ "service.name": serviceName }) },
        scopeSpans: [{ scope: { name: "stepwell" }, spans }],
      },
    ];
    const response = await fetch(url, {
      method: "POST",
      headers: { ...Object.fromEntries(own), "content-type": "application/json" },
      body: JSON.stringify({ resourceSpans }),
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
