import { StepwellError } from "../../core/values/errors.ts";
import { balanceWrite, emptyBalance } from "../billing/balance.ts";
import type { Engine } from "../host/engine.ts";
import { deriveKey } from "../host/ids.ts";
import type { Key, Table, Write } from "../host/ports.ts";
import { CONFLICT, type Document, put, read, untilWritten } from "../store/documents.ts";
import { type Keyed, once } from "../store/receipts.ts";
import { mintKey } from "./keys.ts";

/** The admin key's own tenant. It exists without being created. */
export const DEFAULT_TENANT = "default";

export type Tenant = {
  id: string;
  createdAt: number;
  stripeCustomerId?: string;
  /** Patterns: the host's tools and connections that what it sends may use. */
  tools?: string[];
  secretGeneration?: number;
  rotatedAt?: number;
};

export const grantsOf = ({ id, tools }: Pick<Tenant, "id" | "tools">): string[] =>
  tools ?? (id === DEFAULT_TENANT ? ["*"] : []);

/** After a rotation, callbacks are signed with both secrets for this long. */
const OVERLAP_MS = 86_400_000;

const tenantKey = (id: string): Key => ({ pk: `tenant#${id}`, sk: "tenant" });
const indexes = (id: string): { listed: Key } => ({ listed: { pk: "tenants", sk: id } });

export const loadTenant = (table: Table, id: string): Promise<Document<Tenant | undefined>> =>
  read(table, tenantKey(id));

export const tenantExists = async (table: Table, id: string): Promise<boolean> =>
  id === DEFAULT_TENANT || (await loadTenant(table, id)).value !== undefined;

export async function requireTenant(table: Table, id: string): Promise<void> {
  if (await tenantExists(table, id)) return;
  throw new StepwellError(
    "not_found",
    "TENANT_NOT_FOUND",
    `There is no tenant ${id}. Create it with stepwell tenants create, or POST /v1/tenants.`,
  );
}

/** Gives the tenant's first API key. */
export async function createTenant(
  engine: Engine,
  { creditMicroUsd, ...fields }: Pick<Tenant, "id" | "stripeCustomerId" | "tools"> & { creditMicroUsd?: number },
): Promise<string> {
  const { id } = fields;
  const now = engine.clock.now();
  const { apiKey, writes } = mintKey({ tenant: id, scope: "full" }, now);
  writes.push(put(tenantKey(id), { ...fields, createdAt: now }, 0, indexes(id)));
  if (creditMicroUsd !== undefined) writes.push(balanceWrite(id, { ...emptyBalance(), creditMicroUsd }, 0, now));
  if (id !== DEFAULT_TENANT && (await engine.table.write(writes))) return apiKey;
  throw new StepwellError(
    "conflict",
    "TENANT_EXISTS",
    `The tenant ${id} exists. Choose another id, or make it a new key with POST /v1/keys.`,
  );
}

async function tryUpdate(
  { table, clock }: Engine,
  id: string,
  change: (tenant: Tenant) => Partial<Tenant>,
  others: Write[] = [],
): Promise<Tenant | typeof CONFLICT> {
  const { value = { id, createdAt: clock.now() }, version } = await loadTenant(table, id);
  const tenant = { ...value, ...change(value) };
  return (await table.write([put(tenantKey(id), tenant, version, indexes(id)), ...others])) ? tenant : CONFLICT;
}

export function updateTenant(engine: Engine, id: string, fields: Partial<Tenant>): Promise<Tenant> {
  const now = engine.clock.now();
  // Its version differs each time, so that a pass which is under way cannot delete it.
  const wake = { put: { pk: `stripe#${id}`, sk: "wake", data: "{}", version: now, dueAt: now } };
  return untilWritten(engine, () => tryUpdate(engine, id, () => fields, fields.stripeCustomerId ? [wake] : []));
}

/** The current secret, then the one before it while both are live. They are derived, and never stored. */
export async function callbackSecrets({ table, clock, masterKey }: Engine, tenant: string): Promise<string[]> {
  const { secretGeneration = 0, rotatedAt } = (await loadTenant(table, tenant)).value ?? {};
  const overlapping = rotatedAt !== undefined && clock.now() < rotatedAt + OVERLAP_MS;
  const generations = overlapping ? [secretGeneration, secretGeneration - 1] : [secretGeneration];
  return generations.map(
    (generation) => `whsec_${deriveKey(masterKey, "callback", tenant, generation).toString("base64")}`,
  );
}

export async function rotateCallbackSecret(engine: Engine, tenant: string, request?: Keyed): Promise<void> {
  const rotate = ({ secretGeneration = 0 }: Tenant): Partial<Tenant> => ({
    secretGeneration: secretGeneration + 1,
    rotatedAt: engine.clock.now(),
  });
  await once<unknown>({ ...engine, tenant }, request, (receipt) => tryUpdate(engine, tenant, rotate, receipt(true)));
}
