import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { createParser } from "eventsource-parser";
import { APIConnectionError, APIError } from "openai/core/error";
import type { JsonObject } from "../../../core/values/json.ts";
import { isObject, parseAnswer } from "../../../core/values/json.ts";
import { USER_AGENT } from "../../host/egress.ts";
import type { Endpoint } from "./endpoint.ts";
import { reportedError } from "./failures.ts";
import { MAX_REPLY_BYTES, replyTooLarge } from "./reply-size.ts";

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
    request.on("error", (cause) => reject(new APIConnectionError({ cause }))).end(body);
  });
}

async function textIn(response: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  response.on("data", (chunk: Buffer) => {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > MAX_REPLY_BYTES) response.destroy(replyTooLarge());
  });
  await once(response, "end");
  return Buffer.concat(chunks).toString();
}

/** Gemini wraps an error's body in a list, and other hosts put its fields at the top. */
function refusalOf({ statusCode, headers }: IncomingMessage, text: string): APIError {
  const [body] = [parseAnswer(text)].flat();
  const error = (isObject(body) && body.error) || body;
  return new APIError(statusCode, error ?? undefined, text, new Headers(headers as Record<string, string>));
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
  for await (const text of response.setEncoding("utf8")) {
    parser.feed(text);
    for (const data of events.splice(0)) {
      // The rest is read all the same, so that the connection can be used again.
      isDone ||= data.startsWith("[DONE]");
      const event = isDone ? undefined : JSON.parse(data);
      if (event?.error) throw reportedError(event.error);
      if (event) yield event;
    }
  }
}

/** Gives the answer's JSON, or that of each of its events if the body asks for a stream. */
export async function post(
  destination: Destination,
  path: string,
  body: JsonObject,
  signal?: AbortSignal,
): Promise<unknown> {
  const response = await open(destination, path, JSON.stringify(body), signal);
  if ((response.statusCode ?? 0) >= 300) throw refusalOf(response, await textIn(response));
  return body.stream ? eventsIn(response) : JSON.parse(await textIn(response));
}
