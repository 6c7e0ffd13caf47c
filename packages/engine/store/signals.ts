import { rootIdentityOf } from "../../core/record/kept.ts";
import type { Run } from "../../core/record/run.ts";
import type { Channel, Listener } from "../../core/record/signals.ts";
import { numberAt } from "../../core/record/signals.ts";
import type { ListenerMoves } from "../../core/reducer/signals.ts";
import type { Json } from "../../core/values/json.ts";
import { LIMITS } from "../../core/values/limits.ts";
import { DAY_MS } from "../../core/values/time.ts";
import { digest, pad } from "../host/ids.ts";
import type { Key, Ports, Range, Write } from "../host/ports.ts";
import { untilVisible } from "./documents.ts";

/*
 * A channel with a key is a partition: its head, its signals, and a listener for each wait. The channels of one tree of
 * runs share a partition, and need no listeners, since a sender knows the run.
 */

export const SIGNAL_LIFE_MS = LIMITS.signalDays * DAY_MS;

export type StoredSignal = Channel & {
  tenant: string;
  /** The identity of the run that it was sent to, and the root from which that run or its fork is found. */
  runId?: string;
  root?: string;
  number: number;
  /** The number before it in its channel. */
  previous: number;
  data: Json;
  /** Every listener has been told, or those up to this sort key. */
  told?: true | string;
};

export type StoredListener = { runId: string; uid: string };

/** Where a channel's items lie: in a partition, under a prefix. */
export type Address = Key;

export const treePartition = (rootUid: string): string => `signal#${rootUid}`;

export const keyedAddress = (tenant: string, name: string, key: string): Address => ({
  pk: `signal#${digest(tenant, name, key)}`,
  sk: "",
});

export const addressOf = (run: Run, { name, key }: Channel): Address =>
  key === undefined
    ? { pk: treePartition(rootIdentityOf(run).uid), sk: `${name} ` }
    : keyedAddress(run.tenant, name, key);

export const headKey = ({ pk, sk }: Address): Key => ({ pk, sk: `${sk}head` });
export const isHead = ({ sk }: Key): boolean => sk.endsWith("head");
export const signalKey = ({ pk, sk }: Address, number: number): Key => ({ pk, sk: `${sk}signal/${pad(number, 16)}` });

/** The listeners of a channel that follow a sort key. A space sorts before anything that a key can go on with. */
export const listenersAfter = (pk: string, sk = "listener/"): Omit<Range, "limit"> => ({
  pk,
  from: `${sk} `,
  to: "listener0",
});

/** The writes that go with a run's commit. */
export function listenerWrites({ tenant, runId, uid }: Run, { added, removed }: ListenerMoves): Write[] {
  const keysOf = ({ id, names, key = "" }: Listener): Key[] =>
    names.map((name) => ({ pk: keyedAddress(tenant, name, key).pk, sk: `listener/${uid}/${id}` }));
  const data = JSON.stringify({ runId, uid } satisfies StoredListener);
  return [
    ...removed.flatMap(keysOf).map((key) => ({ delete: key })),
    ...added.flatMap(keysOf).map((key) => ({ put: { ...key, data, version: 1 } })),
  ];
}

/** The first signal of a channel from this number on. */
export async function firstSignal(
  ports: Pick<Ports, "table" | "clock">,
  address: Address,
  number: number,
): Promise<StoredSignal | undefined> {
  const from = Math.max(number, numberAt(ports.clock.now() - SIGNAL_LIFE_MS));
  const range = { pk: address.pk, from: signalKey(address, from).sk, to: `${address.sk}signal0`, limit: 1 };
  const look = async (): Promise<StoredSignal | undefined> => {
    const [item] = await ports.table.query(range);
    return item && (JSON.parse(item.data) as StoredSignal);
  };
  return untilVisible(ports, look, (found) => !found || found.previous < from);
}
