import { createHash, randomBytes } from "node:crypto";
import * as z from "zod";
import { StepwellError } from "../../core/values/errors.ts";
import { randomId } from "../host/ids.ts";
import type { Key, Table, Write } from "../host/ports.ts";
import { maybe, time } from "../host/shapes.ts";
import { put, read, scan } from "../store/documents.ts";

export const keyView = z.object({
  id: z.string(),
  tenant: z.string(),
  scope: z.enum(["full", "read"]),
  name: maybe,
  createdAt: time,
});

export type KeyView = z.infer<typeof keyView>;

export type ApiKey = { id: string; tenant: string; scope: "full" | "read"; name?: string; createdAt: number };

type Listed = ApiKey & { hash: string };

/** A key is 192 random bits, so a plain hash is enough, and the key itself is never stored. */
export const hashKey = (apiKey: string): string => createHash("sha256").update(apiKey).digest("hex");

const byHash = (hash: string): Key => ({ pk: `key#${hash}`, sk: "key" });
const byId = (tenant: string, id: string): Key => ({ pk: `keys#${tenant}`, sk: id });

export function mintKey(
  fields: Pick<ApiKey, "tenant" | "scope" | "name">,
  now: number,
): { apiKey: string; key: ApiKey; writes: Write[] } {
  const apiKey = `sw_${randomBytes(24).toString("hex")}`;
  const hash = hashKey(apiKey);
  const key = { ...fields, id: `key_${randomId()}`, createdAt: now };
  return { apiKey, key, writes: [put(byHash(hash), key, 0), put(byId(key.tenant, key.id), { ...key, hash }, 0)] };
}

export const findKey = async (table: Table, hash: string): Promise<ApiKey | undefined> =>
  (await read<ApiKey>(table, byHash(hash))).value;

export const isLive = async (table: Table, tenant: string, id: string): Promise<boolean> =>
  (await table.get(byId(tenant, id))) !== undefined;

export async function listKeys(table: Table, tenant: string): Promise<ApiKey[]> {
  const keys: ApiKey[] = [];
  for await (const { data } of scan(table, { pk: byId(tenant, "").pk })) {
    const { hash: _, ...key } = JSON.parse(data) as Listed;
    keys.push(key);
  }
  return keys.sort((a, b) => a.createdAt - b.createdAt);
}

export async function revokeKey(table: Table, tenant: string, id: string): Promise<void> {
  const { value } = await read<Listed>(table, byId(tenant, id));
  if (!value)
    throw new StepwellError(
      "not_found",
      "KEY_NOT_FOUND",
      `There is no key ${id}. GET /v1/keys lists this tenant's keys.`,
    );
  if (await table.write([{ delete: byHash(value.hash) }, { delete: byId(tenant, id) }])) return;
  throw new StepwellError("unavailable", "STORE_CONTENDED", "The key was being changed by another request. Try again.");
}
