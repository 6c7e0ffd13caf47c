import type { MiddlewareHandler } from "hono";
import { cors } from "hono/cors";
import type { Engine } from "../host/engine.ts";
import { NO_BODY } from "./api/route.ts";

/** Lets the pages of the config's origins call the API. Credentials are never cookies, so none are allowed. */
export function corsFor(engine: Engine): MiddlewareHandler {
  const origins = (): string[] => engine.host.config.cors?.origins.map((one) => new URL(one).origin) ?? [];
  const answer = cors({
    origin: (origin) => (origins().includes(origin) ? origin : null),
    allowHeaders: [
      "authorization",
      "content-type",
      "idempotency-key",
      "last-event-id",
      "stepwell-tenant",
      "traceparent",
    ],
    exposeHeaders: ["retry-after"],
    maxAge: 600,
  });
  return async (context, next) => {
    if (!engine.host.config.cors) return next();
    const preflight = await answer(context, next);
    preflight?.headers.set("content-length", NO_BODY["content-length"]);
    return preflight;
  };
}
