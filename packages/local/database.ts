import type Database from "libsql";
import { StepwellError } from "../core/values/errors.ts";
import { isBusy } from "./disk-errors.ts";
import { sqlite } from "./installed.ts";

export const SCHEMA_VERSION = 1;
const BUSY_TIMEOUT_MS = 10_000;

/** A rowid table: in a WITHOUT ROWID one, each row over a quarter of a page takes an overflow page of its own. */
const SCHEMA = `
  CREATE TABLE IF NOT EXISTS items (
    pk TEXT NOT NULL,
    sk TEXT NOT NULL,
    version INTEGER NOT NULL,
    due_at INTEGER,
    list_pk TEXT,
    list_sk TEXT,
    data TEXT NOT NULL,
    UNIQUE (pk, sk)
  );
  CREATE INDEX IF NOT EXISTS due ON items (due_at) WHERE due_at IS NOT NULL;
  CREATE INDEX IF NOT EXISTS listed ON items (list_pk, list_sk) WHERE list_pk IS NOT NULL;
  PRAGMA user_version = ${SCHEMA_VERSION};`;

/** Any number of processes may open one file at once, the first time too. */
export function openDatabase(file: string): Database.Database {
  const database = new (sqlite())(file, { timeout: BUSY_TIMEOUT_MS });
  try {
    const { user_version: version } = database.prepare("PRAGMA user_version").get() as { user_version: number };
    if (version > SCHEMA_VERSION) throw tooNew(file, version);
    database.exec("PRAGMA synchronous = FULL");
    if (version === 0) create(database);
    return database;
  } catch (error) {
    database.close();
    throw error;
  }
}

function create(database: Database.Database): void {
  // A page of 4 KB, the default, holds one item of 2 KB and wastes the rest.
  database.exec("PRAGMA page_size = 8192");
  const deadline = Date.now() + BUSY_TIMEOUT_MS;
  for (;;) {
    try {
      database.exec("PRAGMA journal_mode = WAL");
      break;
    } catch (error) {
      // When two processes switch at once, SQLite fails one at once: to wait would deadlock them.
      if (!isBusy(error) || Date.now() > deadline) throw error;
    }
  }
  database.exec(`BEGIN IMMEDIATE; ${SCHEMA} COMMIT`);
}

const tooNew = (file: string, version: number): StepwellError =>
  new StepwellError(
    "invalid",
    "STORE_TOO_NEW",
    `${file} has format ${version}, and this Stepwell reads up to format ${SCHEMA_VERSION}. Upgrade Stepwell.`,
  );
