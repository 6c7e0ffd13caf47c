import { IncomingMessage } from "node:http";

/**
 * Once a server listens for "upgrade", Node sends it every request that offers one, and some HTTP clients offer h2c
 * each time. With this class in its options, a server answers those as the plain requests that they also are.
 */
export class PlainUnlessWebSocket extends IncomingMessage {
  get upgrade(): boolean {
    return this.headers.upgrade?.toLowerCase() === "websocket";
  }

  set upgrade(_: boolean) {}
}
