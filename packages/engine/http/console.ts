import type { Handler } from "hono";
import { own } from "../../core/values/json.ts";
import { digest } from "../host/ids.ts";
import { NO_BODY } from "./api/route.ts";

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join("; ");

/** The assets hold no data, so they need no key. They are loaded on the first request for one. */
export const serveConsole: Handler = async (context) => {
  const asset = own((await import("#console")).assets, context.req.path);
  if (!asset) return context.notFound();
  const etag = `"${digest(asset.body)}"`;
  const headers = {
    etag,
    "cache-control": "no-cache",
    "content-type": asset.type,
    "content-security-policy": POLICY,
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
  };
  return context.req.header("if-none-match") === etag
    ? context.body(null, 304, { ...headers, ...NO_BODY })
    : context.body(asset.body, 200, headers);
};
