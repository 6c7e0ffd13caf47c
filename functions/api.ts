import type { Handler } from "aws-lambda";
import { Hono } from "hono";
import { streamHandle } from "hono/aws-lambda";
import { LIVE_STAGE } from "../packages/aws/deployment.ts";
import { log } from "../packages/aws/log.ts";
import { startOnce } from "../packages/aws/start.ts";
import { messageOf } from "../packages/core/values/errors.ts";
import { digest } from "../packages/engine/host/ids.ts";
import { createApp } from "../packages/engine/http/app.ts";
import { startEngine } from "./cold-start.ts";
import { environment, readAdminKey } from "./parameters.ts";

// Lambda goes on running, and billing, after a reader has left, and CloudFront waits a minute for an answer to begin.
const HOLD_MS = 55_000;

const { STEPWELL_DOMAIN: domain, STEPWELL_LIVE_URL, STEPWELL_VPC } = environment;
const liveUrl = domain ? `wss://${domain}/${LIVE_STAGE}` : STEPWELL_LIVE_URL;

let adminKey: string | undefined;

const started = await startOnce(async () => {
  const [read, starting] = [readAdminKey(), startEngine()];
  await Promise.allSettled([read, starting]);
  adminKey = await read;
  const engine = { ...(await starting), isApart: STEPWELL_VPC !== undefined };
  return createApp(engine, {
    adminKey,
    maxWaitMs: HOLD_MS,
    maxStreamMs: HOLD_MS,
    liveUrl,
    origin: domain && `https://${domain}`,
  });
});

/** The cause may name the user's code, so only the admin is told. */
function startFailed(error: unknown, { headers }: Request): Response {
  log("error", "The API function could not start.", { error: (error as Error).stack ?? messageOf(error) });
  const isAdmin = adminKey === undefined || digest(headers.get("authorization") ?? "") === digest(`Bearer ${adminKey}`);
  const cause = adminKey === undefined ? `Its secrets could not be read (${(error as Error).name}).` : messageOf(error);
  const message = `The API function could not start. ${isAdmin ? cause : "Its log has the cause."}`;
  return Response.json({ error: { code: "START_FAILED", message } }, { status: 503 });
}

export const handler: Handler = streamHandle(
  new Hono().all("*", ({ req: { raw } }) =>
    started().then(
      (app) => app.fetch(raw),
      (error: unknown) => startFailed(error, raw),
    ),
  ),
);
