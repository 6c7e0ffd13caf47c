import { LRUCache } from "lru-cache";
import { StepwellError } from "../../core/values/errors.ts";
import { own } from "../../core/values/json.ts";
import type { TenantTerms } from "../billing/terms.ts";
import { changeTerms } from "../billing/terms.ts";
import { providerIn } from "../host/config.ts";
import type { Engine } from "../host/engine.ts";
import type { Host } from "../host/host.ts";
import { seal, unseal } from "../host/sealing.ts";

const ownerOf = (tenant: string, provider: string): string => `provider-key/${tenant}/${provider}`;

/**
 * A tenant's key spares it the host's limits and the charge on model cost. So it counts only where the key is all that
 * the provider goes by: any text would do for one that takes none, or that has the host's own credential in a header.
 */
function whyNoKey(host: Host, provider: string): string | undefined {
  const config = own(host.module.providers, provider) ? undefined : providerIn(host.config, provider);
  if (!config) return `There is no provider "${provider}" that takes an API key.`;
  const takesKey = config.apiKey ?? (config.driver !== "bedrock" && !config.baseURL);
  const hasSecrets = Object.values(config.headers ?? {}).some((value) => typeof value !== "string");
  if (takesKey && !hasSecrets) return undefined;
  return `The provider "${provider}" is not reached by an API key alone, so a tenant cannot use its own.`;
}

export async function putProviderKey(engine: Engine, tenant: string, provider: string, apiKey: string): Promise<void> {
  const problem = whyNoKey(engine.host, provider);
  if (problem) throw new StepwellError("invalid", "PROVIDER_KEY_UNSUPPORTED", `${problem} Name another provider.`);
  const sealed = { ...seal(engine.masterKey, ownerOf(tenant, provider), apiKey), at: engine.clock.now() };
  await changeTerms(engine, tenant, ({ keys }) => ({ keys: { ...keys, [provider]: sealed } }));
}

export async function deleteProviderKey(engine: Engine, tenant: string, provider: string): Promise<void> {
  await changeTerms(engine, tenant, ({ keys = {} }) => ({
    keys: Object.fromEntries(Object.entries(keys).filter(([name]) => name !== provider)),
  }));
}

/** The providers for which the tenant's own key is used. */
export const ownKeysOf = (host: Host, { keys = {} }: TenantTerms): string[] =>
  Object.keys(keys).filter((provider) => !whyNoKey(host, provider));

/** A provider's clients are kept by host. */
const hosts = new WeakMap<Host, LRUCache<string, Host>>();

/** The host as one tenant's model calls see it: with that tenant's keys in the place of its own. */
export function hostFor({ host, masterKey }: Engine, tenant: string, terms: TenantTerms): Host {
  const keys = Object.entries(terms.keys ?? {}).filter(([provider]) => !whyNoKey(host, provider));
  if (!keys.length) return host;
  const known = hosts.get(host) ?? new LRUCache<string, Host>({ max: 200 });
  const id = JSON.stringify([tenant, keys.map(([, { iv }]) => iv)]);
  const cached = known.get(id);
  if (cached) return cached;
  const [providers, env] = [{ ...host.config.providers }, { ...host.env }];
  for (const [at, [provider, sealed]] of keys.entries()) {
    const variable = `STEPWELL_TENANT_KEY_${at}`;
    providers[provider] = { ...providers[provider], apiKey: { env: variable } };
    env[variable] = unseal(masterKey, ownerOf(tenant, provider), sealed);
  }
  const made = { ...host, env, config: { ...host.config, providers } };
  hosts.set(host, known.set(id, made));
  return made;
}
