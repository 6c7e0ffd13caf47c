import type { RequestOptions } from "node:http";
import { urlToHttpOptions } from "node:url";
import OpenAI, { type APIError } from "openai";
import { isObject } from "../../../core/values/json.ts";
import type { Endpoint } from "./endpoint.ts";
import { type Sending, transport } from "./transport.ts";

type Options = Parameters<OpenAI["buildRequest"]>[0];
type Built = Awaited<ReturnType<OpenAI["buildRequest"]>>;
type Destination = { url: string; options: RequestOptions };

/** The SDK, for posting JSON to one endpoint. It fills every setting that is left open from `process.env`, so none is. */
export class Client extends OpenAI {
  /** By path. Requests to one path differ only in their body and signal. */
  readonly #destinations = new Map<string, Destination>();

  constructor({ baseURL, apiKey, headers }: Pick<Endpoint, "baseURL" | "apiKey" | "headers">) {
    super({
      baseURL,
      apiKey: apiKey ?? "none",
      adminAPIKey: null,
      organization: null,
      project: null,
      webhookSecret: null,
      logLevel: "off",
      // The reducer retries.
      maxRetries: 0,
    });
    // Assigned afterwards, because the constructor mixes in OPENAI_CUSTOM_HEADERS.
    this._options.defaultHeaders = { ...(apiKey === undefined && { authorization: null }), ...headers };
  }

  override async buildRequest({ path, body, signal }: Options): Promise<Built> {
    const { url, options } = this.#destinations.get(path) ?? (await this.#locate(path));
    const req: Sending = { options, body: JSON.stringify(body), signal };
    return { url, timeout: 0, req: req as unknown as Built["req"] };
  }

  /** The request's signal is its only deadline. A stream that is left early closes its own connection. */
  override fetchWithTimeout(_: string, req: unknown): Promise<Response> {
    return transport(req as Sending) as Promise<never>;
  }

  /** The SDK looks only at `body.error`. Gemini wraps its body in a list, and others have no such field. */
  protected override makeStatusError(
    status: number,
    body: object,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    const inner: unknown = Array.isArray(body) ? body[0] : body;
    return super.makeStatusError(status, isObject(inner) && inner.error ? inner : { error: inner }, text, headers);
  }

  async #locate(path: string): Promise<Destination> {
    const { url, req } = await super.buildRequest({ method: "post", path, body: {} });
    const { protocol, hostname, port, path: target } = urlToHttpOptions(new URL(url));
    const options = {
      method: "POST",
      protocol,
      hostname,
      port,
      path: target,
      headers: Object.fromEntries(req.headers),
    };
    this.#destinations.set(path, { url, options });
    return { url, options };
  }
}
