import { randomUUID } from "node:crypto";
import { EventSourceParserStream } from "eventsource-parser/stream";
import { expect } from "vitest";

type Headers = Record<string, string>;

/** The HTTP API as the holder of one key sees it. It shares no code with the product's own client. */
export class Client {
  readonly url: string;
  readonly key: string | undefined;

  constructor(url: string, key?: string) {
    this.url = url;
    this.key = key;
  }

  fetch(method: string, path: string, body?: unknown, headers: Headers = {}) {
    return fetch(new URL(path, this.url), {
      method,
      headers: {
        ...(this.key && { authorization: `Bearer ${this.key}` }),
        ...(body !== undefined && { "content-type": "application/json" }),
        ...headers,
      },
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
  }

  async call(method: string, path: string, body?: unknown, headers?: Headers) {
    const response = await this.fetch(method, path, body, headers);
    const text = await response.text();
    const isJson = text && response.headers.get("content-type")?.includes("json");
    return { status: response.status, headers: response.headers, body: (isJson ? JSON.parse(text) : text) as any };
  }

  /** The body of an answer that has to be a success. */
  async ok(method: string, path: string, body?: unknown, headers?: Headers) {
    const answer = await this.call(method, path, body, headers);
    expect(answer.status, `${method} ${path}: ${JSON.stringify(answer.body).slice(0, 500)}`).toBeLessThan(300);
    return answer.body;
  }

  get(path: string) {
    return this.ok("GET", path);
  }

  async submit(request: object, headers?: Headers): Promise<string> {
    return (await this.ok("POST", "/v1/runs", request, headers)).runId;
  }

  /** The run once it is neither queued nor running. */
  async settled(runId: string) {
    for (;;) {
      const run = await this.get(`/v1/runs/${runId}?wait=10`);
      if (run.status !== "queued" && run.status !== "running") return run;
    }
  }

  async run(request: object) {
    return this.settled(await this.submit(request));
  }

  async resume(runId: string, request: object = {}) {
    await this.ok("POST", `/v1/runs/${runId}/resume`, request);
    return this.settled(runId);
  }

  /** Answers one of a run's approvals: the first, unless another is given. */
  decide(run: any, decision: object, approval = run.approvals[0]) {
    return this.call("POST", `/v1/runs/${run.runId}/approvals/${approval.id}`, decision);
  }

  /** The whole log, across its pages. */
  async events(runId: string, after?: string): Promise<any[]> {
    const { events, next } = await this.get(`/v1/runs/${runId}/events${after ? `?after=${after}` : ""}`);
    return next && events.length ? [...events, ...(await this.events(runId, next))] : events;
  }

  /** Server-sent events until the server, or the reader, ends the stream. */
  async *stream(runId: string, lastEventId?: string) {
    const headers = { accept: "text/event-stream", ...(lastEventId && { "last-event-id": lastEventId }) };
    const response = await this.fetch("GET", `/v1/runs/${runId}/events`, undefined, headers);
    const messages = response.body!.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
    for await (const { id, data } of messages) yield { id: id!, event: JSON.parse(data) };
  }

  /** For the admin: a new tenant, granted every tool unless `tools` says otherwise, and a client that holds its key. */
  async newTenant(fields: { id?: string; creditMicroUsd?: number; tools?: string[] } = {}) {
    const { id, apiKey } = await this.ok("POST", "/v1/tenants", { id: `t-${randomUUID()}`, tools: ["*"], ...fields });
    return Object.assign(new Client(this.url, apiKey), { id: id as string });
  }
}
