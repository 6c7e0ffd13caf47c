import {
  type AuthProvider,
  Client,
  ClientCredentialsProvider,
  type Tool as Listed,
  type OAuthClientProvider,
  ProtocolError,
  SdkHttpError,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "#mcp";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import type { Json, JsonObject } from "../../core/values/json.ts";
import { DEFAULTS } from "../../core/values/limits.ts";
import { type ConnectionConfig, readSetting } from "../host/config.ts";
import type { Host } from "../host/host.ts";
import { credentialHook, readHeaders, readUrl, secretsInAddress } from "../host/remote-settings.ts";
import type { ToolContext } from "../host/tool.ts";
import { conceal, redact } from "../net/redact.ts";
import { outputOf } from "./mcp-answers.ts";
import { guardedFetch } from "./mcp-fetch.ts";
import type { Pooled } from "./mcp-pool.ts";
import { Pool } from "./mcp-pool.ts";
import { isGatewayError, LostReply, ToolError } from "./tool-error.ts";

export interface Connection {
  list(tenant: string): Promise<Listed[]>;
  call(tool: Listed, input: JsonObject, context: ToolContext): Promise<Json>;
}

const CONNECT_TIMEOUT_MS = 10_000;
const GOODBYE_TIMEOUT_MS = 1000;
/** The SDK's diagnostics can quote credentials. An object with no methods discards them. */
const logger = {};

/** JSON-RPC errors with which a proxy says that the server behind it closed the connection, or took too long. */
const PROXY_ERRORS = [-32000, -32001];

/** A call that has gone out is in doubt, unless the server itself has answered. */
function callFailure(message: string, error: unknown): Error {
  const status = error instanceof SdkHttpError ? error.status : undefined;
  const neverSent = (error as { cause?: { syscall?: string } }).cause?.syscall === "connect";
  if (neverSent || error instanceof UnauthorizedError) return new ToolError(message, { acted: false });
  if (status !== undefined && !isGatewayError(status))
    return new ToolError(message, { acted: status >= 500 && status !== 503 });
  const answered = error instanceof ProtocolError && !PROXY_ERRORS.includes(error.code);
  return answered ? new Error(message) : new LostReply(message);
}

type Link = Pooled & { client: Client; secrets: Set<string>; renewToken(): void };

/** The server has turned the request away unread, because it no longer knows the session. Some say so with a 400. */
const isForgotten = (error: unknown): boolean =>
  error instanceof SdkHttpError &&
  (error.status === 404 || (error.status === 400 && /session|initiali/i.test(error.message)));

export function openConnection(host: Host, ref: string, config: ConnectionConfig): Connection {
  const owner = `the connection "${ref}"`;
  const url = readUrl(config.url, host.env, owner);
  const { headers, secrets: fixed } = readHeaders(config.headers, host.env, owner);
  fixed.push(...secretsInAddress(config.url, url));
  const authFor = authenticator(host, ref, config, fixed);
  const connectTimeout = config.connectTimeoutMs ?? CONNECT_TIMEOUT_MS;

  const pool = new Pool<Link>();

  function causeOf(error: unknown, secrets: Set<string>): string {
    const cause = (error as { cause?: { code?: string } }).cause?.code;
    return redact(cause ? `${messageOf(error)} (${cause})` : messageOf(error), secrets);
  }

  async function connect(tenant: string, signal: AbortSignal | undefined): Promise<Link> {
    const secrets = new Set(fixed);
    const over = new AbortController();
    const { provider, renewToken = () => {} } = authFor(tenant);
    const transport = new StreamableHTTPClientTransport(url, {
      authProvider: provider,
      requestInit: { headers },
      fetch: guardedFetch({ url, config, secrets, signal: over.signal }),
    });
    const client = new Client({ name: "stepwell", version: "1" }, { logger, versionNegotiation: { mode: "auto" } });
    async function close(): Promise<void> {
      const deadline = setTimeout(() => over.abort(), GOODBYE_TIMEOUT_MS);
      // The work is done or has failed already. A server that misses the goodbye expires the session itself.
      await transport.terminateSession().catch(() => {});
      await client.close().catch(() => {});
      clearTimeout(deadline);
      over.abort();
    }
    await client.connect(transport, { signal, timeout: connectTimeout }).catch(async (error: unknown) => {
      await close();
      throw unavailable(causeOf(error, secrets));
    });
    return { client, secrets, renewToken, close, hasSession: transport.sessionId !== undefined };
  }

  /** A socket can die unseen while it is idle, and a call that was written to it would be in doubt. */
  async function ifAlive(link: Link | undefined, signal: AbortSignal | undefined): Promise<Link | undefined> {
    const options = { signal, timeout: connectTimeout };
    const client = link?.client;
    const asking = client?.getProtocolEra() === "modern" ? client.discover(options) : client?.ping(options);
    if (await asking?.then(Boolean, (error: unknown) => error instanceof ProtocolError)) return link;
    await link?.close();
    return undefined;
  }

  /** A connection on which anything has gone wrong is closed, which also ends whatever request is still open on it. */
  async function use<T>(
    { tenant, runId, signal }: Pick<ToolContext, "tenant"> & Partial<ToolContext>,
    isRepeatable: boolean,
    work: (client: Client) => Promise<T>,
    explain: (cause: string, error: unknown) => Error = unavailable,
  ): Promise<T> {
    const idle = pool.take(tenant, runId);
    idle?.renewToken();
    for (let kept = isRepeatable ? idle : await ifAlive(idle, signal); ; kept = undefined) {
      const link = kept ?? (await connect(tenant, signal));
      try {
        const result = conceal(await work(link.client), link.secrets);
        pool.giveBack(link, tenant, runId);
        return result;
      } catch (error) {
        await link.close();
        const isStale =
          (kept?.hasSession && isForgotten(error)) || (kept && isRepeatable && error instanceof TypeError);
        if (!isStale) throw explain(causeOf(error, link.secrets), error);
      }
    }
  }

  function unavailable(cause: string): StepwellError {
    const message = `The MCP server of ${owner} is not available: ${cause}. Check its url and its credentials.`;
    return new StepwellError("unavailable", "CONNECTION_UNAVAILABLE", message);
  }

  return {
    list: (tenant) =>
      use(
        { tenant },
        true,
        async (client) => (await client.listTools(undefined, { timeout: connectTimeout, cacheMode: "refresh" })).tools,
      ),

    async call(tool, input, context) {
      const params = {
        name: tool.name,
        arguments: input,
        _meta: { "stepwell/idempotencyKey": context.idempotencyKey },
      };
      const options = {
        signal: context.signal,
        timeout: config.toolTimeoutMs ?? DEFAULTS.toolTimeoutMs,
        toolDefinition: tool,
      };
      const { structuredContent } = await use(
        context,
        config.readTools?.includes(tool.name) ?? false,
        (client) => client.callTool(params, options),
        callFailure,
      ).catch((error: unknown) => {
        // The handshake failed, so the call was never sent.
        throw error instanceof StepwellError ? new ToolError(error.message, { acted: false }) : error;
      });
      return outputOf((structuredContent as JsonObject).answer);
    },
  };
}

function authenticator(
  { env, module }: Host,
  ref: string,
  { auth }: ConnectionConfig,
  secrets: string[],
): (tenant: string) => { provider?: AuthProvider | OAuthClientProvider | undefined; renewToken?(): void } {
  const purpose = (what: string): string => `the ${what} of the connection "${ref}"`;
  switch (auth?.type) {
    case "bearer": {
      const token = readSetting(auth.token, env, purpose("token"));
      secrets.push(token);
      return () => ({ provider: { token: async () => token } });
    }
    case "client_credentials": {
      const clientId = readSetting(auth.clientId, env, purpose("client id"));
      const clientSecret = readSetting(auth.clientSecret, env, purpose("client secret"));
      secrets.push(clientSecret);
      // It outlives the sessions, and holds the access token between them.
      const provider = new ClientCredentialsProvider({
        clientId,
        clientSecret,
        scope: auth.scopes?.join(" "),
        expectedIssuer: auth.issuer,
        logger,
      });
      return () => ({ provider });
    }
    case "oauth": {
      const credentials = credentialHook(module, ref);
      return (tenant) => {
        let token: Promise<string> | undefined;
        return {
          provider: { token: () => (token ??= Promise.resolve(credentials({ connection: ref, tenant }))) },
          renewToken() {
            token = undefined;
          },
        };
      };
    }
    default:
      return () => ({});
  }
}
