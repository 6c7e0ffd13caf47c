import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { Api } from "../sdk/engines/api.ts";

/** `tenant` is the one that the admin key acts as. */
export type Credentials = { apiKey: string; tenant?: string };

export interface Session {
  api: Api;
  tenant: string;
  scope: "admin" | "full" | "read";
  signOut(reason?: string): void;
}

const STORED = "stepwell.credentials";

const PATIENCE_MS = 30_000;

/** A connection that has gone silent counts as lost. Only the wait for the headers is limited, so streams last. */
function fetchOrGiveUp(request: Request): Promise<Response> {
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(new Error("no answer came")), PATIENCE_MS);
  const signal = AbortSignal.any([request.signal, late.signal]);
  return fetch(request, { cache: "no-store", signal }).finally(() => clearTimeout(timer));
}

export function connect({ apiKey, tenant }: Credentials): Api {
  return new Api({
    url: new URL(".", location.href).href,
    apiKey,
    tenant,
    fetch: fetchOrGiveUp,
  });
}

export function storedCredentials(): Credentials | undefined {
  return JSON.parse(sessionStorage.getItem(STORED) ?? localStorage.getItem(STORED) ?? "null") ?? undefined;
}

/** Credentials last as long as the tab, unless they are to be remembered. */
export function storeCredentials(credentials: Credentials, remember = false): void {
  (remember ? localStorage : sessionStorage).setItem(STORED, JSON.stringify(credentials));
}

export function forgetCredentials(): void {
  sessionStorage.removeItem(STORED);
  localStorage.removeItem(STORED);
}

export const SessionContext = createContext<Session | undefined>(undefined);

export const useSession = (): Session => useContext(SessionContext) as Session;
