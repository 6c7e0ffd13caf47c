import { StepwellError } from "../../../core/values/errors.ts";
import { own } from "../../../core/values/json.ts";
import { type Env, type ProviderConfig, readSetting } from "../../host/config.ts";
import { secretsInUrl } from "../../host/redact.ts";
import { readHeaders, readUrl } from "../../host/remote-settings.ts";
import { QUIRKS, type Quirks } from "./quirks.ts";

/** A provider's settings, with every variable read. */
export interface Endpoint {
  provider: string;
  quirks: Quirks;
  baseURL: string;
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
  if (baseURL === undefined)
    throw new StepwellError("invalid", "CONFIG_INVALID", `Add providers.${provider}.baseURL to the config.`);
  const url = readUrl(baseURL, env, owner);
  const isRedirect = redirected && URL.parse(own(env, redirected.env) ?? "")?.origin === url.origin;
  // The usual key is the provider's own. Any other address gets only a key that the config names for it.
  const usual = isRedirect || isOwnAddress(url, quirks) ? quirks.keyVariables : [];
  const keyVariable = config.apiKey?.env ?? usual.find(isSet) ?? usual[0];
  const apiKey = keyVariable && readSetting({ env: keyVariable }, env, `the API key of ${owner}`);
  const { headers, secrets } = readHeaders(config.headers, env, owner);
  return {
    provider,
    quirks,
    baseURL: url.href,
    apiKey,
    headers,
    includeUsage: config.includeUsage ?? true,
    secrets: [apiKey ?? "", ...secrets, ...secretsInUrl(url)].filter(Boolean),
  };
}
