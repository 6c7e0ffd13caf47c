import { LIMITS } from "../../core/values/limits.ts";
import type { ConnectionConfig } from "../host/config.ts";
import { secretsInHeader } from "../net/redact.ts";
import { withAnswerRewritten, withBareDigits } from "./mcp-answers.ts";

/** A result may come twice over: as structured content, and as its text. */
const MAX_RESPONSE_BYTES = 2 * LIMITS.valueBytes;

function bounded(response: Response): Response {
  if (!response.body) return response;
  let bytes = 0;
  const counting = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      bytes += chunk.length;
      if (bytes > MAX_RESPONSE_BYTES) throw new Error("its answer is larger than the limit of 32 MB for one value");
      controller.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counting), response);
}

export interface Guard {
  url: URL;
  config: ConnectionConfig;
  /** Gains each credential that goes out, those that the SDK obtains included. */
  secrets: Set<string>;
  signal: AbortSignal;
}

/**
 * Carries every request of the SDK's. The MCP server says where its authorization server is, and the SDK would send
 * that one the client's secret and the connection's headers, whoever it is.
 */
export const guardedFetch =
  ({ url, config: { auth, headers: own = {} }, secrets, signal }: Guard) =>
  async (target: string | URL, init: RequestInit = {}): Promise<Response> => {
    const { origin, host } = new URL(target);
    const headers = new Headers(init.headers);
    const isOwn = origin === url.origin || origin === `https://${url.host}`;
    const isGet = (init.method ?? "GET") === "GET";
    if (!isOwn && !isGet && !(auth?.type === "client_credentials" && auth.issuer))
      throw new Error(`it has the client's secret sent to ${host}. If you trust that server, name it as auth.issuer`);
    for (const name of isOwn ? [] : Object.keys(own)) {
      // A request for a token has its own values under these two names.
      if (
        isGet ||
        !/^(authorization|content-type)$/i.test(name) ||
        !/^(Basic|application)/.test(headers.get(name) ?? "")
      )
        headers.delete(name);
    }
    for (const secret of secretsInHeader(headers.get("authorization") ?? "")) secrets.add(secret);
    const isRpc = String(target) === url.href && init.method !== "DELETE";
    // The server's own stream would keep a local process alive, and nothing that it sends there is used.
    if (isRpc && isGet && !headers.has("last-event-id")) return new Response(null, { status: 405 });
    const sent = isRpc && typeof init.body === "string" ? init.body : undefined;
    const body = sent ? withBareDigits(sent) : init.body;
    const either = init.signal ? AbortSignal.any([init.signal, signal]) : signal;
    const response = bounded(await fetch(target, { ...init, headers, body, signal: either }));
    return isRpc ? withAnswerRewritten(sent, response) : response;
  };
