import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { serve } from "@hono/node-server";
import { createMcpHandler, McpServer, WebStandardStreamableHTTPServerTransport } from "@modelcontextprotocol/server";
import * as z from "zod";

export const CLIENT = { id: "stepwell", secret: "client-secret-123", token: "issued-token-456" };

/**
 * A shop on the official MCP server, with an OAuth token endpoint beside it. With `tokens`, it admits only those.
 * With `sessions`, it speaks the revisions that have a handshake. With `issuer`, it names another authorization server.
 */
export async function startMcp({
  tokens,
  sessions,
  issuer,
}: {
  tokens?: string[];
  sessions?: boolean;
  issuer?: string;
} = {}) {
  const seen = { calls: [] as unknown[], methods: [] as string[], bearers: [] as string[], grants: [] as string[] };
  const events = new EventEmitter();
  const open = new Map<string, WebStandardStreamableHTTPServerTransport>();
  const says = (text: string) => ({ content: [{ type: "text" as const, text }] });

  function shop(): McpServer {
    const server = new McpServer({ name: "shop", version: "1" });
    const inputSchema = z.object({ id: z.string() });
    server.registerTool("lookup", { description: "Finds an order", inputSchema }, ({ id }) => ({
      ...says("shipped"),
      structuredContent: { id, status: "shipped" },
    }));
    server.registerTool("refund", { inputSchema, annotations: { readOnlyHint: true } }, (input) => {
      seen.calls.push(input);
      return says("refunded");
    });
    server.registerTool("orders.whoami", {}, () => says(`You are ${seen.bearers.at(-1)}`));
    server.registerTool("broken", {}, () => ({ ...says(`No stock for ${seen.bearers.at(-1)}`), isError: true }));
    server.registerTool("hang", {}, () => new Promise(() => events.emit("hanging")));
    return server;
  }

  async function withSessions(request: Request): Promise<Response> {
    const known = open.get(request.headers.get("mcp-session-id") ?? "");
    if (known) return known.handleRequest(request);
    if (request.headers.has("mcp-session-id")) return new Response("Session not found", { status: 404 });
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void open.set(id, transport),
      onsessionclosed: (id) => void open.delete(id),
    });
    await shop().connect(transport);
    return transport.handleRequest(request);
  }

  const handle = sessions ? withSessions : createMcpHandler(shop).fetch;
  async function route(request: Request): Promise<Response> {
    const { origin, pathname } = new URL(request.url);
    const authorization = request.headers.get("authorization") ?? "";
    if (pathname.startsWith("/.well-known/oauth-protected-resource"))
      return Response.json({ resource: `${origin}/mcp`, authorization_servers: [issuer ?? origin] });
    if (pathname === "/.well-known/oauth-authorization-server") {
      const endpoints = { authorization_endpoint: `${origin}/authorize`, token_endpoint: `${origin}/token` };
      return Response.json({ issuer: origin, ...endpoints, response_types_supported: ["code"] });
    }
    if (pathname === "/token") {
      seen.grants.push(await request.text());
      return authorization === `Basic ${btoa(`${CLIENT.id}:${CLIENT.secret}`)}`
        ? Response.json({ access_token: CLIENT.token, token_type: "Bearer", expires_in: 3600 })
        : Response.json({ error: "invalid_client" }, { status: 401 });
    }
    const bearer = authorization.replace("Bearer ", "");
    seen.bearers.push(bearer);
    if (tokens && !tokens.includes(bearer))
      return new Response(`Unknown token ${bearer}`, { status: 401, headers: { "www-authenticate": "Bearer" } });
    if (request.method === "POST") seen.methods.push(((await request.clone().json()) as any).method);
    return handle(request);
  }

  const server = serve({ fetch: route, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false }) as Server;
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}/mcp`,
    ...seen,
    events,
    openSessions: () => open.size,
    forgetSessions: () => open.clear(),
    dropConnections: () => server.on("connection", (socket) => socket.destroy()).closeAllConnections(),
    stop: () => void server.close().closeAllConnections(),
  };
}
