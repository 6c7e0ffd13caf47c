import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export interface Received {
  method: string;
  /** With its query. */
  path: string;
  headers: Record<string, string>;
  text: string;
  /** The parsed text, when it is JSON. */
  body: any;
  /** Settles when the response ends or the caller hangs up. */
  closed: Promise<unknown>;
}

/** With `drop`, the connection is closed and nothing is answered. */
export type Answer = { status?: number; headers?: Record<string, string>; body?: unknown; drop?: boolean } | undefined;

export interface Web {
  url: string;
  requests: Received[];
  /** Gives 200 and `{ ok: true }` where it says nothing else. */
  rule: (request: Received) => Answer | Promise<Answer>;
  at(pathPrefix: string): Received[];
  stop(): Promise<void>;
}

/** Everyone that a run calls but the model: callback receivers, webhook targets, and the services behind tools. */
export async function startWeb(): Promise<Web> {
  const server = http.createServer({ keepAliveTimeout: 120_000 }, async (request, response) => {
    const closed = new Promise((resolve) => response.once("close", resolve));
    const sent = await text(request).catch(() => undefined);
    if (sent === undefined) return;
    const received = {
      method: request.method!,
      path: request.url!,
      headers: request.headers as Record<string, string>,
      text: sent,
      body: /^[[{]/.test(sent) ? JSON.parse(sent) : undefined,
      closed,
    };
    web.requests.push(received);
    const { status = 200, headers, body = { ok: true }, drop } = (await web.rule(received)) ?? {};
    if (drop) return void response.destroy();
    const isText = typeof body === "string" || Buffer.isBuffer(body);
    response.writeHead(status, { "content-type": isText ? "text/plain" : "application/json", ...headers });
    response.end(isText ? body : JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const web: Web = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests: [],
    rule: () => undefined,
    at: (prefix) => web.requests.filter(({ path }) => path.startsWith(prefix)),
    stop: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
  return web;
}
