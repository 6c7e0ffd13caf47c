import {
  type AuthProvider,
  type CallToolResult,
  Client,
  ClientCredentialsProvider,
  type Tool as Listed,
  type OAuthClientProvider,
  ProtocolError,
  SdkHttpError,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";
import { messageOf, StepwellError } from "../../core/values/errors.ts";
import type { JsonObject } from "../../core/values/json.ts";
import { DEFAULTS } from "../../core/values/limits.ts";
import { type ConnectionConfig, readSetting } from "../host/config.ts";
import type { Host } from "../host/host.ts";
import { conceal, redact, secretsInUrl } from "../host/redact.ts";
import { readHeaders, readUrl } from "../host/remote-settings.ts";
import type { ToolContext } from "../host/tool.ts";
import { guardedFetch } from "./mcp-fetch.ts";
import { isGatewayError, LostReply, ToolError } from "./tool-error.ts";

export interface Connection {
  list(tenant: string): Promise<Listed[]>;
  call(tool: Listed, input: JsonObject, context: ToolContext): Promise<CallToolResult>;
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
  const answered = error instanceof ToolError || (error instanceof ProtocolError && !PROXY_ERRORS.includes(error.code));
  return answered ? new Error(message) : new LostReply(message);
}

/**
 * Each use connects, does one thing and closes. A function may be frozen at any moment after a step, so a session
 * kept open could not be trusted, and its event stream would keep a local process alive.
 */
export function openConnection(host: Host, ref: string, config: ConnectionConfig): Connection {
  const owner = `the connection "${ref}"`;
  const url = readUrl(config.url, host.env, owner);
  const { headers, secrets: fixed } = readHeaders(config.headers, host.env, owner);
  // Some services put the key in the path.
  const inPath = typeof config.url === "string" ? [] : url.pathname.split("/").filter(({ length }) => length >= 20);
  fixed.push(url.search.slice(1), ...secretsInUrl(url), ...inPath);
  const authFor = authenticator(host, ref, config, fixed);
  const connectTimeout = config.connectTimeoutMs ?? CONNECT_TIMEOUT_MS;

  async function session<T>(
    tenant: string,
    signal: AbortSignal | undefined,
    work: (client: Client, secrets: Set<string>) => Promise<T>,
    explain: (cause: string, error: unknown) => Error = unavailable,
  ): Promise<T> {
    const secrets = new Set(fixed);
    const over = new AbortController();
    const transport = new StreamableHTTPClientTransport(url, {
      authProvider: authFor(tenant),
      requestInit: { headers },
      fetch: guardedFetch({ url, config, secrets, signal: over.signal }),
    });
    const client = new Client({ name: "stepwell", version: "1" }, { logger, versionNegotiation: { mode: "auto" } });
    let blame = unavailable as typeof explain;
    try {
      await client.connect(transport, { signal, timeout: connectTimeout });
      blame = explain;
      return await work(client, secrets);
    } catch (error) {
      const cause = (error as { cause?: { code?: string } }).cause?.code;
      throw blame(redact(cause ? `${messageOf(error)} (${cause})` : messageOf(error), secrets), error);
    } finally {
      const deadline = setTimeout(() => over.abort(), GOODBYE_TIMEOUT_MS);
      // The work is done or has failed already. A server that misses the goodbye expires the session itself.
      await transport.terminateSession().catch(() => {});
      await client.close().catch(() => {});
      clearTimeout(deadline);
      over.abort();
    }
  }

  function unavailable(cause: string): StepwellError {
    const message = `The MCP server of ${owner} is not available: ${cause}. Check its url and its credentials.`;
    return new StepwellError("unavailable", "CONNECTION_UNAVAILABLE", message);
  }

  return {
    list: (tenant) =>
      session(tenant, undefined, async (client, secrets) =>
        conceal((await client.listTools(undefined, { timeout: connectTimeout })).tools, secrets),
      ),
    call: (tool, input, { tenant, signal, idempotencyKey }) =>
      session(
        tenant,
        signal,
        async (client, secrets) => {
          const params = { name: tool.name, arguments: input, _meta: { "stepwell/idempotencyKey": idempotencyKey } };
          const timeout = config.toolTimeoutMs ?? DEFAULTS.toolTimeoutMs;
          const result = conceal(await client.callTool(params, { signal, timeout, toolDefinition: tool }), secrets);
          if (!result.isError) return result;
          const said = result.content.flatMap((block) => (block.type === "text" ? block.text : []));
          throw new ToolError(said.join("\n") || "The tool reported an error");
        },
        callFailure,
      ).catch((error: unknown) => {
        // The handshake failed, so the call was never sent.
        throw error instanceof StepwellError ? new ToolError(error.message, { acted: false }) : error;
      }),
  };
}

function authenticator(
  { env, module }: Host,
  ref: string,
  { auth }: ConnectionConfig,
  secrets: string[],
): (tenant: string) => AuthProvider | OAuthClientProvider | undefined {
  const purpose = (what: string): string => `the ${what} of the connection "${ref}"`;
  switch (auth?.type) {
    case "bearer": {
      const token = readSetting(auth.token, env, purpose("token"));
      secrets.push(token);
      return () => ({ token: async () => token });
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
      return () => provider;
    }
    case "oauth": {
      const { credentials } = module;
      if (!credentials) {
        const message = `The connection "${ref}" has the auth type oauth. Export a credentials function from the module.`;
        throw new StepwellError("invalid", "CONFIG_INVALID", message);
      }
      return (tenant) => {
        let token: Promise<string> | undefined;
        return { token: () => (token ??= Promise.resolve(credentials({ connection: ref, tenant }))) };
      };
    }
    default:
      return () => undefined;
  }
}
