import { identityOf } from "../../core/record/kept.ts";
import type { Run } from "../../core/record/run.ts";
import { isFinal } from "../../core/record/run.ts";
import { keyProblem, numberAt } from "../../core/record/signals.ts";
import { invalid, messageOf, StepwellError } from "../../core/values/errors.ts";
import type { Json } from "../../core/values/json.ts";
import { byteLength } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";
import { isoOf } from "../../core/values/time.ts";
import type { Engine } from "../host/engine.ts";
import { digest } from "../host/ids.ts";
import type { Item } from "../host/ports.ts";
import { CONFLICT, put, read } from "../store/documents.ts";
import type { Keyed, Receipt } from "../store/receipts.ts";
import { findReceipt, once, receiptWrite } from "../store/receipts.ts";
import type { Address, StoredSignal } from "../store/signals.ts";
import { addressOf, headKey, keyedAddress, SIGNAL_LIFE_MS, signalKey } from "../store/signals.ts";
import { TELLING_MS, tellFirst } from "./tell.ts";

export type Signal = { tenant: string; name: string; key?: string | number; data?: Json };

/** `repeated` is the delivery's key under which the signal had been sent before. */
export type SentSignal = { signalId: string; sentAt: string; repeated?: string };

/** What a repeat is known by: a request's Idempotency-Key, or any one of a delivery's keys. */
type Identity = Keyed | string[] | undefined;

function check({ key, data }: Signal): void {
  const problem = key === undefined ? undefined : keyProblem(key);
  if (problem) throw invalid("REQUEST_INVALID", [{ path: ["key"], message: problem }]);
  if (byteLength(data) <= LIMITS.signalBytes) return;
  const message = "A signal's data is larger than the limit of 256 KB. Send an id, and let the run look the rest up.";
  throw new StepwellError("too_large", "SIGNAL_TOO_LARGE", message);
}

/** Gives the signal the next number of its channel. `refusal` holds only for one that has not been sent before. */
async function store(
  engine: Engine,
  address: Address,
  signal: Omit<StoredSignal, "number" | "previous">,
  identity: Identity,
  refusal?: StepwellError,
): Promise<SentSignal> {
  const { table, clock, locks } = engine;
  const [keys, request] = Array.isArray(identity) ? [identity] : [[], identity];
  let stored: Item | undefined;
  const attempt = async (receipt: Receipt<SentSignal>): Promise<SentSignal | typeof CONFLICT> => {
    for (const key of keys) {
      const { value: earlier } = await findReceipt<SentSignal>(table, signal.tenant, key);
      if (earlier) return { ...earlier, repeated: key };
    }
    if (refusal) throw refusal;
    const { value: previous = 0, version } = await read<number>(table, headKey(address));
    const now = clock.now();
    const number = Math.max(previous + 1, numberAt(now));
    const key = signalKey(address, number);
    const item = { ...key, data: JSON.stringify({ ...signal, number, previous }), version: 1, dueAt: now + TELLING_MS };
    const sent = { signalId: `sig_${digest(key.pk, key.sk).slice(0, 24)}`, sentAt: isoOf(now) };
    const head = put(headKey(address), number, version, { dueAt: now + SIGNAL_LIFE_MS });
    const receipts = [...receipt(sent), ...keys.map((one) => receiptWrite(signal.tenant, one, sent, now))];
    if (!(await table.write([head, { put: item }, ...receipts]))) return CONFLICT;
    stored = item;
    return sent;
  };
  const sent = await locks.hold(address.pk, () => once({ table, clock, tenant: signal.tenant }, request, attempt));
  if (!stored) return sent;
  await tellFirst(engine, stored).catch((error: unknown) =>
    engine.log("warn", "A signal is stored, and the sweeper will deliver it.", { error: messageOf(error) }),
  );
  return sent;
}

/** Reaches every run of the tenant that waits, or will wait, for this name and key. */
export function sendSignal(engine: Engine, signal: Signal, identity?: Identity): Promise<SentSignal> {
  check(signal);
  const { tenant, name, data = null } = signal;
  const key = String(signal.key ?? "");
  return store(engine, keyedAddress(tenant, name, key), { tenant, name, key, data }, identity);
}

/** Reaches one run, whatever its waits' keys. One that is sent to a root reaches its sub-runs too. */
export function signalRun(
  engine: Engine,
  run: Run,
  name: string,
  data: Json = null,
  request?: Keyed,
): Promise<SentSignal> {
  const { tenant, status } = run;
  const to = { runId: identityOf(run).runId, root: run.parent?.root.runId ?? run.runId };
  check({ tenant, name, data });
  const refusal = isFinal(status)
    ? new StepwellError("conflict", "RUN_FINISHED", `The run is ${status}, so it takes no more signals.`)
    : undefined;
  return store(engine, addressOf(run, { name }), { tenant, name, ...to, data }, request, refusal);
}
