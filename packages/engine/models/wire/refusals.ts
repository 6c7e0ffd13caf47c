import { LRUCache } from "lru-cache";
import type { JsonObject } from "../../../core/values/json.ts";
import { digest } from "../../host/ids.ts";
import type { Endpoint, Target } from "./endpoint.ts";
import { HostError } from "./failures.ts";

/*
 * What one model refuses changes too often for a table. So a request is sent again without what the host's error names,
 * if the answer can do without it, and the process remembers that for a while.
 */

const REFUSES =
  /unsupported|(not|n't) (be )?(support|allow|permitted|enabled|available)|unavailable|unknown (name|param|field|variant)|unrecognized|deprecated|cannot (both )?be|only (the default|be set|supported)/i;

/** What can be left out, and how hosts name it. */
const OPTIONAL: Record<string, RegExp> = {
  top_k: /top_?k\b/i,
  top_p: /top_?p\b/i,
  temperature: /temperature/i,
  seed: /\bseed\b/i,
  stop: /\bstop(_?sequences)?\b/i,
  frequency_penalty: /frequency_?penalty|penalty is/i,
  presence_penalty: /presence_?penalty|penalty is/i,
  logit_bias: /logit_?bias/i,
  reasoning_summary: /reasoning.summar/i,
  reasoning_effort: /effort|adaptive thinking|support thinking/i,
  verbosity: /verbosity/i,
  parallel_tool_calls: /parallel_tool/i,
  prompt_caching: /prompt caching|cachePoint|cache_control/i,
  chat_format: /response_format/,
  response_format: /(response|output).format|json_schema|(text|output_config)\.format|structured output/i,
  max_tokens: /max_completion_tokens/,
  tool_images: /image|multimodal/i,
};

const learnt = new WeakMap<Endpoint, LRUCache<string, true>>();

export class Refusals {
  /** By name, what the host has refused. */
  readonly names: Set<string>;
  readonly #keys = new Map<string, string>();
  readonly #known: LRUCache<string, true>;

  /** `wanted` has the values of all that the request would hold. A refusal of one value says nothing of another. */
  constructor({ endpoint, model }: Target, wanted: JsonObject) {
    this.#known = learnt.get(endpoint) ?? new LRUCache({ max: 500, ttl: 3_600_000 });
    learnt.set(endpoint, this.#known);
    for (const name in OPTIONAL)
      if (wanted[name] !== undefined) this.#keys.set(name, JSON.stringify([model, name, wanted[name]]));
    this.names = new Set(
      [...this.#keys].flatMap(([name, key]) => (this.#known.size && this.#known.has(digest(key)) ? name : [])),
    );
  }

  /** Gives whether the error names something more to leave out. */
  add(error: unknown): boolean {
    if (!(error instanceof HostError && [400, 403, 422, 500].includes(error.status ?? 0))) return false;
    const said = `${error.message} ${error.body.param}`;
    const name = [...this.#keys.keys()].find((one) => !this.names.has(one) && OPTIONAL[one]?.test(said));
    return name !== undefined && REFUSES.test(said) && Boolean(this.names.add(name));
  }

  /** For when the request has succeeded without them. The fault may have been one image's, so that is not kept. */
  remember(): void {
    for (const name of this.names) {
      const key = digest(this.#keys.get(name) ?? "");
      if (name !== "tool_images" && !this.#known.has(key)) this.#known.set(key, true);
    }
  }
}
