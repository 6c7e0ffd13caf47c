import { timingSafeEqual } from "node:crypto";
import { identifier } from "../../core/schema/fields.ts";
import { StepwellError } from "../../core/values/errors.ts";
import type { Ports, Table } from "../host/ports.ts";
import { findKey, hashKey, isLive } from "./keys.ts";
import { DEFAULT_TENANT, requireTenant } from "./tenants.ts";

export interface Caller {
  tenant: string;
  /** The key's id, or "admin". */
  keyId: string;
  scope: "admin" | "full" | "read";
}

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
    if (caller.scope === "admin" || now - seenAt < KEY_CHECK_MS) return;
    if (!(await isLive(table, caller.tenant, caller.keyId))) throw wrongKey();
    seenAt = now;
  };
}

/** The admin key acts as the tenant `default`, or as the one that the header Stepwell-Tenant names. */
export async function authenticate(
  table: Table,
  adminKey: string,
  header: (name: string) => string | undefined,
): Promise<Caller> {
  const presented = /^Bearer +(\S+) *$/i.exec(header("authorization") ?? "")?.[1];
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
  return { tenant: key.tenant, keyId: key.id, scope: key.scope };
}

export function authorize({ scope }: Caller, needed: Caller["scope"]): void {
  if (RANK[scope] >= RANK[needed]) return;
  const message = needed === "admin" ? "Only the admin key may do this." : "This key is read-only. Use a full key.";
  throw new StepwellError("forbidden", "KEY_FORBIDDEN", message);
}
