import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { Api } from "../sdk/engines/api.ts";

/** Whose key it is. */
export type Identity = { tenant: string; keyId: string; scope: "admin" | "full" | "read" };

/** With the admin key, `tenant` is the one in the address. */
export interface Session extends Identity {
  api: Api;
  /** With a reason, the server has refused the key. */
  signOut(reason?: string): void;
}

const PATIENCE_MS = 30_000;

/** A connection that has gone silent counts as lost. Only the wait for the headers is limited, so streams last. */
function fetchOrGiveUp(request: Request): Promise<Response> {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(new Error("no answer came")), PATIENCE_MS);
  const signal = AbortSignal.any([request.signal, late.signal]);
  return fetch(request, { cache: "no-store", signal }).finally(() => clearTimeout(timer));
}

export const connect = (apiKey: string, tenant?: string): Api =>
  new Api({ url: new URL(".", location.href).href, apiKey, tenant, fetch: fetchOrGiveUp });

export const SessionContext = createContext<Session | undefined>(undefined);

export const useSession = (): Session => useContext(SessionContext) as Session;
