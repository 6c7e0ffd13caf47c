import { EventEmitter, once } from "node:events";
import type { Content } from "../../core/sessions/event-schema.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { LiveBlob, LiveRequest as WireRequest } from "../../engine/live/socket/protocol.ts";

export type LiveRequest = Pick<WireRequest, "content" | "blob" | "activityStart" | "activityEnd" | "close">;

/** What the user sends to `runLive`. Requests wait here while there is no connection. */
export class LiveRequestQueue {
  readonly #waiting: LiveRequest[] = [];
  readonly #arrivals = new EventEmitter();
  #isClosed = false;

  send(request: LiveRequest): void {
    if (this.#isClosed)
      throw new StepwellError("invalid", "LIVE_QUEUE_CLOSED", "This queue is closed. Make a new one.");
    this.#isClosed = request.close === true;
    this.#waiting.push(request);
    this.#arrivals.emit("request");
  }

  /** Typed text, an image, or the answer to a confirmation. */
  sendContent(content: Content): void {
    this.send({ content });
  }

  /** 16-bit mono PCM at 24 kHz, or an image, in base64. */
  sendRealtime(blob: LiveBlob): void {
    this.send({ blob });
  }

  sendActivityStart(): void {
    this.send({ activityStart: {} });
  }

  sendActivityEnd(): void {
    this.send({ activityEnd: {} });
  }

  /** The conversation ends once what has been sent is answered. */
  close(): void {
    if (!this.#isClosed) this.send({ close: true });
  }

  /** The next request. A closed queue gives `{ close: true }` for ever, and an abort takes nothing out. */
  async get(signal?: AbortSignal): Promise<LiveRequest> {
    while (!this.#waiting.length && !this.#isClosed) await once(this.#arrivals, "request", { signal });
    signal?.throwIfAborted();
    return this.#waiting.shift() ?? { close: true };
  }
}
