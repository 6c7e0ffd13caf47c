import { EventEmitter, on, once } from "node:events";
import type {
  RealtimeClientEvent,
  RealtimeServerEvent,
  RealtimeSessionCreateRequest,
} from "openai/resources/realtime/realtime";
import { WebSocket } from "ws";
import { isObject, parseAnswer } from "../../../core/values/json.ts";
import type { Target } from "../wire/endpoint.ts";
import { HostError, Unreachable } from "../wire/failures.ts";
import { Mirror } from "./mirror.ts";

const OPENING_MS = 10_000;

/** One connection to a provider. It emits each "event", and "close" once at the end. */
export class Realtime extends EventEmitter<{ event: [RealtimeServerEvent]; close: [] }> {
  readonly mirror = new Mirror((event) => this.send(event));
  readonly #socket: WebSocket;

  /** Resolves once the provider has accepted `session`. It throws what `classify` reads. */
  static async open({ endpoint, model }: Target, session: RealtimeSessionCreateRequest): Promise<Realtime> {
    const url = new URL(endpoint.baseURL);
    url.pathname = url.pathname.replace(/\/*$/, "/realtime");
    url.searchParams.set("model", model);
    const headers = { ...(endpoint.apiKey && { authorization: `Bearer ${endpoint.apiKey}` }), ...endpoint.headers };
    const socket = new WebSocket(url, { headers });
    const realtime = new Realtime(socket);
    let timer: NodeJS.Timeout | undefined;
    try {
      await new Promise<void>((resolve, reject) => {
        const unreachable = (cause: Error): void => reject(new Unreachable(cause));
        timer = setTimeout(unreachable, OPENING_MS, new Error("no answer in time"));
        socket.on("error", unreachable).on("close", (code) => unreachable(new Error(`closed with code ${code}`)));
        socket.on("unexpected-response", (_, { statusCode, statusMessage }) =>
          reject(new HostError(statusMessage, statusCode)),
        );
        socket.on("open", () => realtime.send({ type: "session.update", session }));
        realtime.on("event", (event) => {
          if (event.type === "session.updated") resolve();
          if (event.type === "error") reject(new HostError(event.error));
        });
      });
      return realtime.removeAllListeners("event");
    } catch (error) {
      socket.terminate();
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }

  private constructor(socket: WebSocket) {
    super();
    this.#socket = socket;
    socket.on("close", () => this.emit("close"));
    socket.on("message", (data) => {
      const event = parseAnswer(data.toString());
      try {
        if (isObject(event)) this.emit("event", event as unknown as RealtimeServerEvent);
      } catch {
        // An event that lacks its documented fields. Thrown from here, it would end the process.
        socket.terminate();
      }
    });
  }

  get isOpen(): boolean {
    return this.#socket.readyState === WebSocket.OPEN;
  }

  /** Resolves once the event is written, or lost with the connection. */
  send(event: RealtimeClientEvent): Promise<void> {
    return new Promise((resolve) => this.#socket.send(JSON.stringify(event), () => resolve()));
  }

  /** Resolves once the provider has taken every event so far, which an update that changes nothing shows. */
  async catchUp(): Promise<void> {
    if (!this.isOpen) return;
    const events = on(this, "event", { close: ["close"] }) as AsyncIterable<[RealtimeServerEvent]>;
    void this.send({ type: "session.update", session: { type: "realtime" } });
    for await (const [{ type }] of events) if (type === "session.updated") return;
  }

  /** Resolves once "close" has been emitted. */
  async close(): Promise<void> {
    if (this.#socket.readyState === WebSocket.CLOSED) return;
    this.#socket.terminate();
    await once(this, "close");
  }
}
