import { StepwellError } from "../../core/values/errors.ts";
import { type Key, MAX_ITEM_BYTES, MAX_WRITES, type Write } from "../host/ports.ts";

export const keyOf = (write: Write): Key => ("put" in write ? write.put : write.delete);

const MAX_WRITE_BYTES = 4 * 1024 * 1024;
const MAX_KEY_BYTES = 1024;

const refuse = (problem: string): StepwellError =>
  new StepwellError("invalid", "WRITE_INVALID", `The store refused a write: ${problem}.`);

/** Every table refuses what DynamoDB would, so that nothing works only on a laptop. */
export function checkWrites(writes: Write[]): void {
  if (writes.length > MAX_WRITES) throw refuse(`it has more than ${MAX_WRITES} items`);
  const seen = new Set<string>();
  let totalBytes = 0;
  for (const write of writes) {
    const { pk, sk } = keyOf(write);
    const id = `${pk}\0${sk}`;
    if (seen.has(id)) throw refuse(`it names ${pk} ${sk} twice`);
    seen.add(id);
    checkKey(pk, sk);
    if (!("put" in write)) continue;
    const { data, listed } = write.put;
    if (listed) checkKey(listed.pk, listed.sk);
    const bytes = Buffer.byteLength(data);
    if (bytes > MAX_ITEM_BYTES) throw refuse(`${pk} ${sk} is larger than ${MAX_ITEM_BYTES} bytes`);
    totalBytes += bytes;
  }
  if (totalBytes > MAX_WRITE_BYTES) throw refuse(`it is larger than ${MAX_WRITE_BYTES} bytes`);
}

function checkKey(pk: string, sk: string): void {
  if (!pk || !sk) throw refuse("a key is empty");
  if (Buffer.byteLength(pk) > 2 * MAX_KEY_BYTES || Buffer.byteLength(sk) > MAX_KEY_BYTES)
    throw refuse("a key is too long");
}
