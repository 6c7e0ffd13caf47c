import type { QueueView } from "../../engine/admission/queue-list.ts";
import type { ProviderKeyView } from "../../engine/http/routes/flow.ts";
import { type Api, route } from "./api.ts";

/** The queues in which a tenant's runs wait. */
export class Queues {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** With `all`, the admin key gets every tenant's. */
  async list({ all }: { all?: boolean } = {}): Promise<QueueView[]> {
    const queues: QueueView[] = [];
    for await (const one of this.#api.list<QueueView>("/v1/queues", "queues", { all: all ? "true" : undefined }))
      queues.push(one);
    return queues;
  }
}

/** A tenant's own keys for model providers. None can be read back. */
export class ProviderKeys {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  async list(): Promise<ProviderKeyView[]> {
    return (await this.#api.request<{ providerKeys: ProviderKeyView[] }>("GET", "/v1/provider-keys")).providerKeys;
  }

  async put(provider: string, apiKey: string): Promise<void> {
    await this.#api.request("PUT", route`/v1/provider-keys/${provider}`, { body: { apiKey } });
  }

  async delete(provider: string): Promise<void> {
    await this.#api.request("DELETE", route`/v1/provider-keys/${provider}`);
  }
}
