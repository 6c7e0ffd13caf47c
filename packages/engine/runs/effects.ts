import type { Run } from "../../core/record/run.ts";
import type { Request } from "../../core/record/webhook.ts";
import { type Failure, failure } from "../../core/values/errors.ts";
import { canonical, type JsonObject } from "../../core/values/json.ts";
import type { Engine } from "../host/engine.ts";
import { digest } from "../host/ids.ts";
import type { Key } from "../host/ports.ts";
import { CONFLICT, put, read, untilWritten, writeUntilTaken } from "../store/documents.ts";
import { patiently } from "../store/patience.ts";

/*
 * What the runs of one tree must know of each other's calls. Each item is written once, before the call that it is about
 * is sent or settled, and goes when the root does.
 */

export const effectsPartition = (rootUid: string): string => `effects#${rootUid}`;

const keyOf = ({ uid, parent }: Run, sk: string): Key => ({ pk: effectsPartition(parent?.root.uid ?? uid), sk });

const callKey = (run: Run, tool: string, input: JsonObject): Key =>
  keyOf(run, `failed/${digest(tool, canonical(input))}`);

/** An irreversible call has failed, and may have acted. */
export async function barRepeat(
  engine: Engine,
  run: Run,
  tool: string,
  input: JsonObject,
  until: number,
): Promise<void> {
  const write = { put: { ...callKey(run, tool, input), data: "{}", version: 1 } };
  await patiently(engine, () => writeUntilTaken(engine, [write]), until);
}

export const notRepeated = (): Failure =>
  failure("TOOL_NOT_REPEATED", "The call was not run: the same call failed before, and may have acted.");

export const isBarred = async (engine: Engine, run: Run, tool: string, input: JsonObject): Promise<boolean> =>
  (await engine.table.get(callKey(run, tool, input))) !== undefined;

/**
 * The key to send for a manifest's own. It belongs to the first request that has it, since a receiver would drop any
 * other. Those get a suffix made from the request, which is therefore the same in every run.
 */
export function claimKey(engine: Engine, run: Run, { ownKey = "", ...request }: Request): Promise<string> {
  const key = keyOf(run, `key/${digest(ownKey)}`);
  const hash = digest(canonical(request)).slice(0, 16);
  return untilWritten(engine, async () => {
    const { value: owner } = await read<string>(engine.table, key);
    if (owner) return owner === hash ? ownKey : `${ownKey}:${hash}`;
    return (await engine.table.write([put(key, hash, 0)])) ? ownKey : CONFLICT;
  });
}
