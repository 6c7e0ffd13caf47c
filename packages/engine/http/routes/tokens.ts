import * as z from "zod";
import { duration } from "../../../core/schema/fields.ts";
import { DAY_MS, isoOf, msOf } from "../../../core/values/time.ts";
import { time } from "../../host/shapes.ts";
import { permission, signToken } from "../../tenants/run-tokens.ts";
import { type Route, route } from "../api/route.ts";
import { runOf } from "./runs.ts";

const LONGEST_DAYS = 30;

const ttl = duration.refine((given) => {
  const ms = msOf(given);
  return ms === undefined || (ms > 0 && ms <= LONGEST_DAYS * DAY_MS);
}, `A token lasts for up to ${LONGEST_DAYS} days. Write a duration such as 15m`);

export const tokenRoutes: Route[] = [
  route({
    method: "POST",
    path: "/v1/runs/:id/tokens",
    summary: "Make a token for this run alone, which a browser may hold",
    body: z.strictObject({ allow: z.array(permission).min(1).default(["read"]), ttl: ttl.default("1h") }),
    status: 201,
    result: z.object({ token: z.string(), expiresAt: time }),
    async handle(call) {
      const { engine, caller, body } = call;
      const { tenant, runId, uid } = await runOf(call);
      const expiresAt = engine.clock.now() + (msOf(body.ttl) ?? 0);
      const claims = { tenant, runId, uid, keyId: caller.keyId, allow: [...new Set(body.allow)], expiresAt };
      return { token: signToken(engine.masterKey, claims), expiresAt: isoOf(expiresAt) };
    },
  }),
];
