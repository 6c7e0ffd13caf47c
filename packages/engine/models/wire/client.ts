import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import OpenAI from "openai";
import { isObject, parseAnswer } from "../../../core/values/json.ts";
import { LIMITS } from "../../../core/values/limits.ts";
import { USER_AGENT } from "../../host/egress.ts";
import type { Endpoint } from "./endpoint.ts";
import { MAX_REPLY_BYTES, replyCounter, replyTooLarge } from "./reply-size.ts";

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

async function wholeBody(response: IncomingMessage): Promise<Buffer<ArrayBuffer>> {
  const [chunks, count] = [[] as Buffer[], replyCounter()];
  for await (const chunk of response as AsyncIterable<Buffer>) {
    count(chunk.length);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

/** The SDK looks only at a body's `error`. Gemini wraps its body in a list, and others have no such field. */
function asErrorBody(text: string): string {
  const [body] = [parseAnswer(text)].flat();
  return body === undefined ? text : JSON.stringify(isObject(body) && body.error ? body : { error: body });
}

async function responseOf(incoming: IncomingMessage): Promise<Response> {
  const { statusCode: status = 500 } = incoming;
  const init = { status, headers: incoming.headers as Record<string, string> };
  if (status >= 300) return new Response(status === 304 ? null : asErrorBody(String(await wholeBody(incoming))), init);
  const isJson = init.headers["content-type"]?.includes("application/json");
  return new Response(isJson ? await wholeBody(incoming) : ReadableStream.from(boundedEvents(incoming)), {
    ...init,
    status: 200,
  });
}

/**
 * The SDK's `fetch`, on `node:http`: Node's own costs about 0.25 ms a call more, and loading `undici` adds 100 ms to a
 * cold start. It follows no redirect, and sends no header that the SDK took from the environment, so a key goes only
 * where the config says.
 */
const fetchWith =
  (headers: Record<string, string>): typeof fetch =>
  (url, { method, body, signal } = {}) =>
    new Promise((resolve, reject) => {
      const { request: send } = String(url).startsWith("https:") ? https : http;
      const request = send(String(url), { method, headers }, (incoming) => responseOf(incoming).then(resolve, reject));
      signal?.addEventListener("abort", () => request.destroy(new Error("The request was aborted.")));
      request.on("error", reject).end(body);
    });

/** The SDK fills every setting that is left open from `process.env`, so none is. */
export const clientFor = ({ baseURL, apiKey, headers }: Pick<Endpoint, "baseURL" | "apiKey" | "headers">): OpenAI =>
  new OpenAI({
    baseURL,
    apiKey: "none",
    adminAPIKey: null,
    organization: null,
    project: null,
    webhookSecret: null,
    logLevel: "off",
    // The reducer retries, and the task's signal is the deadline.
    maxRetries: 0,
    timeout: 2 * LIMITS.taskTimeoutMs,
    fetch: fetchWith({
      accept: "application/json",
      "content-type": "application/json",
      "user-agent": USER_AGENT,
      ...(apiKey !== undefined && { authorization: `Bearer ${apiKey}` }),
      ...Object.fromEntries(new Headers(headers)),
    }),
  });
