import type { Context } from "hono";
import * as z from "zod";
import type { Bounds } from "../../../core/schema/parse.ts";
import type { Engine } from "../../host/engine.ts";
import { runError } from "../../host/shapes.ts";
import type { Keyed } from "../../store/receipts.ts";
import type { Caller } from "../../tenants/auth.ts";
import type { Permission } from "../../tenants/run-tokens.ts";

export interface AppOptions {
  adminKey: string;
  /** The longest that `?wait=` holds a request, and that one event stream lasts. A client then asks again. */
  maxWaitMs?: number;
  maxStreamMs?: number;
  /** The address that callers use, where a request does not show it. */
  origin?: string;
  /** Where the app is mounted, such as "/agents". A request may come with it or, from a router that strips it, without. */
  basePath?: string;
  /** The WebSocket for live conversations, where it is not on the same server. */
  liveUrl?: string;
}

export interface Call<Query = unknown, Body = unknown> {
  engine: Engine;
  options: AppOptions;
  caller: Caller;
  context: Context;
  /** The scheme and host that the request came to, with the base path. */
  origin: string;
  param(name: string): string;
  query: Query;
  body: Body;
  /** Throws once the caller's key has been revoked. An answer that takes time calls it before it says more. */
  checkKey(): Promise<void>;
}

export const ONCE = { "Idempotency-Key": "A repeat within 35 days changes nothing, and gets the first answer" };

export const idempotencyKeyOf = ({ context }: Call): string | undefined =>
  context.req.header("idempotency-key") || undefined;

export function keyed(call: Call): Keyed | undefined {
  const key = idempotencyKeyOf(call);
  const { routePath } = call.context.req;
  return key === undefined
    ? undefined
    : { key, scope: [routePath, ...Object.values<string>(call.context.req.param())], body: call.body };
}

/** One entry serves the request, checks its key and its input, and describes it in the OpenAPI document. */
export interface Route<Query = unknown, Body = unknown, Result = unknown> {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  summary: string;
  /** The least that the key must allow. "read" for a GET and "full" for the rest, unless it is given. */
  access?: Caller["scope"] | "public";
  /** A token for the run in the path will do in place of a key, if it allows this. */
  token?: Permission;
  query?: z.ZodType<Query>;
  /** Gathers the query's fields before its schema reads them. */
  nest?(query: Record<string, string>): object;
  body?: z.ZodType<Body>;
  /** Runs on the body's JSON before its schema does, and gives the bounds for the rest. */
  bound?(body: unknown): Bounds;
  headers?: Record<string, string>;
  status?: 200 | 201 | 202 | 204;
  result?: z.ZodType<Result>;
  handle(call: Call<Query, Body>): Promise<NoInfer<Result> | Response>;
}

export const route = <Query = unknown, Body = unknown, Result = void>(definition: Route<Query, Body, Result>): Route =>
  definition as Route;

export const accessOf = ({ access, method }: Route): NonNullable<Route["access"]> =>
  access ?? (method === "GET" ? "read" : "full");

export const errorView = z.object({ error: runError.omit({ retryable: true }) });

/** A streaming function URL can wait for the body of an answer that does not say that it has none. */
export const NO_BODY = { "content-length": "0" };
