import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import { getPath } from "hono/utils/url";
import { parseDocument } from "../../core/schema/parse.ts";
import { type ErrorKind, invalid, messageOf, StepwellError } from "../../core/values/errors.ts";
import { LIMITS } from "../../core/values/limits.ts";
import { parseJson } from "../../core/values/whole.ts";
import type { Engine } from "../host/engine.ts";
import { decodeText } from "../net/charset.ts";
import { loadRun, runNotFound } from "../runs/records.ts";
import { authenticate, authenticateToken, authorize, bearerOf, type Caller, keyChecker } from "../tenants/auth.ts";
import { isRunToken, type RunToken } from "../tenants/run-tokens.ts";
import { noteUnread } from "../triggers/deliveries.ts";
import { type AppOptions, accessOf, NO_BODY, type Route } from "./api/route.ts";
import { serveConsole } from "./console.ts";
import { corsFor } from "./cors.ts";
import { callbackRoutes } from "./routes/callbacks.ts";
import { eventRoutes } from "./routes/events.ts";
import { flowRoutes } from "./routes/flow.ts";
import { liveRoute } from "./routes/live.ts";
import { repairRoutes } from "./routes/repair.ts";
import { runRoutes } from "./routes/runs.ts";
import { scheduleRoutes } from "./routes/schedules.ts";
import { serviceRoutes } from "./routes/session-services.ts";
import { sessionRoutes } from "./routes/sessions.ts";
import { signalRoutes } from "./routes/signals.ts";
import { tenantRoutes } from "./routes/tenants.ts";
import { tokenRoutes } from "./routes/tokens.ts";
import { triggerRoutes } from "./routes/triggers.ts";
import { usageRoutes } from "./routes/usage.ts";

export const ROUTES: Route[] = [
  ...runRoutes,
  ...repairRoutes,
  ...tokenRoutes,
  ...eventRoutes,
  ...callbackRoutes,
  ...signalRoutes,
  ...scheduleRoutes,
  ...flowRoutes,
  ...triggerRoutes,
  ...tenantRoutes,
  ...sessionRoutes,
  ...serviceRoutes,
  liveRoute,
  ...usageRoutes,
];

export const STATUS_OF_KIND: Record<ErrorKind, ContentfulStatusCode> = {
  invalid: 400,
  unauthorized: 401,
  no_credit: 402,
  forbidden: 403,
  not_found: 404,
  conflict: 409,
  too_large: 413,
  rate_limited: 429,
  internal: 500,
  unavailable: 503,
};

const NOBODY: Caller = { tenant: "", keyId: "", scope: "read" };
const MAX_PARAM_BYTES = 512;

function respondWith(context: Context, { kind, code, message, details, retryable }: StepwellError): Response {
  if (retryable) context.header("retry-after", String(details?.retryAfterSeconds ?? 1));
  if (kind === "unauthorized") context.header("www-authenticate", "Bearer");
  return context.json({ error: { code, message, details } }, STATUS_OF_KIND[kind]);
}

async function readBody(context: Context, { body: schema, bound }: Route): Promise<unknown> {
  if (!schema) return undefined;
  const text = decodeText(new Uint8Array(await context.req.arrayBuffer()), context.req.header("content-type"));
  let document: unknown;
  try {
    document = parseJson(text.trim() || "{}");
  } catch (error) {
    throw new StepwellError("invalid", "REQUEST_INVALID", `The body is not JSON: ${messageOf(error)}`);
  }
  return parseDocument(schema, document, "REQUEST_INVALID", bound?.(document));
}

/** The address that the caller used. Only what stands in front, a proxy or a function URL, knows its scheme. */
function originOf({ req }: Context): string {
  const { host, origin } = new URL(req.url);
  const scheme = req.header("x-forwarded-proto");
  return scheme === "http" || scheme === "https" ? `${scheme}://${host}` : origin;
}

async function callerOf(engine: Engine, { adminKey }: AppOptions, route: Route, { req }: Context): Promise<Caller> {
  const access = accessOf(route);
  if (access === "public") return NOBODY;
  // A URL ends up in histories and in proxies' logs, so a key is never taken from one.
  const bearer = bearerOf(req.header("authorization"));
  const token = bearer === undefined ? req.query("token") : isRunToken(bearer) ? bearer : undefined;
  if (token === undefined) {
    const caller = await authenticate(engine.table, adminKey, (name) => req.header(name));
    authorize(caller, access);
    return caller;
  }
  const caller = await authenticateToken(engine, token, req.param("id"), route.token);
  const key = caller.token as RunToken;
  if ((await loadRun(engine.table, key))?.uid !== key.uid) throw runNotFound(key.runId);
  return caller;
}

async function serve(engine: Engine, options: AppOptions, route: Route, context: Context): Promise<Response> {
  const { req } = context;
  const caller = await callerOf(engine, options, route, context);
  if (caller.token) context.header("cache-control", "no-store");
  const param = (name: string): string => {
    const value = req.param(name) ?? "";
    if (Buffer.byteLength(value) <= MAX_PARAM_BYTES) return value;
    throw new StepwellError(
      "invalid",
      "REQUEST_INVALID",
      `The path's ${name} is longer than ${MAX_PARAM_BYTES} bytes.`,
    );
  };
  const { token: _, ...given } = req.query();
  const [twice] = Object.entries(route.query ? req.queries() : {}).find(([, values]) => new Set(values).size > 1) ?? [];
  if (twice) throw invalid("REQUEST_INVALID", [{ path: [twice], message: "This is given twice. Give it one value" }]);
  const query = route.query && parseDocument(route.query, route.nest?.(given) ?? given, "REQUEST_INVALID");
  const body = await readBody(context, route);
  const result = await route.handle({
    engine,
    options,
    caller,
    context,
    origin: (options.origin ?? originOf(context)) + (options.basePath ?? ""),
    param,
    query,
    body,
    checkKey: keyChecker(engine, caller),
  });
  if (result instanceof Response) return result;
  return route.status === 204 ? context.body(null, 204, NO_BODY) : context.json(result as object, route.status ?? 200);
}

export function createApp(engine: Engine, options: AppOptions): Hono {
  const { basePath = "" } = options;
  const inside = (path: string): string => (path.startsWith(`${basePath}/`) ? path.slice(basePath.length) : path);
  const app = new Hono({ getPath: (request) => inside(getPath(request)) });
  const tooLarge = new StepwellError(
    "too_large",
    "REQUEST_TOO_LARGE",
    "The request is larger than the limit of 4 MB. Send less, or a link to the data.",
  );
  const limit = bodyLimit({
    maxSize: LIMITS.requestBytes,
    async onError(context) {
      const trigger = /^\/v1\/hooks\/([^/]+)$/.exec(context.req.path)?.[1];
      if (trigger) await noteUnread(engine, trigger, "size", tooLarge.message);
      return respondWith(context, tooLarge);
    },
  });
  app.use("/v1/*", corsFor(engine));
  // The middleware turns the body into a web stream even when its length is known to be within the limit.
  app.on(["POST", "PUT", "PATCH"], "/v1/*", (context, next) =>
    Number(context.req.header("content-length")) <= LIMITS.requestBytes ? next() : limit(context, next),
  );
  for (const route of ROUTES) app.on(route.method, route.path, (context) => serve(engine, options, route, context));
  app.on("GET", ["/", "/console/:asset"], serveConsole);
  // The console's addresses are relative.
  if (basePath) app.get(basePath, (context) => context.redirect(`${basePath}/`));
  app.get("/healthz", (context) => context.json({ status: "ok" }));
  app.get("/openapi.json", async (context) =>
    context.json((await import("./openapi.ts")).describeApi(ROUTES, basePath)),
  );
  app.notFound(async (context) => {
    const { method, path } = context.req;
    if (path.startsWith("/v1/")) await authenticate(engine.table, options.adminKey, (name) => context.req.header(name));
    return respondWith(
      context,
      new StepwellError(
        "not_found",
        "ROUTE_NOT_FOUND",
        `There is no ${method} ${path}. /openapi.json lists the routes.`,
      ),
    );
  });
  app.onError((error, context) => {
    if (error instanceof StepwellError) return respondWith(context, error);
    engine.log("error", "A request failed.", { path: context.req.path, error: error.stack ?? messageOf(error) });
    return respondWith(
      context,
      new StepwellError(
        "internal",
        "INTERNAL_ERROR",
        "The request failed on the server, whose log has the cause. Try again, with the same Idempotency-Key.",
      ),
    );
  });
  return app;
}
