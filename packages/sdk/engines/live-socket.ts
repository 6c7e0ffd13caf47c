import { once } from "node:events";
import { WebSocket } from "ws";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import type { Link } from "../../engine/live/socket/link.ts";
import { socketLink } from "../../engine/live/socket/socket-link.ts";

const HANDSHAKE_MS = 30_000;

const unreachable = (url: string, error: unknown): StepwellError =>
  new StepwellError(
    "unavailable",
    "SERVER_UNREACHABLE",
    `The WebSocket to ${url} failed (${messageOf(error)}). Check that the server, and any proxy before it, takes WebSockets.`,
  );

export async function dial(url: string, given: Record<string, string | undefined>): Promise<Link> {
  const headers = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
  const socket = new WebSocket(url, { headers, handshakeTimeout: HANDSHAKE_MS });
  const link = socketLink(socket, "client");
  // What cannot be read is a gateway's own complaint about a frame, which has then been lost. It counts as a drop.
  async function* incoming(): AsyncGenerator<unknown> {
    try {
      yield* link.incoming;
    } catch (error) {
      throw unreachable(url, error);
    }
  }
  await once(socket, "open").catch((error: unknown) => {
    throw unreachable(url, error);
  });
  return { ...link, incoming: incoming() };
}
