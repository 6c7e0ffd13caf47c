import http, { type IncomingMessage, type RequestOptions } from "node:http";
import https from "node:https";
import { MAX_REPLY_BYTES, replyTooLarge } from "./reply-size.ts";

export type Sending = { options: RequestOptions; body: string; signal?: AbortSignal | null };

/** As much of a `Response` as the `openai` SDK reads. */
export interface Answer extends Pick<Response, "ok" | "status" | "text" | "json"> {
  headers: Map<string, unknown>;
  body: AsyncIterable<Uint8Array>;
}

const textOf = (response: IncomingMessage): Promise<string> =>
  new Promise((resolve, reject) => {
    let received = "";
    response.setEncoding("utf8").on("error", reject);
    response.on("end", () => resolve(received));
    response.on("data", (chunk: string) => {
      received += chunk;
      if (received.length > MAX_REPLY_BYTES) response.destroy(replyTooLarge());
    });
  });

const EVENT_END = /\n\r?\n/;

/** A stream's reader counts what it keeps, but it sees an event only once the SDK has all of it. */
async function* boundedEvents(response: IncomingMessage): AsyncGenerator<Uint8Array> {
  let [openBytes, last] = [0, ""];
  for await (const chunk of response as AsyncIterable<Buffer>) {
    const text = last + chunk.toString("latin1");
    openBytes = chunk.length + (EVENT_END.test(text) ? 0 : openBytes);
    if (openBytes > MAX_REPLY_BYTES) throw replyTooLarge();
    last = text.slice(-2);
    yield chunk;
  }
}

function answerOf(response: IncomingMessage): Answer {
  const status = response.statusCode ?? 0;
  return {
    ok: status < 300,
    status,
    headers: new Map(Object.entries(response.headers)),
    get body() {
      return boundedEvents(response);
    },
    text: () => textOf(response),
    json: () => textOf(response).then(JSON.parse),
  };
}

/**
 * Stands in for `fetch`, which makes web streams, headers and abort signals that cost more than all the rest of a
 * step. It follows no redirect, so a key goes only where the config says.
 */
export function transport({ options, body, signal }: Sending): Promise<Answer> {
  return new Promise((resolve, reject) => {
    const { request: send } = options.protocol === "https:" ? https : http;
    const request = send(options, (response) => resolve(answerOf(response)));
    signal?.addEventListener("abort", () => request.destroy(new Error("The request was aborted.")));
    request.on("error", reject).end(body);
  });
}
