import { suggest } from "../../core/schema/parse.ts";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import { own } from "../../core/values/json.ts";
import type { HttpConnectionConfig, Setting } from "../host/config.ts";
import { readSetting } from "../host/config.ts";
import type { Host } from "../host/host.ts";
import { credentialHook, readHeaders, readUrl, secretsInAddress } from "../host/remote-settings.ts";
import { redact } from "../net/redact.ts";

/** Where a connection leads, and what goes with each request. */
export type HttpConnection = {
  base: URL;
  /** What must not be stored if the server repeats it. A token is added when it is first used. */
  secrets: Set<string>;
  headers(tenant: string, signal: AbortSignal): Promise<Record<string, string>>;
  /** The server has refused the token. Says whether another could be had. */
  forgetToken(): boolean;
};

type Token = { value: string; until: number };

/** A token is not used in the last of its life, and one that names no life gets this much. */
const MARGIN_MS = 60_000;

const opened = new WeakMap<HttpConnectionConfig, HttpConnection>();

function open({ env, module }: Host, ref: string, config: HttpConnectionConfig): HttpConnection {
  const owner = `the connection "${ref}"`;
  const base = readUrl(config.url, env, owner);
  const { headers: given, secrets: inHeaders } = readHeaders(config.headers, env, owner);
  const fixed = Object.fromEntries(Object.entries(given).map(([name, value]) => [name.toLowerCase(), value]));
  const secrets = new Set([...inHeaders, ...secretsInAddress(config.url, base)]);
  const read = (setting: Setting, what: string): string => readSetting(setting, env, `the ${what} of ${owner}`);
  const { auth } = config;
  let token: Token | undefined;

  const bearer = auth?.type === "bearer" ? read(auth.token, "token") : undefined;
  const client =
    auth?.type === "client_credentials"
      ? { ...auth, clientId: read(auth.clientId, "client id"), clientSecret: read(auth.clientSecret, "client secret") }
      : undefined;
  // The pair goes out in base64.
  if (client) secrets.add(client.clientSecret).add(`${client.clientId}:${client.clientSecret}`);
  const hook = auth?.type === "oauth" ? credentialHook(module, ref) : undefined;

  async function tokenFor(tenant: string, signal: AbortSignal): Promise<string | undefined> {
    if (!client) return hook ? hook({ connection: ref, tenant }) : bearer;
    if (token && token.until > Date.now()) return token.value;
    const { access_token: value, expires_in: seconds = 0 } = await (await import("./client-token.ts")).clientToken(
      base,
      client,
      signal,
    );
    token = { value, until: Date.now() + Math.max(seconds * 1000 - MARGIN_MS, seconds ? 0 : MARGIN_MS) };
    return value;
  }

  return {
    base,
    secrets,
    async headers(tenant, signal) {
      const value = await tokenFor(tenant, signal).catch((error: unknown) => {
        const message = `No token could be had for ${owner}: ${redact(messageOf(error), secrets)}. Check its auth.`;
        throw new StepwellError("unavailable", "CONNECTION_UNAVAILABLE", message);
      });
      return value === undefined ? fixed : { ...fixed, authorization: `Bearer ${value}` };
    },
    forgetToken() {
      token = undefined;
      return client !== undefined;
    },
  };
}

export function httpConnection(host: Host, ref: string): HttpConnection {
  const { connections = {} } = host.config;
  const config = own(connections, ref);
  if (config?.driver !== "http") {
    const names = Object.keys(connections).filter((name) => connections[name]?.driver === "http");
    const message = `The config has no connection "${ref}" with the driver http. ${suggest(ref, names)}`;
    throw new StepwellError("invalid", "CONNECTION_NOT_FOUND", message);
  }
  const connection = opened.get(config) ?? open(host, ref, config);
  opened.set(config, connection);
  return connection;
}

/** A step's path, below the connection's. The connection's own query stays, and cannot be replaced. */
export function urlBelow(base: URL, path: string): string {
  const folder = base.pathname.replace(/\/$/, "");
  // A connection may be one whole address, which a slash at its end would change.
  const url = new URL(base.origin + (/^\/(\?|$)/.test(path) ? base.pathname + path.slice(1) : folder + path));
  if (url.origin !== base.origin || !`${url.pathname}/`.startsWith(`${folder}/`))
    throw new StepwellError(
      "invalid",
      "WEBHOOK_URL_INVALID",
      "The path leads out of the connection's url. Correct it.",
    );
  for (const [name, value] of base.searchParams) url.searchParams.set(name, value);
  return url.href;
}
