import { StepwellError } from "../../../core/values/errors.ts";
import type { JsonObject } from "../../../core/values/json.ts";
import { own } from "../../../core/values/json.ts";
import type { ModelProfile } from "../../host/config.ts";
import { type Env, type ProviderConfig, readSetting } from "../../host/config.ts";
import type { ModelReply, ModelRequest } from "../../host/model.ts";
import { readHeaders, readUrl } from "../../host/remote-settings.ts";
import { secretsInUrl } from "../../net/redact.ts";
import { QUIRKS, type Quirks } from "./quirks.ts";

/** A provider's settings, with every variable read. */
export interface Endpoint {
  provider: string;
  quirks: Quirks;
  /** Empty where the driver's SDK finds the address itself. */
  baseURL: string;
  /** The address is the provider's own, and not that of a host which speaks its API. */
  isOwn: boolean;
  region?: string;
  apiKey?: string;
  headers: Record<string, string>;
  includeUsage: boolean;
  /** What must never show in an error. */
  secrets: string[];
}

/** A provider's regions, such as eu.api.openai.com, lie under its own host. */
function isOwnAddress(url: URL, { baseURL }: Quirks): boolean {
  return baseURL !== undefined && url.protocol === "https:" && `.${url.host}`.endsWith(`.${new URL(baseURL).host}`);
}

export function readEndpoint(provider: string, config: ProviderConfig, env: Env): Endpoint {
  const quirks = QUIRKS[config.driver];
  const owner = `the provider "${provider}"`;
  const isSet = (name: string): boolean => Boolean(own(env, name)?.trim());
  const redirected = config.driver === "openai" && isSet("OPENAI_BASE_URL") ? { env: "OPENAI_BASE_URL" } : undefined;
  const baseURL = config.baseURL ?? redirected ?? quirks.baseURL;
  const isBedrock = config.driver === "bedrock";
  if (baseURL === undefined && !isBedrock)
    throw new StepwellError("invalid", "CONFIG_INVALID", `Add providers.${provider}.baseURL to the config.`);
  if (config.region && !isBedrock)
    throw new StepwellError(
      "invalid",
      "CONFIG_INVALID",
      `Remove providers.${provider}.region, which only bedrock takes.`,
    );
  const url = baseURL === undefined ? undefined : readUrl(baseURL, env, owner);
  const isOwn = !url || isOwnAddress(url, quirks);
  const isRedirect = redirected && URL.parse(own(env, redirected.env) ?? "")?.origin === url?.origin;
  // The usual key is the provider's own. Any other address gets only a key that the config names for it.
  const usual = isRedirect || isOwn ? quirks.keyVariables : [];
  const keyVariable = config.apiKey?.env ?? usual.find(isSet) ?? usual[0];
  const apiKey = keyVariable && readSetting({ env: keyVariable }, env, `the API key of ${owner}`);
  const { headers, secrets } = readHeaders(config.headers, env, owner);
  return {
    provider,
    quirks,
    baseURL: url?.href ?? "",
    isOwn,
    region: config.region,
    apiKey,
    headers,
    includeUsage: config.includeUsage ?? true,
    secrets: [apiKey ?? "", ...secrets, ...(url ? secretsInUrl(url) : [])].filter(Boolean),
  };
}

export interface Target {
  endpoint: Endpoint;
  model: string;
  parameters: JsonObject;
  /** Options that were given, and that the driver's hosts are known to refuse. */
  omitted?: string[];
  capabilities: ModelProfile["capabilities"];
}

/** Makes one call in one API. It throws what `classify` reads. */
export type Speak = (target: Target, request: ModelRequest) => Promise<ModelReply>;
