import type Database from "libsql";
import { StepwellError } from "../core/values/errors.ts";
import type { Item, Key, Range, Table, Write } from "../engine/host/ports.ts";
import { checkWrites, keyOf } from "../engine/store/write-limits.ts";
import { openDatabase } from "./database.ts";
import { diskError } from "./disk-errors.ts";

/** libsql cuts a text column at its first NUL, which a key may hold and JSON text cannot. So keys leave as JSON. */
const HEAD = "json_array(pk, sk, version, due_at, list_pk, list_sk)";
type Head = [pk: string, sk: string, version: number, dueAt: number | null, listPk: string | null, listSk: string];
type Row = [head: string, data: string];

/** Every text sorts before any blob. */
const NO_UPPER_BOUND = Buffer.of(0);

interface Pending {
  writes: Write[];
  isFollowed?: boolean;
  resolve(written: boolean): void;
  reject(error: unknown): void;
}

export class SqliteTable implements Table {
  readonly #file: string;
  readonly #database: Database.Database;
  readonly #statements = new Map<string, Database.Statement>();
  #pending: Pending[] = [];
  #isSyncing = true;

  constructor(file: string) {
    this.#file = file;
    this.#database = openDatabase(file);
  }

  async get({ pk, sk }: Key): Promise<Item | undefined> {
    const row = this.#read("get", `SELECT ${HEAD}, data FROM items WHERE pk = ? AND sk = ?`, [pk, sk]);
    return row ? toItem(row as Row) : undefined;
  }

  async query(range: Range): Promise<Item[]> {
    return this.#range(`${HEAD}, data`, "pk", "sk", range).map(toItem);
  }

  async due(now: number, limit: number): Promise<Key[]> {
    const sql = `SELECT ${HEAD} FROM items WHERE due_at <= ? ORDER BY due_at LIMIT ?`;
    return this.#rows(sql, [now, rowLimit(limit)])
      .map(toItem)
      .map(({ pk, sk }) => ({ pk, sk }));
  }

  async list(range: Range): Promise<{ key: Key; position: string }[]> {
    return this.#range(HEAD, "list_pk", "list_sk", range)
      .map(toItem)
      .map(({ pk, sk, listed }) => ({ key: { pk, sk }, position: (listed as Key).sk }));
  }

  /** The writes of one turn of the event loop share a transaction, and so one fsync. */
  write(writes: Write[], isFollowed?: boolean): Promise<boolean> {
    return new Promise((resolve, reject) => {
      checkWrites(writes);
      if (this.#pending.push({ writes, isFollowed, resolve, reject }) === 1) setImmediate(() => this.#flush());
    });
  }

  close(): void {
    if (!this.#database.open) return;
    this.#flush();
    try {
      // libsql keeps the connection until its statements are collected, so SQLite's own last checkpoint may never come.
      this.#database.exec("PRAGMA busy_timeout = 0; PRAGMA wal_checkpoint(TRUNCATE)");
    } catch {
      // The log is durable as it is, and the next process to open the store reads it.
    }
    this.#statements.clear();
    this.#database.close();
  }

  #flush(): void {
    const group = this.#pending;
    if (group.length === 0) return;
    this.#pending = [];
    try {
      this.#setSyncing(!group.every(({ isFollowed }) => isFollowed));
      this.#prepare("BEGIN IMMEDIATE").run([]);
      const written = group.map(({ writes }) => this.#apply(writes));
      this.#prepare("COMMIT").run([]);
      for (const [at, { resolve }] of group.entries()) resolve(written[at] === true);
    } catch (error) {
      for (const { reject } of group) reject(diskError(error, this.#file));
      if (this.#database.open && this.#database.inTransaction) this.#database.exec("ROLLBACK");
    }
  }

  /** The write-ahead log is one file that only grows, so a sync covers the transactions before it too. */
  #setSyncing(isSyncing: boolean): void {
    if (isSyncing !== this.#isSyncing) this.#database.exec(`PRAGMA synchronous = ${isSyncing ? "FULL" : "NORMAL"}`);
    this.#isSyncing = isSyncing;
  }

  /** Every condition is checked before any change, so a refused write leaves nothing to undo in its group. */
  #apply(writes: Write[]): boolean {
    const [first, ...rest] = writes;
    if (!rest.every((write) => this.#holds(write))) return false;
    if (first && !this.#replace(first)) {
      if (!this.#holds(first)) return false;
      this.#change(first);
    }
    for (const write of rest) this.#change(write);
    return true;
  }

  #holds(write: Write): boolean {
    return write.ifVersion === undefined || write.ifVersion === this.#version(keyOf(write));
  }

  #version({ pk, sk }: Key): number {
    const row = this.#prepare("SELECT version FROM items WHERE pk = ? AND sk = ?").get([pk, sk]);
    return (row as [number] | undefined)?.[0] ?? 0;
  }

  /**
   * Checks and makes the usual first write of a commit in one statement, or changes nothing. SQLite rewrites the index
   * entry of each column that an UPDATE names, and most commits change neither.
   */
  #replace(write: Write): boolean {
    if (!("put" in write && write.ifVersion)) return false;
    const sql = `UPDATE items SET version = ?3, data = ?7
      WHERE pk = ?1 AND sk = ?2 AND version = ?8 AND due_at IS ?4 AND list_pk IS ?5 AND list_sk IS ?6`;
    return this.#prepare(sql).run([...toColumns(write.put), write.ifVersion]).changes > 0;
  }

  #change(write: Write): void {
    const upsert = `INSERT INTO items VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
      ON CONFLICT (pk, sk) DO UPDATE SET version = ?3, due_at = ?4, list_pk = ?5, list_sk = ?6, data = ?7`;
    if ("put" in write) this.#prepare(upsert).run(toColumns(write.put));
    else this.#prepare("DELETE FROM items WHERE pk = ? AND sk = ?").run([write.delete.pk, write.delete.sk]);
  }

  #range(columns: string, partition: string, sort: string, { pk, from, to, reverse, limit }: Range): Row[] {
    return this.#rows(
      `SELECT ${columns} FROM items WHERE ${partition} = ? AND ${sort} BETWEEN ? AND ?
       ORDER BY ${sort} ${reverse ? "DESC" : "ASC"} LIMIT ?`,
      [pk, from ?? "", to ?? NO_UPPER_BOUND, rowLimit(limit)],
    );
  }

  #rows(sql: string, parameters: unknown[]): Row[] {
    return this.#read("all", sql, parameters) as Row[];
  }

  #read(method: "get" | "all", sql: string, parameters: unknown[]): unknown {
    try {
      return this.#prepare(sql)[method](parameters);
    } catch (error) {
      throw diskError(error, this.#file);
    }
  }

  #prepare(sql: string): Database.Statement {
    let statement = this.#statements.get(sql);
    if (statement) return statement;
    if (!this.#database.open) throw new StepwellError("unavailable", "STORE_CLOSED", "The store has been closed.");
    statement = this.#database.prepare(sql);
    if (sql.startsWith("SELECT")) statement.raw();
    this.#statements.set(sql, statement);
    return statement;
  }
}

const rowLimit = (limit: number): number => Math.min(limit, Number.MAX_SAFE_INTEGER);

const toColumns = ({ pk, sk, version, dueAt, listed, data }: Item): unknown[] => [
  pk,
  sk,
  version,
  dueAt ?? null,
  listed?.pk ?? null,
  listed?.sk ?? null,
  data,
];

function toItem([head, data]: Row): Item {
  const [pk, sk, version, dueAt, listPk, listSk] = JSON.parse(head) as Head;
  const item: Item = { pk, sk, data, version };
  if (dueAt !== null) item.dueAt = dueAt;
  if (listPk !== null) item.listed = { pk: listPk, sk: listSk };
  return item;
}
