import { createHash } from "node:crypto";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import type { AttributeValue } from "@aws-sdk/client-dynamodb";
import type { Item, Key } from "../engine/host/ports.ts";

export type Row = Record<string, AttributeValue>;

export interface Index {
  name?: string;
  hash: string;
  range: string;
}

// Attribute names are billed with every write, so they are short.
export const PRIMARY = { hash: "pk", range: "sk" } satisfies Index;
export const DUE = { name: "due", hash: "dp", range: "ds" } satisfies Index;
export const LIST = { name: "list", hash: "lp", range: "ls" } satisfies Index;

/** A partition takes 1,000 writes a second. This may grow but never shrink: stored items keep their shard. */
export const DUE_SHARDS = 16;

// The same key always gets the same shard, so a write that keeps `dueAt` costs the index nothing.
const shardOf = ({ pk, sk }: Key): number =>
  createHash("sha256").update(pk).update(sk).digest().readUInt32BE() % DUE_SHARDS;

export const keyRow = ({ pk, sk }: Key): Row => ({ pk: { S: pk }, sk: { S: sk } });

/** A write is billed by the kilobyte. With its keys, a text that is shorter than this is within the first. */
const COMPRESSED_FROM = 700;

/** An item's JSON is text, or else that text deflated. */
const toData = (data: string): AttributeValue =>
  data.length < COMPRESSED_FROM ? { S: data } : { B: deflateRawSync(data) };

const fromData = (stored: AttributeValue | undefined): string =>
  stored?.B ? inflateRawSync(stored.B).toString() : (stored?.S as string);

export const toRow = (item: Item): Row => ({
  ...keyRow(item),
  d: toData(item.data),
  v: { N: String(item.version) },
  ...(item.dueAt !== undefined && { dp: { N: String(shardOf(item)) }, ds: { N: String(item.dueAt) } }),
  ...(item.listed && { lp: { S: item.listed.pk }, ls: { S: item.listed.sk } }),
});

export const text = (row: Row, name: string): string => row[name]?.S as string;
export const number = (row: Row, name: string): number => Number(row[name]?.N);

export const toKey = (row: Row, index: Index = PRIMARY): Key => ({
  pk: text(row, index.hash),
  sk: text(row, index.range),
});

export const toItem = (row: Row): Item => ({
  ...toKey(row),
  data: fromData(row.d),
  version: number(row, "v"),
  ...(row.ds && { dueAt: number(row, DUE.range) }),
  ...(row.lp && { listed: toKey(row, LIST) }),
});
