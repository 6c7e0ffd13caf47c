import { LRUCache } from "lru-cache";
import type Stripe from "stripe";
import { messageOf } from "../../core/values/errors.ts";
import type { Meter } from "../../core/values/usage.ts";
import type { Config, Env } from "../host/config.ts";
import { packageMissing, readSetting } from "../host/config.ts";
import { redact } from "../net/redact.ts";

/** What came of one try. After "unknown", Stripe may have counted the event. */
export type Sending = { outcome: "taken" } | { outcome: "not yet" | "unknown" | "never"; problem: string };

type Settings = NonNullable<NonNullable<Config["billing"]>["stripe"]>;

export const REQUEST_MS = 10_000;

/** Stripe's codes for a meter that its owner can still create or bring back. */
const NO_METER = /no_meter|archived_meter|no active meter/i;

/** The config's Billing meter. */
export class StripeMeter {
  readonly #stripe: Stripe;
  readonly #eventName: string;
  readonly #modelEventName: string | undefined;
  readonly #secrets: string[];
  readonly #checked = new LRUCache<string, true>({ max: 1000, ttl: 600_000 });

  /** Few projects use the package, so it is not installed with Stepwell. */
  static async open(settings: Settings, env: Env): Promise<StripeMeter> {
    const { default: Client } = await import("stripe").catch(() => Promise.reject(packageMissing("stripe")));
    return new StripeMeter(Client, settings, env);
  }

  constructor(Client: typeof Stripe, { apiKey, eventName, modelEventName, baseURL }: Settings, env: Env) {
    const url = baseURL ? new URL(readSetting(baseURL, env, "the address of Stripe's API")) : undefined;
    const key = readSetting(apiKey, env, "a Stripe secret key");
    this.#eventName = eventName;
    this.#modelEventName = modelEventName;
    this.#secrets = [key];
    this.#stripe = new Client(key, {
      ...(url && {
        host: url.hostname,
        port: url.port || undefined,
        protocol: url.protocol === "http:" ? "http" : "https",
      }),
      maxNetworkRetries: 0,
      timeout: REQUEST_MS,
      telemetry: false,
    });
  }

  /** Stripe answers 200 to an event for a customer or a meter that it lacks, and drops it later. A key that may not look is trusted. */
  async problemWith(customer: string): Promise<string | undefined> {
    if (this.#checked.has(customer)) return undefined;
    const [found, meters] = await Promise.all([
      this.#stripe.customers.retrieve(customer).catch(({ code }) => ({ deleted: code === "resource_missing" })),
      this.#stripe.billing.meters.list({ status: "active", limit: 100 }).catch(() => undefined),
    ]);
    if (found.deleted) return `Stripe has no customer ${customer}. Correct the tenant's stripeCustomerId.`;
    const isMissing = (name?: string): unknown => name && !meters?.data.some(({ event_name }) => event_name === name);
    const missing = meters?.has_more === false && [this.#eventName, this.#modelEventName].find(isMissing);
    if (missing) return `Stripe has no active meter for the event ${missing}. Create it.`;
    this.#checked.set(customer, true);
    return undefined;
  }

  /** Sends a row's steps, and then its charge on model cost. */
  async send(identifier: string, customer: string, used: Meter, at: number): Promise<Sending> {
    const { steps, modelChargeMicroUsd: charge } = used;
    const first = await this.#sendEvent(this.#eventName, identifier, customer, steps, at);
    if (first.outcome !== "taken" || !charge || !this.#modelEventName) return first;
    const second = await this.#sendEvent(this.#modelEventName, `${identifier}_model`, customer, charge, at);
    // Stripe has counted a part of the row.
    return second.outcome === "not yet" ? { ...second, outcome: "unknown" } : second;
  }

  /** It has no idempotency key of the row's, since Stripe would answer that with the same 500 for a day. */
  async #sendEvent(name: string, identifier: string, customer: string, value: number, at: number): Promise<Sending> {
    const payload = { stripe_customer_id: customer, value: String(value) };
    const event = { event_name: name, identifier, timestamp: Math.floor(at / 1000), payload };
    try {
      await this.#stripe.billing.meterEvents.create(event);
      return { outcome: "taken" };
    } catch (error) {
      const {
        statusCode: status,
        code,
        detail,
      } = error as Stripe.errors.StripeError & { detail?: { syscall?: string } };
      const said = `${code} ${messageOf(error)}`;
      // A refusal of the key quotes parts of it.
      const problem = status === 401 ? "Stripe refused the API key." : redact(messageOf(error), this.#secrets);
      if (/duplicate_meter_event|already exists with identifier/i.test(said)) return { outcome: "taken" };
      if (status === 400 && !NO_METER.test(said) && code !== "rate_limit") return { outcome: "never", problem };
      const isUntouched = status ? status < 500 : /^(connect|getaddrinfo)$/.test(detail?.syscall ?? "");
      return { outcome: isUntouched ? "not yet" : "unknown", problem };
    }
  }
}
