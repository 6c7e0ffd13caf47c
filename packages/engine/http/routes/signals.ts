import { z } from "zod";
import { json, signalName } from "../../../core/schema/fields.ts";
import { parseDocument } from "../../../core/schema/parse.ts";
import { admit } from "../../admission/rate-limit.ts";
import { time } from "../../host/shapes.ts";
import { sendSignal, signalRun } from "../../signals/send.ts";
import type { Route } from "../api/route.ts";
import { keyed, ONCE, route } from "../api/route.ts";
import { runOf } from "./runs.ts";

const sentSignal = z.object({ signalId: z.string(), sentAt: time });

export const signalRoutes: Route[] = [
  route({
    method: "POST",
    path: "/v1/signals",
    summary: "Send a signal to every run that waits, or will wait, for its name and key",
    headers: ONCE,
    body: z.strictObject({
      name: signalName,
      key: z.union([z.string(), z.number()], { error: "A signal's key is a text or a number" }).optional(),
      data: json.optional(),
    }),
    status: 202,
    result: sentSignal,
    async handle(call) {
      const { engine, caller, body } = call;
      await admit(engine, caller.tenant, "signals");
      const { signalId, sentAt } = await sendSignal(engine, { tenant: caller.tenant, ...body }, keyed(call));
      return { signalId, sentAt };
    },
  }),
  route({
    method: "POST",
    path: "/v1/runs/:id/signals/:name",
    token: "signal",
    summary: "Send a signal to one run and its sub-runs, whatever key they wait for",
    headers: ONCE,
    body: z.strictObject({ data: json.optional() }),
    status: 202,
    result: sentSignal,
    async handle(call) {
      const { engine, caller, body, param } = call;
      const name = parseDocument(signalName, param("name"), "REQUEST_INVALID");
      await admit(engine, caller.tenant, "signals");
      const { signalId, sentAt } = await signalRun(engine, await runOf(call), name, body.data, keyed(call));
      return { signalId, sentAt };
    },
  }),
];
