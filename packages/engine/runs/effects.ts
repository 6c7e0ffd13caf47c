import { rootIdentityOf } from "../../core/record/kept.ts";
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
 * is sent or settled, and goes when the root does, or the last fork that has taken it over.
 */

export const effectsPartition = (rootUid: string): string => `effects#${rootUid}`;

const keyOf = (run: Run, sk: string): Key => ({ pk: effectsPartition(rootIdentityOf(run).uid), sk });

/** A call is known again by its arguments. A fork may have changed those, so there it is known by its key too. */
export type MadeCall = { tool: string; input: JsonObject; idempotencyKey?: string };

const barsOf = (run: Run, { tool, input, idempotencyKey }: MadeCall): Key[] => [
  keyOf(run, `failed/${digest(tool, canonical(input))}`),
  ...(idempotencyKey ? [keyOf(run, `failed/${digest(tool, idempotencyKey)}`)] : []),
];

/** An irreversible call has failed, and may have acted. */
export async function barRepeat(engine: Engine, run: Run, call: MadeCall, until: number): Promise<void> {
  const writes = barsOf(run, call).map((key) => ({ put: { ...key, data: "{}", version: 1 } }));
  await patiently(engine, () => writeUntilTaken(engine, writes), until);
}

export const notRepeated = (): Failure =>
  failure("TOOL_NOT_REPEATED", "The call was not run: the same call failed before, and may have acted.");

/** An operator who allows a retry answers for this call's own failure, and not for that of another with the same arguments. */
export async function isBarred({ table }: Engine, run: Run, call: MadeCall, isAllowed = false): Promise<boolean> {
  const bars = barsOf(run, call).slice(0, run.fork || isAllowed ? 2 : 1);
  const [byArguments, byKey] = await Promise.all(bars.map((key) => table.get(key)));
  return Boolean(isAllowed ? byArguments && !byKey : (byArguments ?? byKey));
}

/**
 * The key to send for a manifest's own. It belongs to the first request that has it, since a receiver would drop any
 * other. Those get a suffix made from the request, which is therefore the same in every run. `call` is the step's
 * usual key, by which a fork's corrected request is still the first.
 */
export function claimKey(
  engine: Engine,
  run: Run,
  { ownKey = "", ...request }: Request,
  call: string,
): Promise<string> {
  const key = keyOf(run, `key/${digest(ownKey)}`);
  const hash = digest(canonical(request)).slice(0, 16);
  return untilWritten(engine, async () => {
    const { value: owner } = await read<string[]>(engine.table, key);
    if (owner) return owner.includes(hash) || owner.includes(call) ? ownKey : `${ownKey}:${hash}`;
    return (await engine.table.write([put(key, [hash, call], 0)])) ? ownKey : CONFLICT;
  });
}
