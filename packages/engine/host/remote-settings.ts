import { StepwellError } from "../../core/values/errors.ts";
import { secretsInHeader, secretsInUrl } from "../net/redact.ts";
import { type Env, readSetting, type Setting } from "./config.ts";
import type { UserModule } from "./host.ts";
import type { CredentialHook } from "./tool.ts";

/** The error never shows the value, which may hold a secret. */
export function readUrl(setting: Setting, env: Env, owner: string): URL {
  const text = readSetting(setting, env, `the URL of ${owner}`);
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url;
  const place = typeof setting === "string" ? "in the config" : `in ${setting.env}`;
  const message = `The URL of ${owner} must start with http:// or https:// and hold no password. Correct it ${place}.`;
  throw new StepwellError("invalid", "CONFIG_INVALID", message);
}

/** A value that came from a variable counts as secret, with or without its scheme ("Bearer ..."). */
export function readHeaders(
  settings: Record<string, Setting> | undefined,
  env: Env,
  owner: string,
): { headers: Record<string, string>; secrets: string[] } {
  const headers: Record<string, string> = {};
  const secrets: string[] = [];
  for (const [name, setting] of Object.entries(settings ?? {})) {
    const value = readSetting(setting, env, `the header ${name} of ${owner}`);
    headers[name] = value;
    if (typeof setting !== "string") secrets.push(...secretsInHeader(value));
  }
  return { headers, secrets };
}

/** Some services put the key in the query, or in the path of an address that is itself kept in a variable. */
export const secretsInAddress = (setting: Setting, url: URL): string[] => [
  url.search.slice(1),
  ...secretsInUrl(url),
  ...(typeof setting === "string" ? [] : url.pathname.split("/").filter(({ length }) => length >= 20)),
];

export function credentialHook({ credentials }: UserModule, connection: string): CredentialHook {
  if (credentials) return credentials;
  const message = `The connection "${connection}" has the auth type oauth. Export a credentials function from the module.`;
  throw new StepwellError("invalid", "CONFIG_INVALID", message);
}
