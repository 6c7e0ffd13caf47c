import * as z from "zod";
import { type CallbackAttempt, callbackAttempt } from "../../callbacks/attempts.ts";
import { resendCallback } from "../../callbacks/resend.ts";
import { attemptsPartition } from "../../runs/delete.ts";
import { callbackSecrets, rotateCallbackSecret } from "../../tenants/tenants.ts";
import { pageOf, paging } from "../api/paging.ts";
import { type Call, idempotencyKeyOf, keyed, ONCE, type Route, route } from "../api/route.ts";
import { cursorFrom } from "./events.ts";
import { runOf } from "./runs.ts";

const secretView = z.object({ secret: z.string() });

const currentSecret = async ({ engine, caller }: Call): Promise<{ secret: string }> => ({
  secret: (await callbackSecrets(engine, caller.tenant))[0] ?? "",
});

export const callbackRoutes: Route[] = [
  route({
    method: "GET",
    path: "/v1/runs/:id/callbacks",
    summary: "List the attempts to deliver a run's callbacks",
    query: z.strictObject(paging),
    result: z.object({ attempts: z.array(callbackAttempt), next: z.string().optional() }),
    async handle(call) {
      const { items, next } = await pageOf<CallbackAttempt>(
        call.engine.table,
        { pk: attemptsPartition((await runOf(call)).uid) },
        call.query,
      );
      return { attempts: items, next };
    },
  }),
  route({
    method: "POST",
    path: "/v1/runs/:id/callbacks/:cursor/resend",
    summary: "Send the callback of one event again, now, with the same id and body",
    headers: ONCE,
    result: callbackAttempt,
    handle: async (call) =>
      resendCallback(call.engine, await runOf(call), cursorFrom(call.param("cursor")), idempotencyKeyOf(call)),
  }),
  route({
    method: "GET",
    path: "/v1/callback-secret",
    summary: "Get the secret that signs callbacks",
    access: "full",
    result: secretView,
    handle: currentSecret,
  }),
  route({
    method: "POST",
    path: "/v1/callback-secret",
    summary: "Rotate the secret. Callbacks carry both signatures for a day",
    headers: ONCE,
    result: secretView,
    async handle(call) {
      await rotateCallbackSecret(call.engine, call.caller.tenant, keyed(call));
      return currentSecret(call);
    },
  }),
];
