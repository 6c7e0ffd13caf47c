import type { Run } from "../../core/record/run.ts";
import { failureOf } from "../../core/values/errors.ts";
import { asText, isObject, type Json, type JsonObject } from "../../core/values/json.ts";
import type { Engine } from "../host/engine.ts";
import { digest } from "../host/ids.ts";
import type { Key, Write } from "../host/ports.ts";
import { writeUntilTaken } from "../store/documents.ts";
import { LogReader } from "../store/log.ts";
import { listPosition } from "./records.ts";

/*
 * The index of runs by their metadata: a partition for each field and value, with an item for each run that has them.
 * The items are written in the run's first commit, so a search never misses a run that has been accepted.
 */

/** A transaction holds 100 writes. A run with more fields is also in a partition that every search looks through. */
const INDEXED_FIELDS = 16;

/** Each text, number and boolean under its dotted path, as text. The items of a list share the list's path. */
export function fieldsOf(value: Json | undefined, path?: string): [path: string, text: string][] {
  if (Array.isArray(value)) return value.flatMap((item) => fieldsOf(item, path));
  if (isObject(value))
    return Object.entries(value).flatMap(([key, one]) => fieldsOf(one, path === undefined ? key : `${path}.${key}`));
  return value === null || value === undefined || path === undefined ? [] : [[path, asText(value)]];
}

export const fieldPartition = (tenant: string, path: string, text: string): string =>
  `metadata#${tenant}#${digest(path, text)}`;

export const overflowPartition = (tenant: string): string => `metadata#${tenant}#overflow`;

function indexKeys(run: Run, metadata: JsonObject | undefined): Key[] {
  const fields = fieldsOf(metadata);
  const partitions = fields.slice(0, INDEXED_FIELDS).map(([path, text]) => fieldPartition(run.tenant, path, text));
  if (fields.length > INDEXED_FIELDS) partitions.push(overflowPartition(run.tenant));
  return [...new Set(partitions)].map((pk) => ({ pk, sk: listPosition(run) }));
}

export const indexWrites = (run: Run, metadata: JsonObject | undefined): Write[] =>
  indexKeys(run, metadata).map((key) => ({ put: { ...key, data: "{}", version: 1 } }));

export const metadataOf = async (engine: Engine, run: Run): Promise<JsonObject | undefined> => {
  const { metadata } = run;
  return metadata && new LogReader(engine, run).read((values) => values.get(metadata));
};

export const readableMetadata = (engine: Engine, run: Run): Promise<JsonObject | undefined> =>
  metadataOf(engine, run).catch((error: unknown) =>
    failureOf(error).code === "STORED_VALUE_MISSING" ? undefined : Promise.reject(error),
  );

/** Comes before the log is erased, so a run whose metadata is gone has been through this. */
export async function unindex(engine: Engine, run: Run): Promise<void> {
  const writes = indexKeys(run, await readableMetadata(engine, run)).map((key) => ({ delete: key }));
  if (writes.length) await writeUntilTaken(engine, writes);
}
