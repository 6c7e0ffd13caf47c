import { on } from "node:events";
import { promisify } from "node:util";
import type { WebSocket } from "ws";
import { FrameReader, FrameWriter, frameInvalid, HEARTBEAT_MS, parseFrame } from "./frames.ts";
import type { Link } from "./link.ts";

/** How many unread frames make the server stop reading from a client. */
const UNREAD_FRAMES = 256;

/**
 * Either end of a WebSocket. At each heartbeat the server sends an empty line and a ping, and each end drops a
 * connection on which it has heard nothing for three of them.
 */
export function socketLink(socket: WebSocket, end: "client" | "server"): Link {
  const writer = new FrameWriter(promisify<string, void>((frame, done) => socket.send(frame, done as () => void)));
  const options = { close: ["close"], highWaterMark: end === "server" ? UNREAD_FRAMES : undefined };
  const frames = on(socket, "message", options) as AsyncIterable<[Buffer, boolean]>;
  let silentBeats = 0;
  const heard = (): void => {
    silentBeats = 0;
  };
  const heart = setInterval(() => {
    if (++silentBeats > 3 || writer.failure) return socket.terminate();
    if (end === "client") return;
    writer.send();
    socket.ping();
  }, HEARTBEAT_MS);
  socket.on("message", heard).on("pong", heard);
  // An error is always followed by "close".
  socket.on("error", () => {}).on("close", () => clearInterval(heart));

  async function* read(): AsyncGenerator<unknown> {
    const reader = new FrameReader();
    for await (const [data, isBinary] of frames) {
      if (isBinary) throw frameInvalid("A frame is binary.");
      yield* reader.read(parseFrame(data.toString()));
    }
  }

  return {
    incoming: read(),
    send: (message) => writer.send(message),
    close: () =>
      void writer.flushed().then(() => {
        socket.resume();
        socket.close(1000);
      }),
  };
}
