import type { ModelReference } from "../../core/schema/fields.ts";
import { suggest } from "../../core/schema/parse.ts";
import { StepwellError } from "../../core/values/errors.ts";
import { type JsonObject, own } from "../../core/values/json.ts";
import type { ModelProfile, ProviderConfig } from "../host/config.ts";
import { providerIn } from "../host/config.ts";
import type { Host } from "../host/host.ts";
import type { Model, ModelOutcome, ModelRequest } from "../host/model.ts";
import { echo } from "./echo.ts";
import { parametersFor } from "./options.ts";
import { attempt } from "./wire/attempt.ts";
import { type Endpoint, readEndpoint } from "./wire/endpoint.ts";
import { type Driver, QUIRKS } from "./wire/quirks.ts";

export { PROVIDER_VARIABLES } from "./wire/quirks.ts";

const BUILT_IN = (Object.keys(QUIRKS) as Driver[]).filter((driver) => driver !== "openai-compatible");

const endpoints = new WeakMap<Host, Map<string, Endpoint>>();
/** Loaded at the first call: a function that only validates manifests never pays for it. */
let remote: Promise<typeof import("./remote.ts")> | undefined;

export function resolveModel(host: Host, reference: ModelReference): Model {
  const profile = profileOf(host, reference);
  const { provider, model, capabilities = {} } = profile;
  const invoke = providerOf(host, profile, typeof reference === "string" ? undefined : reference.options);
  const price = own(host.config.pricing?.models, `${provider}/${model}`);
  const resolved: Model = {
    provider,
    model,
    capabilities,
    ...(price && { price }),
    call: (request) => attempt(resolved, invoke, request),
  };
  return resolved;
}

export function profileOf({ config }: Host, reference: ModelReference): ModelProfile {
  if (typeof reference === "string") {
    const [, provider, model] = /^([^/]+)\/(.+)$/.exec(reference) ?? [];
    if (provider && model) return { provider, model };
    throw new StepwellError("invalid", "MODEL_NOT_FOUND", `Write the model "${reference}" as "provider/model".`);
  }
  if ("provider" in reference) return { provider: reference.provider, model: reference.model };
  const profile = own(config.models, reference.ref);
  if (profile) return profile;
  const hint = suggest(reference.ref, Object.keys(config.models ?? {}));
  throw new StepwellError(
    "invalid",
    "MODEL_NOT_FOUND",
    `The config's models have no profile "${reference.ref}". ${hint}`,
  );
}

function providerOf(
  host: Host,
  { provider, model, options, capabilities }: ModelProfile,
  manifest: JsonObject | undefined,
): (request: ModelRequest) => Promise<ModelOutcome> {
  const config = providerIn(host.config, provider);
  const inCode = own(host.module.providers, provider) ?? (provider === "echo" && !config ? echo : undefined);
  if (inCode) return (request) => inCode({ ...request, model, options: { ...options, ...manifest } });

  if (!config) {
    const known = [...Object.keys({ ...host.module.providers, ...host.config.providers }), ...BUILT_IN, "echo"];
    const hint = `${suggest(provider, [...new Set(known)])} Others go under providers in the config.`;
    throw new StepwellError("invalid", "PROVIDER_NOT_FOUND", `There is no model provider "${provider}". ${hint}`);
  }
  const endpoint = endpointOf(host, provider, config);
  const reasons = capabilities?.reasoning !== false;
  const given = parametersFor(provider, config.driver, { profile: options, manifest }, reasons);
  return async (request) => {
    remote ??= import("./remote.ts");
    return (await remote).callRemote({ endpoint, model, ...given, capabilities }, request);
  };
}

function endpointOf(host: Host, provider: string, config: ProviderConfig): Endpoint {
  const known = endpoints.get(host) ?? new Map<string, Endpoint>();
  const endpoint = known.get(provider) ?? readEndpoint(provider, config, host.env);
  endpoints.set(host, known.set(provider, endpoint));
  return endpoint;
}
