import { createParser } from "eventsource-parser";
import { type ErrorKind, invalid, messageOf, StepwellError } from "../../core/values/errors.ts";
import { isObject, type JsonObject, parseAnswer } from "../../core/values/json.ts";
import type { Link } from "../../engine/live/socket/link.ts";
import { isAssertion } from "./assertions.ts";

export type Fetch = (request: Request) => Promise<Response>;

export interface ApiOptions {
  url: string | URL;
  /** A key, or a run's token. */
  apiKey: string;
  /** With the admin key, the tenant to act as. */
  tenant?: string;
  /** The network by default. An embedded engine passes its HTTP app here, so there is one path for both. */
  fetch?: Fetch;
  /** A WebSocket by default. An embedded engine passes its own way to open a live connection. */
  link?: () => Promise<Link>;
}

export interface CallOptions {
  body?: unknown;
  query?: Record<string, string | number | undefined>;
  headers?: Record<string, string | undefined>;
  signal?: AbortSignal;
}

export interface Frame {
  id?: string;
  event?: string;
  data: string;
}

const KINDS: Record<number, ErrorKind> = {
  400: "invalid",
  401: "unauthorized",
  402: "no_credit",
  403: "forbidden",
  404: "not_found",
  409: "conflict",
  413: "too_large",
  429: "rate_limited",
  502: "unavailable",
  503: "unavailable",
  504: "unavailable",
};

/** A path whose variable parts stay single segments, whatever they hold. */
export const route = (parts: TemplateStringsArray, ...values: string[]): string =>
  String.raw(parts, ...values.map(segment));

function segment(value: string): string {
  // A URL drops these segments, encoded or not, and the request would reach another route.
  if (/^\.{0,2}$/.test(value)) throw new StepwellError("invalid", "ID_INVALID", `"${value}" is not an id. Check it.`);
  return encodeURIComponent(value);
}

/** Rejects with the signal's reason if that aborts first. */
export const delay = (ms: number, signal?: AbortSignal): Promise<void> =>
  new Promise((resolve, reject) => {
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      if (signal?.aborted) reject(signal.reason);
      else resolve();
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : ms);
    signal?.addEventListener("abort", end);
  });

/** An engine in this process has no socket, so its key guards nothing. */
export const EMBEDDED = { url: "http://embedded", apiKey: "embedded" };

/** The HTTP API of one engine. Every failure is a StepwellError, unless the caller's signal caused it. */
export class Api {
  readonly #url: string;
  readonly #headers: Record<string, string | undefined>;
  readonly #fetch: Fetch;
  /** An embedded engine's way to open a live connection. */
  readonly link: ApiOptions["link"];

  constructor({ url: given, apiKey, tenant, fetch = (request) => globalThis.fetch(request), link }: ApiOptions) {
    const url = String(given);
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
      throw new StepwellError(
        "invalid",
        "URL_INVALID",
        `"${url}" is not a server's URL. Start it with http:// or https://.`,
      );
    }
    if (!/^[!-~]+$/.test(apiKey?.trim() ?? "")) {
      throw new StepwellError(
        "invalid",
        "KEY_MISSING",
        "The API key is missing or holds stray characters. Give a key of this server.",
      );
    }
    this.#url = url.replace(/\/+$/, "");
    this.#headers = { authorization: `Bearer ${apiKey.trim()}`, "stepwell-tenant": tenant };
    // A browser's own refuses to be called as a method.
    this.#fetch = (request) => fetch(request);
    this.link = link;
  }

  async send(method: string, path: string, { body, query, headers, signal }: CallOptions = {}): Promise<Response> {
    const url = new URL(this.#url + path);
    for (const [name, value] of Object.entries(query ?? {})) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    const sent = new Headers(body === undefined ? {} : { "content-type": "application/json" });
    for (const [name, value] of Object.entries({ ...this.#headers, ...headers })) {
      if (value === undefined) continue;
      if (!/^[ -~]*$/.test(value))
        throw invalid("REQUEST_INVALID", [{ path: [name], message: "Use only plain ASCII text here" }]);
      sent.set(name, value);
    }

    signal?.throwIfAborted();
    const request = new Request(url, { method, headers: sent, body: JSON.stringify(body), signal });
    const response = await this.#fetch(request).catch((error: unknown) => {
      throw this.#lost(error, signal);
    });
    if (!response.ok) throw await this.#refusal(response);
    return response;
  }

  async request<T>(method: string, path: string, options: CallOptions = {}): Promise<T> {
    const response = await this.send(method, path, options);
    if (response.status === 204) return undefined as T;
    if (!response.headers.get("content-type")?.includes("json")) throw await this.#refusal(response);
    return response.json().catch((error: unknown) => {
      throw this.#lost(error, options.signal);
    }) as Promise<T>;
  }

  /** The items under `field` of each page of a list. */
  async *list<T>(path: string, field: string, query: CallOptions["query"] = {}): AsyncGenerator<T> {
    let after = query.after;
    do {
      const page = await this.request<Record<string, unknown>>("GET", path, { query: { ...query, after } });
      yield* page[field] as T[];
      after = page.next as string | undefined;
    } while (after !== undefined);
  }

  /** Server-sent events, until the server ends the response. */
  async *stream(path: string, options: CallOptions & { method?: string } = {}): AsyncGenerator<Frame> {
    const { method = "GET", signal } = options;
    const headers = { ...options.headers, accept: "text/event-stream" };
    const response = await this.send(method, path, { ...options, headers });
    if (!response.body || !response.headers.get("content-type")?.includes("text/event-stream")) {
      throw await this.#refusal(response);
    }
    const frames: Frame[] = [];
    const parser = createParser({ onEvent: (frame) => frames.push(frame) });
    // Not every browser can iterate over a stream.
    const reader = response.body.pipeThrough(new TextDecoderStream(), { signal }).getReader();
    try {
      for (let read = await reader.read(); !read.done; read = await reader.read()) {
        parser.feed(read.value);
        for (const frame of frames.splice(0)) {
          signal?.throwIfAborted();
          yield frame;
        }
      }
    } catch (error) {
      throw this.#lost(error, signal);
    } finally {
      await reader.cancel().catch(() => {});
    }
  }

  /** Where a WebSocket for a live conversation goes, and what it must send. */
  async socket(): Promise<[url: string, headers: Record<string, string | undefined>]> {
    const { url } = await this.request<{ url?: string }>("GET", "/v1/live");
    return [url ?? `${this.#url.replace(/^http/i, "ws")}/v1/live`, this.#headers];
  }

  #lost(error: unknown, signal?: AbortSignal): unknown {
    if (signal?.aborted) return signal.reason;
    if (error instanceof StepwellError || isAssertion(error)) return error;

    const cause = messageOf((error as Error).cause ?? error) || messageOf(error);
    return new StepwellError(
      "unavailable",
      "SERVER_UNREACHABLE",
      `The connection to ${this.#url} failed (${cause}). Check the URL, and that the server is running.`,
    );
  }

  async #refusal(response: Response): Promise<StepwellError> {
    const kind = KINDS[response.status] ?? "internal";
    const body = parseAnswer(await response.text().catch(() => ""));
    const error = isObject(body) && isObject(body.error) ? body.error : {};
    if (typeof error.code === "string" && typeof error.message === "string") {
      return new StepwellError(kind, error.code, error.message, error.details as JsonObject | undefined);
    }
    return new StepwellError(
      kind,
      "UNEXPECTED_RESPONSE",
      `${this.#url} answered ${response.status}, and not as Stepwell does. Check the URL, and any proxy before the server.`,
    );
  }
}
