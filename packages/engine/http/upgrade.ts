import { type IncomingMessage, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { WebSocketServer } from "ws";
import { StepwellError } from "../../core/values/errors.ts";
import type { Engine } from "../host/engine.ts";
import { admit, asRefusal, CONNECTION_LIFE_MS } from "../live/admit.ts";
import { converse } from "../live/converse.ts";
import { MAX_FRAME_BYTES } from "../live/socket/frames.ts";
import { socketLink } from "../live/socket/socket-link.ts";
import { STATUS_OF_KIND } from "./app.ts";

const sockets = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: MAX_FRAME_BYTES });

function refuse(socket: Duplex, { kind, code, message }: StepwellError): void {
  const status = STATUS_OF_KIND[kind];
  const head = [`HTTP/1.1 ${status} ${STATUS_CODES[status]}`, "connection: close", "content-type: application/json"];
  socket.once("finish", () => socket.destroy());
  socket.end(`${head.join("\r\n")}\r\n\r\n${JSON.stringify({ error: { code, message } })}`);
}

/** Takes an HTTP server's "upgrade" event. When `signal` aborts, the connection is dropped. Never throws. */
export async function upgrade(
  engine: Engine,
  { adminKey, signal }: { adminKey: string; signal: AbortSignal },
  request: IncomingMessage,
  socket: Duplex,
  head: Buffer,
): Promise<void> {
  const drop = (): void => void socket.destroy();
  if (signal.aborted || socket.destroyed) return drop();
  const expiry = setTimeout(drop, CONNECTION_LIFE_MS);
  signal.addEventListener("abort", drop);
  socket.on("close", () => {
    clearTimeout(expiry);
    signal.removeEventListener("abort", drop);
  });
  try {
    const caller = await admit(engine.table, adminKey, (name) => request.headers[name]?.toString());
    if (request.url?.split("?")[0] !== "/v1/live")
      throw new StepwellError("not_found", "ROUTE_NOT_FOUND", "Only /v1/live is a WebSocket. Use plain HTTP here.");
    sockets.handleUpgrade(request, socket, head, (opened) => {
      const link = socketLink(opened, "server");
      void converse(engine, caller, link).then(link.close);
    });
  } catch (error) {
    refuse(socket, asRefusal(engine.log, error));
  }
}
