import * as z from "zod";
import type { Engine } from "../../host/engine.ts";
import { digest, pad } from "../../host/ids.ts";
import type { Locks } from "../../host/locks.ts";
import type { Ports } from "../../host/ports.ts";

/** One tenant's view of the store. Every key below is derived from the tenant, so none can name another's data. */
export type Store = Pick<Ports, "table" | "blobs" | "clock" | "masterKey"> & { tenant: string; locks: Locks };

/** Any text will do as a name, since names are hashed into keys. The two dot segments could not be put in a URL. */
export const label = z
  .string()
  .min(1, "This name is empty. Give it a value")
  .max(256)
  .regex(/^(?!\.\.?$)[^\p{Cc}\p{Cs}]*$/u, 'A name cannot be "." or "..", or hold control characters');

export const userKey = z.object({ appName: label, userId: label });
export const sessionKey = userKey.extend({ sessionId: label });

export type UserKey = z.infer<typeof userKey>;

/** Valid both as a table partition and as a blob folder. */
export const partition = (store: Store, kind: string, ...names: string[]): string =>
  `${kind}/${digest(store.tenant, ...names)}`;

/** A number as a sort key. */
export const ordinal = (position: number): string => pad(position, 12);

export function storeOf({ table, blobs, clock, masterKey, locks }: Engine, tenant: string): Store {
  return { table, blobs, clock, masterKey, locks, tenant };
}
