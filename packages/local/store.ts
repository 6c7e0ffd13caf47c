import { mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Blobs, Table } from "../engine/host/ports.ts";
import { diskError } from "./disk-errors.ts";
import { fileBlobs } from "./file-blobs.ts";
import { loadMasterKey, newMasterKey } from "./master-key.ts";
import { memoryBlobs, memoryTable } from "./memory.ts";
import { filePresence, memoryPresences, type Presence } from "./presence.ts";
import { SqliteTable } from "./sqlite.ts";

export interface Store {
  table: Table;
  blobs: Blobs;
  masterKey: string;
  /** Announces one more engine on the store. */
  join(sweeps?: boolean): Presence;
  close(): void;
}

export const memoryStore = (): Store => ({
  table: memoryTable(),
  blobs: memoryBlobs(),
  masterKey: newMasterKey(),
  join: memoryPresences(),
  close() {},
});

export function diskStore(directory: string): Store {
  const path = (name: string): string => join(resolve(directory), name);
  try {
    const created = mkdirSync(directory, { recursive: true, mode: 0o700 });
    if (created) writeFileSync(path(".gitignore"), "*\n");
    const masterKey = loadMasterKey(path("master.key"));
    const table = new SqliteTable(path("store.db"));
    return {
      table,
      blobs: fileBlobs(path("blobs")),
      masterKey,
      join: (sweeps) => filePresence(path("hosts"), sweeps),
      close: () => table.close(),
    };
  } catch (error) {
    throw diskError(error, directory);
  }
}
