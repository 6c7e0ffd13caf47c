import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import decompressResponse from "decompress-response";
import { createParser } from "eventsource-parser";
import type { JsonObject } from "../../../core/values/json.ts";
import { isObject, parseAnswer } from "../../../core/values/json.ts";
import { USER_AGENT } from "../../net/egress.ts";
import type { Endpoint } from "../wire/endpoint.ts";
import { HostError, Unreachable, Unreadable } from "../wire/failures.ts";
import { parseReply, textIn } from "../wire/reading.ts";
import { MAX_REPLY_BYTES, replyTooLarge } from "../wire/reply-size.ts";

/*
 * Posts JSON to a model's host, on node:http. The `openai` SDK's own client was measured beside this, even with a
 * `fetch` on node:http: it added about 0.7 ms to a step of 1.4 ms, and took a third off the throughput.
 */

export type Destination = Pick<Endpoint, "baseURL" | "apiKey" | "headers">;

/** It follows no redirect, so a key goes only where the config says. */
function open(
  { baseURL, apiKey, headers: own }: Destination,
  path: string,
  body: string,
  signal?: AbortSignal,
): Promise<IncomingMessage> {
  const url = new URL(baseURL);
  url.pathname = url.pathname.replace(/\/$/, "") + path;
  const usual = { accept: "application/json", "content-type": "application/json", "user-agent": USER_AGENT };
  const headers = { ...usual, ...(apiKey !== undefined && { authorization: `Bearer ${apiKey}` }), ...own };
  return new Promise((resolve, reject) => {
    const request = (url.protocol === "https:" ? https : http).request(url, { method: "POST", headers }, resolve);
    signal?.addEventListener("abort", () => request.destroy(new Error("The request was aborted.")));
    request.on("error", (cause) => reject(new Unreachable(cause))).end(body);
  });
}

async function* eventsIn(response: IncomingMessage): AsyncGenerator<unknown> {
  const events: string[] = [];
  const parser = createParser({
    maxBufferSize: MAX_REPLY_BYTES,
    onEvent: ({ data }) => events.push(data),
    onError({ type }) {
      if (type === "max-buffer-size-exceeded") throw replyTooLarge();
    },
  });
  let isDone = false;
  let start: string | undefined = "";
  for await (const text of response.setEncoding("utf8")) {
    if (start !== undefined && start.length < 1000) start += text;
    parser.feed(text);
    for (const data of events.splice(0)) {
      // The rest is read all the same, so that the connection can be used again.
      isDone ||= data.startsWith("[DONE]");
      start = undefined;
      const event = isDone ? undefined : parseReply(data);
      if (isObject(event) && event.error) throw new HostError(event);
      if (event) yield event;
    }
  }
  if (start !== undefined)
    throw new Unreadable("it sent no event; if it cannot stream, set capabilities.streaming to false", start);
}

/** Gives the answer's JSON, or that of each of its events if the body asks for a stream. */
export async function post(
  destination: Destination,
  path: string,
  body: JsonObject,
  signal?: AbortSignal,
): Promise<unknown> {
  const response = decompressResponse(await open(destination, path, JSON.stringify(body), signal));
  const { statusCode = 0, headers } = response;
  if (statusCode < 300 && body.stream) return eventsIn(response);
  const text = await textIn(response);
  if (statusCode < 300) return parseReply(text);
  throw new HostError(parseAnswer(text) ?? text, statusCode, (name) => headers[name]?.toString());
}
