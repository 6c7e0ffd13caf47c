import { timingSafeEqual } from "node:crypto";
import { identifier } from "../../core/schema/fields.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Ports, Table } from "../host/ports.ts";
import { findKey, hashKey, isLive } from "./keys.ts";
import { type Permission, type RunToken, readToken, tokenInvalid } from "./run-tokens.ts";
import { DEFAULT_TENANT, requireTenant } from "./tenants.ts";

export interface Caller {
  tenant: string;
  /** The key's id, or "admin". */
  keyId: string;
  keyName?: string;
  scope: "admin" | "full" | "read";
  /** The caller has no key, but this token that the key has made. */
  token?: RunToken;
}

/** The host's code is the admin's and the default tenant's own. A token may be in anybody's browser. */
export const isOperator = ({ scope, tenant, token }: Caller): boolean =>
  scope === "admin" || (tenant === DEFAULT_TENANT && !token);

const RANK = { read: 0, full: 1, admin: 2 };

const wrongKey = (): StepwellError =>
  new StepwellError("unauthorized", "KEY_INVALID", "The API key is wrong or has been revoked. Use a current one.");

/** How long a key is trusted after it was last seen to be live. */
export const KEY_CHECK_MS = 1000;

/** Gives a function that throws once the caller's key has been revoked. It reads the store at most once a second. */
export function keyChecker({ table, clock }: Pick<Ports, "table" | "clock">, caller: Caller): () => Promise<void> {
  let seenAt = clock.now();
  return async () => {
    const now = clock.now();
    if (caller.token && caller.token.expiresAt <= now) throw tokenInvalid("has expired");
    if (caller.keyId === "admin" || now - seenAt < KEY_CHECK_MS) return;
    if (!(await isLive(table, caller.tenant, caller.keyId))) throw wrongKey();
    seenAt = now;
  };
}

export const bearerOf = (authorization = ""): string | undefined => /^Bearer +(\S+) *$/i.exec(authorization)?.[1];

/** `needed` is undefined for a route that takes no token. */
export async function authenticateToken(
  { table, clock, masterKey }: Pick<Ports, "table" | "clock" | "masterKey">,
  text: string,
  runId: string | undefined,
  needed: Permission | undefined,
): Promise<Caller> {
  const token = readToken(masterKey, text);
  const { tenant, keyId, allow, expiresAt } = token;
  if (expiresAt <= clock.now()) throw tokenInvalid("has expired");
  if (keyId !== "admin" && !(await isLive(table, tenant, keyId)))
    throw tokenInvalid("was made with a key that has been revoked");
  if (needed && allow.includes(needed) && runId === token.runId) return { tenant, keyId, scope: "read", token };
  const message = needed
    ? `This token allows only ${allow.join(" and ")}, and only for the run ${token.runId}. Use a key, or another token.`
    : "No token is good for this request. Use a key.";
  throw new StepwellError("forbidden", "TOKEN_FORBIDDEN", message);
}

/** The admin key acts as the tenant `default`, or as the one that the header Stepwell-Tenant names. */
export async function authenticate(
  table: Table,
  adminKey: string,
  header: (name: string) => string | undefined,
): Promise<Caller> {
  const presented = bearerOf(header("authorization"));
  if (!presented)
    throw new StepwellError(
      "unauthorized",
      "KEY_MISSING",
      "This needs an API key. Send the header Authorization: Bearer KEY.",
    );
  const hash = hashKey(presented);
  if (timingSafeEqual(Buffer.from(hash), Buffer.from(hashKey(adminKey)))) {
    const tenant = header("stepwell-tenant") || DEFAULT_TENANT;
    await requireTenant(table, identifier.safeParse(tenant).data ?? "by that name");
    return { tenant, keyId: "admin", scope: "admin" };
  }
  const key = await findKey(table, hash);
  if (!key) throw wrongKey();
  return { tenant: key.tenant, keyId: key.id, keyName: key.name, scope: key.scope };
}

export function authorize({ scope }: Caller, needed: Caller["scope"]): void {
  if (RANK[scope] >= RANK[needed]) return;
  const message = needed === "admin" ? "Only the admin key may do this." : "This key is read-only. Use a full key.";
  throw new StepwellError("forbidden", "KEY_FORBIDDEN", message);
}
