import type { ModelReference } from "../../../core/schema/fields.ts";
import type { Host } from "../../host/host.ts";
import type { Model, ModelReply, ModelRequest } from "../../host/model.ts";
import { resolveModel } from "../resolve.ts";
import { attempt } from "../wire/attempt.ts";
import type { Target } from "../wire/endpoint.ts";
import { classify } from "../wire/failures.ts";
import { Realtime } from "./realtime.ts";
import { respond } from "./respond.ts";
import { sessionFor, targetOf } from "./target.ts";

/** An exchange that no connection is left to hear is still finished, in text, for the session's sake. */
async function respondUnheard(target: Target, request: ModelRequest): Promise<ModelReply> {
  const realtime = await Realtime.open(target, sessionFor({ responseModalities: ["TEXT"] }));
  return respond(realtime, request).finally(() => realtime.close());
}

/** The model of a live run. `heard` is given where the worker holds the conversation's own connection. */
export function liveModel(
  host: Host,
  reference: ModelReference,
  heard?: (request: ModelRequest) => Promise<ModelReply>,
): Model {
  const model = resolveModel(host, reference);
  const target = targetOf(host, reference);
  const invoke: Model["call"] = (request) =>
    (heard?.(request) ?? respondUnheard(target, request)).then(
      (reply) => ({ ok: true, reply }),
      (error: unknown) => classify(error, target),
    );
  return { ...model, call: (request) => attempt(model, invoke, request) };
}
