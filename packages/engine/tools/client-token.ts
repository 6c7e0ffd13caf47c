import { ClientCredentialsProvider, discoverAuthorizationServerMetadata, fetchToken, type OAuthTokens } from "#mcp";

type Client = { clientId: string; clientSecret: string; scopes?: string[]; issuer?: string; tokenUrl?: string };

/** OAuth's client credentials grant. The secret goes only where the config, or the issuer that it names, says. */
export async function clientToken(base: URL, client: Client, signal: AbortSignal): Promise<OAuthTokens> {
  const { clientId, clientSecret, scopes, issuer = base.origin, tokenUrl } = client;
  const fetchFn = (url: string | URL, init?: RequestInit): Promise<Response> =>
    fetch(url, { ...init, signal, redirect: "manual" });
  const metadata = tokenUrl
    ? { issuer, token_endpoint: tokenUrl, authorization_endpoint: tokenUrl, response_types_supported: [] }
    : await discoverAuthorizationServerMetadata(issuer, { fetchFn });
  if (!metadata) throw new Error("its issuer does not say where tokens come from. Set auth.tokenUrl");
  const { origin, host } = new URL(metadata.token_endpoint);
  if (!tokenUrl && !client.issuer && origin !== base.origin)
    throw new Error(`it has the client's secret sent to ${host}. If you trust that server, name it as auth.issuer`);
  const scope = scopes?.join(" ");
  return fetchToken(
    new ClientCredentialsProvider({ clientId, clientSecret, scope, expectedIssuer: metadata.issuer }),
    issuer,
    {
      metadata,
      scope,
      fetchFn,
    },
  );
}
